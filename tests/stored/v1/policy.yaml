apiVersion: volumeguard.dev/v1alpha1
kind: VolumePolicy
metadata:
  annotations:
    meta.helm.sh/release-name: volumeguard
    meta.helm.sh/release-namespace: volumeguard
  creationTimestamp: "2026-12-25T09:47:26Z"
  generation: 1
  labels:
    app.kubernetes.io/instance: volumeguard
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: volumeguard
    app.kubernetes.io/version: 0.1.0
    helm.sh/chart: volumeguard-0.1.0
  managedFields:
  - apiVersion: volumeguard.dev/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:meta.helm.sh/release-name: {}
          f:meta.helm.sh/release-namespace: {}
        f:labels:
          f:app.kubernetes.io/instance: {}
          f:app.kubernetes.io/managed-by: {}
          f:app.kubernetes.io/name: {}
          f:app.kubernetes.io/version: {}
          f:helm.sh/chart: {}
      f:spec:
        f:gracePeriod: {}
        f:nodeGroups:
          f:static:
            k:{"name":"spare"}:
              .: {}
              f:labels:
                f:team: {}
              f:maxSize: {}
              f:minSize: {}
              f:name: {}
              f:taints: {}
              f:zones: {}
        f:nodePools:
          f:startupTaints: {}
        f:rules:
          f:InTreeVolume:
            .: {}
            f:enabled: {}
          f:TopologyMissing:
            .: {}
            f:exclude: {}
            f:severity: {}
        f:storageClasses:
          f:waitForFirstConsumer: {}
    manager: helm
    operation: Apply
    time: "2026-12-25T09:47:26Z"
  - apiVersion: volumeguard.dev/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:conditions:
          .: {}
          k:{"type":"Compliant"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"NodeGroupsComplete"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"Ready"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"WebhookReachable"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
        f:mutations: {}
        f:nodeGroups: {}
        f:observedGeneration: {}
        f:skipped: {}
        f:summary:
          .: {}
          f:errors: {}
          f:infos: {}
          f:warnings: {}
        f:violations: {}
        f:zones: {}
    manager: volumeguard
    operation: Update
    subresource: status
    time: "2026-12-25T09:47:32Z"
  name: default
  resourceVersion: "262"
  uid: 00080a1f-a9d9-433d-96f2-70435ea9c2c4
spec:
  denyErrors: false
  gracePeriod: 1h30m
  mode: Enforce
  nodeGroups:
    static:
    - labels:
        team: a
      maxSize: 4
      minSize: 0
      name: spare
      taints:
      - effect: NoSchedule
        key: spare
        value: "yes"
      zones:
      - us-east-1c
  nodePools:
    requireDriver: true
    selector: {}
    startupTaints:
    - effect: NoSchedule
      key: ebs.csi.aws.com/agent-not-ready
  rules:
    InTreeVolume:
      enabled: false
    TopologyMissing:
      enabled: true
      exclude:
      - scratch
      severity: Info
  skipManagers:
  - Terraform
  - HashiCorp
  storageClasses:
    allowedTopologies: true
    rewriteProvisioner: true
    selector: {}
    waitForFirstConsumer: true
status:
  conditions:
  - lastTransitionTime: "2026-12-25T09:47:30Z"
    message: Every input is read.
    observedGeneration: 1
    reason: Evaluated
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-25T09:47:30Z"
    message: 0 errors and 1 warning; see status.violations.
    observedGeneration: 1
    reason: ViolationsFound
    status: "False"
    type: Compliant
  - lastTransitionTime: "2026-12-25T09:47:30Z"
    message: The API server calls the webhook.
    observedGeneration: 1
    reason: ProbeStamped
    status: "True"
    type: WebhookReachable
  - lastTransitionTime: "2026-12-25T09:47:30Z"
    message: No source of node groups has a gap.
    observedGeneration: 1
    reason: AllKnown
    status: "True"
    type: NodeGroupsComplete
  mutations:
  - change: StartupTaint
    message: 'ebs.csi.aws.com/agent-not-ready:NoSchedule is added at the next update
      that is safe. If it is added, Karpenter would replace 1 node. To add it now:
      kubectl annotate --overwrite nodepools.karpenter.sh untainted volumeguard.dev/allow-node-replacement=true'
    object:
      kind: NodePool
      name: untainted
    state: Waiting
  - change: StartupTaint
    message: Added ebs.csi.aws.com/agent-not-ready:NoSchedule. It is put back if an
      update drops it.
    object:
      kind: NodePool
      name: consented
    state: Applied
  - change: StartupTaint
    message: Added ebs.csi.aws.com/agent-not-ready:NoSchedule. It is put back if an
      update drops it.
    object:
      kind: NodePool
      name: edited
    state: Applied
  - change: Provisioner
    message: Rewritten from kubernetes.io/aws-ebs. `volumeguard fix` makes the same
      change in its manifest.
    object:
      kind: StorageClass
      name: gp2
    state: Applied
  - change: AllowedTopologies
    message: 'Kept in step: us-east-1a, us-east-1b, us-east-1c. No node group is left
      in us-east-1b.'
    object:
      kind: StorageClass
      name: gp2
    state: Applied
  - change: Provisioner
    message: Rewritten from kubernetes.io/aws-ebs. `volumeguard fix` makes the same
      change in its manifest.
    object:
      kind: StorageClass
      name: standard
    state: Applied
  - change: AllowedTopologies
    message: 'Kept in step: us-east-1a, us-east-1b, us-east-1c. No node group is left
      in us-east-1b.'
    object:
      kind: StorageClass
      name: standard
    state: Applied
  - change: VolumeBindingMode
    message: Changed from Immediate to WaitForFirstConsumer.
    object:
      kind: StorageClass
      name: standard
    state: Applied
  nodeGroups:
  - name: consented
    nodes: 0
    source: Karpenter
    zones:
    - us-east-1a
  - name: edited
    nodes: 0
    source: Karpenter
    zones:
    - us-east-1a
  - name: spare
    nodes: 0
    source: Static
    zones:
    - us-east-1c
  - name: untainted
    nodes: 0
    source: Karpenter
    zones:
    - us-east-1a
  observedGeneration: 1
  skipped: []
  summary:
    errors: 0
    infos: 0
    warnings: 1
  violations:
  - message: Pool untainted lacks the startup taint ebs.csi.aws.com/agent-not-ready,
      so pods can overfill a new node. If it is added, Karpenter would replace 1 node.
    object:
      kind: NodePool
      name: untainted
    remedy: kubectl annotate --overwrite nodepools.karpenter.sh untainted volumeguard.dev/allow-node-replacement=true
    rule: StartupTaintMissing
    severity: Warning
  zones:
  - us-east-1a
  - us-east-1c
