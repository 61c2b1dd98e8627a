# The shares, the certificate and the volumes are not children, so they outlive the object.
apiVersion: metacontroller.k8s.io/v1alpha1
kind: CompositeController
metadata:
  name: hsm-secrets-openbaoserver
spec:
  generateSelector: true
  parentResource: { apiVersion: hsm.j5t.io/v1alpha1, resource: openbaoservers }
  childResources:
    - { apiVersion: v1, resource: serviceaccounts, updateStrategy: { method: InPlace } }
    - { apiVersion: v1, resource: secrets, updateStrategy: { method: InPlace } }
    - { apiVersion: v1, resource: services, updateStrategy: { method: InPlace } }
    - { apiVersion: apps/v1, resource: statefulsets, updateStrategy: { method: InPlace } }
    - { apiVersion: policy/v1, resource: poddisruptionbudgets, updateStrategy: { method: InPlace } }
  hooks:
    sync:
      version: v2
      webhook:
        url: http://127.0.0.1:8080/hooks/openbaoserver/sync
        authorization:
          secretRef: { name: hsm-secrets-hook-token, namespace: hsm-secrets, key: token }
