groups:
  - name: volumeguard
    rules:
      - alert: VolumeguardErrors
        expr: sum by (cluster, rule) (volumeguard_violations{severity="error"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects break rule {{ $labels.rule }}, so a pod is or will be stuck."
          description: "The remedy is in: kubectl get volumepolicy default -o yaml"
      - alert: VolumeguardNamespaceErrors
        expr: sum by (cluster, namespace) (volumeguard_namespace_violations{severity="error"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A pod in namespace {{ $labels.namespace }} is or will be stuck because of its volume."
          description: "The remedy is in: kubectl get events --namespace {{ $labels.namespace }} --field-selector source=volumeguard"
      - alert: VolumeguardNodeGroupsIncomplete
        expr: max by (cluster) (volumeguard_condition{type="NodeGroupsComplete"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Not every node group is known, so a stranded volume may go unreported.
          description: "What is missing is in: kubectl describe volumepolicy default"
      - alert: VolumeguardWebhookUnreachable
        expr: max by (cluster) (volumeguard_condition{type="WebhookReachable"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server does not reach the webhook, so classes and pools are not corrected.
      - alert: VolumeguardInputUnreadable
        expr: min by (cluster, source) (volumeguard_source_healthy) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "volumeguard cannot read {{ $labels.source }}, so some rules are skipped."
      - alert: VolumeguardNoLeader
        # A cluster whose replicas have all gone is known only by its past.
        expr: >-
          (group by (cluster) (last_over_time(volumeguard_leader[1d])) unless group by (cluster) (volumeguard_leader == 1))
          or absent_over_time(volumeguard_leader[1d])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica leads, so the status and the zone lists are going stale.
      - alert: VolumeguardStatusStale
        expr: time() - max by (cluster) (volumeguard_status_heartbeat_timestamp_seconds > 0) > 180
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The VolumePolicy's status is no longer being written, so it may be wrong.
      - alert: VolumeguardCertificateExpiring
        expr: min by (cluster) (volumeguard_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 24 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week and has not been renewed.
