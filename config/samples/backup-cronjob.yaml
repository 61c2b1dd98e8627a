# Writes a backup every night, and keeps those of thirty days. Set spec.recoveryRecipients on the HSMDevice first:
# otherwise the backups are lost with the tokens.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hsm-backups
  namespace: hsm-secrets
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 1Gi } }
---
# OpenShift admits the fixed user and group below by this right. Elsewhere it has no effect.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hsm-backup-nonroot
  namespace: hsm-secrets
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: hsm-secrets-nonroot }
subjects:
  - { kind: ServiceAccount, name: kubectl-hsm, namespace: hsm-secrets }
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: hsm-backup
  namespace: hsm-secrets
spec:
  schedule: '17 3 * * *'
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      template:
        spec:
          serviceAccountName: kubectl-hsm
          restartPolicy: Never
          # For a private registry, add the operator's imagePullSecrets here.
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            fsGroup: 65532
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: backup
              image: hsm-secrets:0.1.0
              command:
                - sh
                - -ec
                - |
                  kubectl-hsm backup "/backups/$(date -u +%Y%m%dT%H%M%SZ).age" \
                    --server https://hsm-secrets-operator-api:8090 --server-ca /api/ca.crt \
                    --bearer-file /var/run/secrets/kubernetes.io/serviceaccount/token
                  find /backups -maxdepth 1 -name '*.age' -mtime +30 -delete
              volumeMounts: [{ name: backups, mountPath: /backups }, { name: api-ca, mountPath: /api }]
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
          volumes:
            - { name: backups, persistentVolumeClaim: { claimName: hsm-backups } }
            - { name: api-ca, configMap: { name: hsm-secrets-api-ca } }
