# A person proves their name to the hooks by creating one of these. The hooks delete it at once.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hsmsignins.hsm.j5t.io
spec:
  group: hsm.j5t.io
  scope: Namespaced
  names: { kind: HSMSignIn, listKind: HSMSignInList, plural: hsmsignins, singular: hsmsignin }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: Internal. kubectl hsm creates one to sign in.
          required: [spec]
          properties:
            spec:
              type: object
              required: [user, digest]
              x-kubernetes-validations:
                - { rule: self == oldSelf, message: a sign-in cannot be changed }
              properties:
                digest: { type: string, maxLength: 64 }
                user:
                  type: object
                  required: [username]
                  properties:
                    username: { type: string, maxLength: 320 }
                    uid: { type: string }
                    groups: { type: array, items: { type: string } }
                    extra:
                      type: object
                      additionalProperties: { type: array, items: { type: string } }
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hsm-secrets-sign-in
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [hsm.j5t.io]
        apiVersions: ['*']
        operations: [CREATE]
        resources: [hsmsignins]
  validations:
    - expression: >-
        object.spec.user.username == request.userInfo.username &&
        object.spec.user.?uid.orValue('') == request.userInfo.?uid.orValue('') &&
        object.spec.user.?groups.orValue([]) == request.userInfo.?groups.orValue([]) &&
        object.spec.user.?extra.orValue({}) == request.userInfo.?extra.orValue({})
      reason: Forbidden
      message: a sign-in must name the user who creates it
    # Each user has sixteen names, and so cannot fill etcd.
    - expression: >-
        object.metadata.name.matches('^u' +
        request.userInfo.username.findAll('[A-Za-z0-9]').join().lowerAscii().find('^.{0,200}') + '-[0-9a-f]$') &&
        !has(object.metadata.finalizers)
      reason: Forbidden
      message: a sign-in must be named after its user, and have no finalizer
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hsm-secrets-sign-in
spec:
  policyName: hsm-secrets-sign-in
  validationActions: [Deny]
---
# What it takes to find the REST API and sign in to it. It gives no secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hsm-secrets-sign-in
  namespace: hsm-secrets
rules:
  - apiGroups: [hsm.j5t.io]
    resources: [hsmsignins]
    verbs: [create]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: ['']
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hsm-secrets-sign-in
  namespace: hsm-secrets
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: hsm-secrets-sign-in }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:authenticated' }
---
# RBAC cannot name a Deployment's Pods. So this keeps whoever has only the Role above from every other Pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hsm-secrets-port-forward
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        operations: [CONNECT]
        resources: [pods/portforward]
  validations:
    - expression: >-
        request.name.matches('^hsm-secrets-[bcdfghjklmnpqrstvwxz24-9]{1,10}-[a-z0-9]{5}$') ||
        authorizer.group('').resource('pods').namespace(request.namespace).name(request.name).check('get').allowed()
        || !authorizer.group('hsm.j5t.io').resource('hsmsignins').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: in this namespace, you may forward ports only to the operator's Pods
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hsm-secrets-port-forward
spec:
  policyName: hsm-secrets-port-forward
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hsm-secrets-sign-ins
  namespace: hsm-secrets
rules:
  # The hooks create one only as a dry run, to see that the policy refuses it.
  - apiGroups: [hsm.j5t.io]
    resources: [hsmsignins]
    verbs: [get, list, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hsm-secrets-sign-ins
  namespace: hsm-secrets
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: hsm-secrets-sign-ins }
subjects:
  - { kind: ServiceAccount, name: hsm-secrets, namespace: hsm-secrets }
