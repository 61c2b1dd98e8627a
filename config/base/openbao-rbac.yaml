apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-openbao
  labels:
    hsm.j5t.io/part: vault
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [openbaoservers]
    verbs: [get, list, watch, patch]
  - apiGroups: [hsm.j5t.io]
    resources: [openbaoservers/finalizers, openbaoservers/status]
    verbs: [update]
  - apiGroups: ['']
    resources: [serviceaccounts, services]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, update, delete]
  # Each member is reached at its own address.
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-openbao
  labels:
    hsm.j5t.io/part: vault
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-openbao }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
---
# Whoever may write an OpenBaoServer chooses the image that is given its shares. An editor can run any Pod already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-openbao-edit
  labels:
    hsm.j5t.io/part: vault
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [openbaoservers]
    verbs: [create, update, patch, delete, deletecollection]
---
# As hsm-secrets-no-takeover does for Secrets, this closes the gap between the hook's look and the engine's write.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hsm-secrets-openbao-no-takeover
  labels:
    hsm.j5t.io/part: vault
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions: [{ key: hsm.j5t.io/openbao-server, operator: Exists }]
    resourceRules:
      - apiGroups: ['', apps, policy]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [serviceaccounts, services, statefulsets, poddisruptionbudgets]
  matchConditions:
    - name: by-the-engine
      expression: request.options.?fieldManager.orValue('') == 'metacontroller'
  validations:
    - expression: object.metadata.?labels[?'controller-uid'] == oldObject.metadata.?labels[?'controller-uid']
      reason: Forbidden
      message: it belongs to someone else
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hsm-secrets-openbao-no-takeover
  labels:
    hsm.j5t.io/part: vault
spec:
  policyName: hsm-secrets-openbao-no-takeover
  validationActions: [Deny]
