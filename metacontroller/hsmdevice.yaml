apiVersion: metacontroller.k8s.io/v1alpha1
kind: CompositeController
metadata:
  name: hsm-secrets-hsmdevice
spec:
  generateSelector: true
  parentResource: { apiVersion: hsm.j5t.io/v1alpha1, resource: hsmdevices }
  childResources:
    - { apiVersion: v1, resource: secrets, updateStrategy: { method: InPlace } }
    - { apiVersion: v1, resource: serviceaccounts, updateStrategy: { method: InPlace } }
    - { apiVersion: rbac.authorization.k8s.io/v1, resource: roles, updateStrategy: { method: InPlace } }
    - { apiVersion: rbac.authorization.k8s.io/v1, resource: rolebindings, updateStrategy: { method: InPlace } }
    - { apiVersion: apps/v1, resource: daemonsets, updateStrategy: { method: InPlace } }
    - { apiVersion: hsm.j5t.io/v1alpha1, resource: hsmpools, updateStrategy: { method: InPlace } }
  hooks:
    sync:
      version: v2
      webhook:
        url: http://127.0.0.1:8080/hooks/hsmdevice/sync
        authorization:
          secretRef: { name: hsm-secrets-hook-token, namespace: hsm-secrets, key: token }
