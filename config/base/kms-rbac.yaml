apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-kms
  labels:
    hsm.j5t.io/part: kms
rules:
  - apiGroups: [kms.hanzo.ai]
    resources: [kmssecrets]
    verbs: [get, list, watch, patch]
  - apiGroups: [kms.hanzo.ai]
    resources: [kmssecrets/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-kms
  labels:
    hsm.j5t.io/part: kms
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-kms }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
