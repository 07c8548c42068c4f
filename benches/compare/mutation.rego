# The benchmark's one mutation, for OPA. It covers this class only, where volumeguard covers every class.
package system

key := "topology.kubernetes.io/zone"

zones := ["us-east-1a", "us-east-1b", "us-east-1c"]

class := input.request.object

patch contains {"op": "add", "path": "/provisioner", "value": "ebs.csi.aws.com"}

patch contains {"op": "remove", "path": "/parameters/fsType"} if class.parameters.fsType

patch contains {"op": "add", "path": "/parameters/csi.storage.k8s.io~1fstype", "value": class.parameters.fsType}

patch contains {"op": "add", "path": "/allowedTopologies", "value": terms} if {
	not class.allowedTopologies
	terms := [{"matchLabelExpressions": [{"key": key, "values": zones}]}]
}

patch contains {"op": "add", "path": "/metadata/annotations", "value": object.union(own, markers)} if {
	own := object.get(class.metadata, "annotations", {})
	markers := {
		"volumeguard.dev/migrated-from": "kubernetes.io/aws-ebs",
		"volumeguard.dev/managed-topology": json.marshal({"key": key, "zones": zones}),
	}
}

default change := {}

change := {"patchType": "JSONPatch", "patch": base64.encode(json.marshal(patch))} if {
	input.request.operation == "CREATE"
	class.provisioner == "kubernetes.io/aws-ebs"
}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": object.union({"uid": input.request.uid, "allowed": true}, change),
}
