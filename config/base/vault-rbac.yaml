apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-vault
  labels:
    hsm.j5t.io/part: vault
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [remoteopenbaos, vaults, vaultsecrets]
    verbs: [get, list, watch]
  - apiGroups: [hsm.j5t.io]
    resources: [remoteopenbaos, vaultsecrets]
    verbs: [patch]
  - apiGroups: [hsm.j5t.io]
    resources:
      [remoteopenbaos, remoteopenbaos/status, vaults, vaults/status, vaultsecrets/finalizers, vaultsecrets/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-vault
  labels:
    hsm.j5t.io/part: vault
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-vault }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
