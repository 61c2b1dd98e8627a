# It has no children. The hook writes each copy of the bundle itself.
apiVersion: metacontroller.k8s.io/v1alpha1
kind: CompositeController
metadata:
  name: hsm-secrets-hsmissuer
spec:
  generateSelector: true
  parentResource: { apiVersion: hsm.j5t.io/v1alpha1, resource: hsmissuers }
  hooks:
    sync:
      version: v2
      webhook:
        url: http://127.0.0.1:8080/hooks/hsmissuer/sync
        authorization:
          secretRef: { name: hsm-secrets-hook-token, namespace: hsm-secrets, key: token }
