# To encrypt more than Secrets and ConfigMaps, let the operator's account get, list and patch those resources too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-encryption
  labels:
    hsm.j5t.io/part: encryption
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [clusterencryptions]
    verbs: [get, list, watch, patch]
  - apiGroups: [hsm.j5t.io]
    resources: [clusterencryptions/finalizers, clusterencryptions/status]
    verbs: [update]
  # Which API servers there are.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  # Whether a resource that is not served could still have objects.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # Whether another server stores a resource.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-encryption
  labels:
    hsm.j5t.io/part: encryption
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-encryption }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
---
# The agents on control-plane nodes. None runs until there is a ClusterEncryption.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hsm-secrets-encryption-agent
  namespace: hsm-secrets
  labels:
    hsm.j5t.io/part: encryption
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hsm-secrets-encryption-agent
  labels:
    hsm.j5t.io/part: encryption
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hsm-secrets-encryption-agent
  labels:
    hsm.j5t.io/part: encryption
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hsm-secrets-encryption-agent }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets-encryption-agent, namespace: hsm-secrets }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hsm-secrets-encryption-agent
  namespace: hsm-secrets
  labels:
    hsm.j5t.io/part: encryption
rules:
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [hsm-secrets-encryption-config, hsm-secrets-encryption-state]
    verbs: [get, list, watch]
  - apiGroups: ['']
    resources: [secrets]
    resourceNames: [hsm-secrets-encryption-state]
    verbs: [patch]
  # No other constraint of OpenShift's admits root with both the host's network and a folder of the host.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hsm-secrets-encryption-agent
  namespace: hsm-secrets
  labels:
    hsm.j5t.io/part: encryption
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: hsm-secrets-encryption-agent }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets-encryption-agent, namespace: hsm-secrets }
---
# An agent speaks for its own node, and for no other node or migration.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hsm-secrets-encryption-report
  labels:
    hsm.j5t.io/part: encryption
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [secrets]
        resourceNames: [hsm-secrets-encryption-state]
  matchConditions:
    - name: by-an-agent
      expression: request.userInfo.username.endsWith(':hsm-secrets-encryption-agent')
  variables:
    - name: own
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]).map(node, 'node.v1.' + node)
    - name: now
      expression: object.?data.orValue({})
    - name: before
      expression: oldObject.?data.orValue({})
  validations:
    - expression: >-
        object.?immutable == oldObject.?immutable &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.before.all(key, key in variables.now) &&
        variables.now.all(key, key in variables.own || variables.before[?key] == variables.now[?key])
      reason: Forbidden
      message: an agent may change only its own node's report
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hsm-secrets-encryption-report
  labels:
    hsm.j5t.io/part: encryption
spec:
  policyName: hsm-secrets-encryption-report
  validationActions: [Deny]
