# The hooks, and the Metacontroller in their Pod, run as this account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hsm-secrets
  namespace: hsm-secrets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [clusterhsmsecrets, hsmdevices, hsmpools, hsmsecrets]
    verbs: [get, list, watch]
  # An annotation is how a parent is woken.
  - apiGroups: [hsm.j5t.io]
    resources: [clusterhsmsecrets, hsmpools, hsmsecrets]
    verbs: [patch]
  - apiGroups: [hsm.j5t.io]
    resources: [hsmdevices/finalizers, hsmsecrets/finalizers]
    verbs: [update]
  # Kubernetes logins to KMS and Vault servers, for the accounts that hsm-secrets-fences lends. Agents, too, are shown
  # a token, whose audience is their pool.
  - apiGroups: ['']
    resources: [serviceaccounts]
    verbs: [get]
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: ['']
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ['']
    resources: [namespaces]
    verbs: [get, list, watch]
  # Restarts.
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list, watch, patch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch, patch]
  # For `kubectl hsm used-by`.
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list]
  # To know in which namespaces a caller of the REST API may have rights.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [rollouts.argoproj.io]
    verbs: [get]
  - apiGroups: ['']
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # The hooks register their own controllers, owned by this role. Setting an owner takes the right to delete.
  - apiGroups: [metacontroller.k8s.io]
    resources: [compositecontrollers, decoratorcontrollers]
    resourceNames:
      - hsm-secrets-certificaterequest
      - hsm-secrets-certificatesigningrequest
      - hsm-secrets-clusterencryption
      - hsm-secrets-clusterhsmsecret
      - hsm-secrets-hsmdevice
      - hsm-secrets-hsmissuer
      - hsm-secrets-hsmpool
      - hsm-secrets-hsmsecret
      - hsm-secrets-kmssecret
      - hsm-secrets-openbaoserver
      - hsm-secrets-push
      - hsm-secrets-remoteopenbao
      - hsm-secrets-restart-kms
      - hsm-secrets-restart-rollouts
      - hsm-secrets-restart-template
      - hsm-secrets-restart
      - hsm-secrets-vault
      - hsm-secrets-vaultsecret
    verbs: [get, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [hsm-secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
---
# Bind this in each namespace of --device-namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-devices
rules:
  - apiGroups: ['']
    resources: [serviceaccounts]
    verbs: [get, create, patch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, create, patch, update, delete]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [hsm.j5t.io]
    resources: [hsmpools]
    verbs: [create, delete]
  # Agents patch their own Pod, and an account can grant only what it holds.
  - apiGroups: ['']
    resources: [pods]
    verbs: [get, list, watch, patch]
  # For the agents too: OpenShift admits a privileged Pod only if its account has this.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hsm-secrets-devices
  namespace: hsm-secrets
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-devices }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
---
# Metacontroller's image names its user, so runAsNonRoot needs a number in the Pod. OpenShift admits that by this right.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hsm-secrets-nonroot
  namespace: hsm-secrets
rules:
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [nonroot-v2]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hsm-secrets-nonroot
  namespace: hsm-secrets
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: hsm-secrets-nonroot }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
---
# The count of refused logins to KMS and Vault servers must outlive a restart of the hooks.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hsm-secrets-refused-logins
  namespace: hsm-secrets
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [hsm-secrets-refused-logins]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hsm-secrets-refused-logins
  namespace: hsm-secrets
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: hsm-secrets-refused-logins }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
---
# For the agents. They review tokens only where the API server publishes no keys to check their callers' tokens with.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-token-review
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # An agent reads an issuer's rules itself, and takes no caller's word for them.
  - apiGroups: [hsm.j5t.io]
    resources: [hsmissuers]
    verbs: [get]
---
# Each HSMDevice has an account of its own, so the subject is the namespace. Add each of --device-namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-token-review
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-token-review }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts:hsm-secrets' }
