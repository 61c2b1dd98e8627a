# No selector can pick by signer, so the hook sees every request, and passes over those of other signers.
apiVersion: metacontroller.k8s.io/v1alpha1
kind: DecoratorController
metadata:
  name: hsm-secrets-certificatesigningrequest
spec:
  resources:
    - { apiVersion: certificates.k8s.io/v1, resource: certificatesigningrequests }
  hooks:
    sync:
      version: v2
      webhook:
        url: http://127.0.0.1:8080/hooks/certificatesigningrequest/sync
        authorization:
          secretRef: { name: hsm-secrets-hook-token, namespace: hsm-secrets, key: token }
