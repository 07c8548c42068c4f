{
  "apiVersion": "storage.k8s.io/v1",
  "kind": "StorageClass",
  "metadata": {
    "annotations": {
      "kubectl.kubernetes.io/last-applied-configuration": "{\"apiVersion\":\"storage.k8s.io/v1\",\"kind\":\"StorageClass\",\"metadata\":{\"annotations\":{\"storageclass.kubernetes.io/is-default-class\":\"true\"},\"name\":\"gp2\"},\"parameters\":{\"fsType\":\"ext4\",\"type\":\"gp2\"},\"provisioner\":\"kubernetes.io/aws-ebs\",\"volumeBindingMode\":\"WaitForFirstConsumer\"}\n",
      "storageclass.kubernetes.io/is-default-class": "true",
      "volumeguard.dev/managed-topology": "{\"key\":\"topology.kubernetes.io/zone\",\"zones\":[\"us-east-1a\",\"us-east-1b\",\"us-east-1c\"]}"
    },
    "creationTimestamp": "2026-12-25T09:47:29Z",
    "managedFields": [
      {
        "apiVersion": "storage.k8s.io/v1",
        "fieldsType": "FieldsV1",
        "fieldsV1": {
          "f:metadata": {
            "f:annotations": {
              ".": {},
              "f:kubectl.kubernetes.io/last-applied-configuration": {},
              "f:storageclass.kubernetes.io/is-default-class": {}
            }
          },
          "f:parameters": {
            ".": {},
            "f:fsType": {},
            "f:type": {}
          },
          "f:provisioner": {},
          "f:reclaimPolicy": {},
          "f:volumeBindingMode": {}
        },
        "manager": "kubectl-client-side-apply",
        "operation": "Update",
        "time": "2026-12-25T09:47:29Z"
      },
      {
        "apiVersion": "storage.k8s.io/v1",
        "fieldsType": "FieldsV1",
        "fieldsV1": {
          "f:metadata": {
            "f:annotations": {
              "f:volumeguard.dev/managed-topology": {}
            }
          }
        },
        "manager": "volumeguard",
        "operation": "Update",
        "time": "2026-12-25T09:47:30Z"
      }
    ],
    "name": "gp2",
    "resourceVersion": "246",
    "uid": "32589c04-48df-4178-93f6-072058f6272e"
  },
  "provisioner": "kubernetes.io/aws-ebs",
  "parameters": {
    "fsType": "ext4",
    "type": "gp2"
  },
  "reclaimPolicy": "Delete",
  "volumeBindingMode": "WaitForFirstConsumer",
  "allowedTopologies": [
    {
      "matchLabelExpressions": [
        {
          "key": "topology.kubernetes.io/zone",
          "values": [
            "us-east-1a",
            "us-east-1b",
            "us-east-1c"
          ]
        }
      ]
    }
  ]
}
