# Rights on the secrets of a pool, for callers of the REST API. A RoleBinding gives the paths of its namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-reader
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [hsmdevices/secrets]
    verbs: [list, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-writer
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [hsmdevices/secrets]
    verbs: [list, get, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-admin
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [hsmdevices/secrets]
    verbs: [list, get, update, delete, administer]
---
# Upstream's plugin acts as this account. Whoever may create its tokens has its rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubectl-hsm
  namespace: hsm-secrets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubectl-hsm
  namespace: hsm-secrets
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-admin }
subjects:
  - { kind: ServiceAccount, name: kubectl-hsm, namespace: hsm-secrets }
---
# Bind this in the operator's namespace to the people who use upstream's plugin. It gives them every path.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-cli
rules:
  - apiGroups: ['']
    resources: [serviceaccounts/token]
    resourceNames: [kubectl-hsm]
    verbs: [create]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list]
  - apiGroups: ['']
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - apiGroups: [hsm.j5t.io]
    resources:
      [
        clusterencryptions,
        clusterhsmsecrets,
        hsmdevices,
        hsmissuers,
        hsmpools,
        hsmsecrets,
        openbaoservers,
        remoteopenbaos,
        vaults,
        vaultsecrets,
      ]
    verbs: [get, list, watch]
  - apiGroups: [kms.hanzo.ai]
    resources: [kmssecrets]
    verbs: [get, list, watch]
---
# An HSMDevice starts privileged Pods, and a ClusterHSMSecret reads every path. Only cluster-admin may write either.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [hsmsecrets, remoteopenbaos, vaults, vaultsecrets]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [kms.hanzo.ai]
    resources: [kmssecrets]
    verbs: [create, update, patch, delete, deletecollection]
