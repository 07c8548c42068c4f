groups:
  - name: volumeguard
    rules:
      - alert: VolumeguardErrors
        expr: sum by (rule) (volumeguard_violations{severity="error"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects break rule {{ $labels.rule }}, so a pod is or will be stuck."
          description: "The remedy is in: kubectl get volumepolicy default -o yaml"
      - alert: VolumeguardWebhookUnreachable
        expr: max(volumeguard_condition{type="WebhookReachable"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server does not reach the webhook, so classes and pools are not corrected.
      - alert: VolumeguardInputUnreadable
        expr: min by (source) (volumeguard_source_healthy) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "volumeguard cannot read {{ $labels.source }}, so some rules are skipped."
      - alert: VolumeguardNoLeader
        expr: absent(volumeguard_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica leads, so the status and the zone lists are going stale.
      - alert: VolumeguardStatusStale
        expr: time() - max(volumeguard_status_heartbeat_timestamp_seconds > 0) > 180
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The VolumePolicy's status is no longer being written, so it may be wrong.
      - alert: VolumeguardCertificateExpiring
        expr: min(volumeguard_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 24 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week and has not been renewed.
