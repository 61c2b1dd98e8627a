apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-issuer
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [hsmissuers]
    verbs: [get, list, watch, patch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/status]
    verbs: [patch]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [hsm.j5t.io/*]
    verbs: [sign]
  - apiGroups: [cert-manager.io]
    resources: [certificaterequests]
    verbs: [list, watch]
  - apiGroups: [cert-manager.io]
    resources: [certificaterequests/status]
    verbs: [patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [certificaterequests.cert-manager.io]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-issuer
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-issuer }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
---
# Bind this to whoever approves CertificateSigningRequests for an HSMIssuer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-approver
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [update]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames: [hsm.j5t.io/*]
    verbs: [approve]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-cert-manager-approver
rules:
  - apiGroups: [cert-manager.io]
    resources: [signers]
    resourceNames: [hsmissuers.hsm.j5t.io/*]
    verbs: [approve]
---
# cert-manager's own approver approves every request that it may. An HSMIssuer's rules then decide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-cert-manager-approver
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-cert-manager-approver }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 'system:serviceaccount:cert-manager:cert-manager' }
