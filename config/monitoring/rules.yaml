apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: hsm-secrets
  namespace: hsm-secrets
  # kube-prometheus-stack selects by the name of its Helm release.
  labels: { release: kube-prometheus-stack }
spec:
  # Every replica reports every token, hence the `max by`. Each runbook_url is a path in this project.
  groups:
    - name: hsm-secrets
      rules:
        - alert: HSMTokenMissing
          expr: max by (device, serial, id) (hsm_secrets_token_present) == 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: 'Token {{ $labels.serial }} of {{ $labels.device }} is away'
            runbook_url: docs/runbook.md#hsmtokenmissing
        - alert: HSMTokenDuplicate
          expr: max by (device, serial, node) (hsm_secrets_token_duplicate) == 1
          for: 1m
          labels: { severity: warning }
          annotations:
            summary: 'Token {{ $labels.serial }} of {{ $labels.device }} on {{ $labels.node }} has the id of another'
            runbook_url: docs/runbook.md#hsmtokenduplicate
        - alert: HSMPoolNotWritable
          expr: max by (device) (hsm_secrets_pool_writable) == 0
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: '{{ $labels.device }} has no majority of its tokens, and refuses writes'
            runbook_url: docs/runbook.md#hsmpoolnotwritable
        - alert: HSMPinSecretWrong
          expr: max by (device) (hsm_secrets_pool_pin_secret_wrong) == 1
          for: 1m
          labels: { severity: critical }
          annotations:
            summary: 'The PIN Secret of {{ $labels.device }} is missing or wrong, so its tokens will not open again'
            runbook_url: docs/runbook.md#hsmpinsecretwrong
        - alert: HSMPinRefused
          expr: max by (device, serial) (hsm_secrets_token_pin_refused) == 1
          for: 1m
          labels: { severity: critical }
          annotations:
            summary: 'Token {{ $labels.serial }} of {{ $labels.device }} is closed because of its PIN'
            runbook_url: docs/runbook.md#hsmpinrefused
        - alert: HSMPinLastTry
          expr: max by (device, serial) (hsm_secrets_token_pin_tries_level) >= 2
          for: 1m
          labels: { severity: critical }
          annotations:
            summary: 'Token {{ $labels.serial }} of {{ $labels.device }} has one try left, or is locked'
            runbook_url: docs/runbook.md#hsmpinlasttry
        - alert: HSMTokenNearlyFull
          expr: max by (device, serial) (hsm_secrets_token_used_ratio > 0.85 or hsm_secrets_token_out_of_room == 1)
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: 'Token {{ $labels.serial }} of {{ $labels.device }} is nearly full; delete secrets, or set storage: node'
            runbook_url: docs/runbook.md#hsmtokennearlyfull
        - alert: HSMTokenBehind
          expr: max by (device, serial) (hsm_secrets_token_lag_paths) > 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: 'Token {{ $labels.serial }} of {{ $labels.device }} is not catching up'
            runbook_url: docs/runbook.md#hsmtokenbehind
        - alert: HSMRecordDamaged
          expr: max by (device, serial) (hsm_secrets_token_damaged_records) > 0
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: 'Token {{ $labels.serial }} of {{ $labels.device }} has a record that cannot be read'
            runbook_url: docs/runbook.md#hsmrecorddamaged
        - alert: HSMBackupOld
          expr: time() - max by (device) (hsm_secrets_pool_last_backup_timestamp_seconds) > 7 * 86400 and max by (device) (hsm_secrets_token_secrets) > 0
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: '{{ $labels.device }} has secrets, and no backup from the last seven days'
            runbook_url: docs/runbook.md#hsmbackupold
        - alert: HSMCertificateExpiring
          expr: min by (device) (hsm_secrets_pool_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: '{{ $labels.device }} holds a certificate that ends within 14 days, or has ended'
            runbook_url: docs/runbook.md#hsmcertificateexpiring
        - alert: HSMIssuerRootExpiring
          expr: min by (issuer) (hsm_secrets_issuer_root_expiry_timestamp_seconds) - time() < 30 * 86400
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: 'a root of HSMIssuer {{ $labels.issuer }} ends within 30 days, and has no successor'
            runbook_url: docs/runbook.md#hsmissuerrootexpiring
        - alert: HSMResourceNotReady
          expr: max by (kind, reason) (hsm_secrets_resources{ready!="True"}) > 0
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: '{{ $value }} of kind {{ $labels.kind }} are not Ready: {{ $labels.reason }}'
            runbook_url: docs/runbook.md#hsmresourcenotready
        - alert: HSMDeliverySlow
          expr: histogram_quantile(0.5, sum by (le) (rate(hsm_secrets_delivery_delay_seconds_bucket[10m]))) > 5
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: 'Changes take over five seconds to reach their Secrets'
            runbook_url: docs/runbook.md#hsmdeliveryslow
        - alert: HSMHookErrors
          expr: sum by (controller) (rate(hsm_secrets_hook_duration_seconds_count{code!~"200|429"}[5m])) > 0
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: 'The {{ $labels.controller }} hook keeps failing'
            runbook_url: docs/runbook.md#hsmhookerrors
        - alert: HSMEngineSilent
          expr: count(hsm_secrets_pool_writable) > 0 unless time() - max(hsm_secrets_hook_last_success_timestamp_seconds{controller="hsmdevice"}) < 300
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: 'Metacontroller is not calling the hooks'
            runbook_url: docs/runbook.md#hsmenginesilent
        - alert: HSMOperatorDown
          expr: absent(hsm_secrets_agent_reads_total)
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: 'No replica of the operator is being scraped'
            runbook_url: docs/runbook.md#hsmoperatordown
