# Registered once cert-manager is installed, since a controller of a missing kind never starts.
apiVersion: metacontroller.k8s.io/v1alpha1
kind: DecoratorController
metadata:
  name: hsm-secrets-certificaterequest
spec:
  resources:
    - { apiVersion: cert-manager.io/v1, resource: certificaterequests }
  hooks:
    sync:
      version: v2
      webhook:
        url: http://127.0.0.1:8080/hooks/certificaterequest/sync
        authorization:
          secretRef: { name: hsm-secrets-hook-token, namespace: hsm-secrets, key: token }
