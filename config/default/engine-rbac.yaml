# What the dedicated Metacontroller needs beyond the hooks' own rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-engine
rules:
  - apiGroups: [metacontroller.k8s.io]
    resources: [compositecontrollers, decoratorcontrollers, controllerrevisions]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # Its caches are cluster-wide, whatever it may write.
  - apiGroups: ['']
    resources: [serviceaccounts]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [list, watch]
  - apiGroups: [hsm.j5t.io]
    resources:
      [clusterhsmsecrets/status, hsmdevices/status, hsmissuers/status, hsmpools, hsmpools/status, hsmsecrets/status]
    verbs: [update]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-engine
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-engine }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hsm-secrets-engine
  namespace: hsm-secrets
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [hsm-secrets-engine]
    verbs: [get, list, watch, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hsm-secrets-engine
  namespace: hsm-secrets
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: hsm-secrets-engine }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
