# An in-tree class without a zone list, as many charts still ship it.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
provisioner: kubernetes.io/aws-ebs
volumeBindingMode: WaitForFirstConsumer
parameters:
  type: gp3
  fsType: ext4 # the databases are tuned for it
  encrypted: "true"
