# Registered only where Argo Rollouts is installed, since one missing kind stops a whole controller.
apiVersion: metacontroller.k8s.io/v1alpha1
kind: DecoratorController
metadata:
  name: hsm-secrets-restart-rollouts
spec:
  resources:
    - apiVersion: argoproj.io/v1alpha1
      resource: rollouts
  hooks:
    sync:
      version: v2
      webhook:
        url: http://127.0.0.1:8080/hooks/restart/sync
        authorization:
          secretRef: { name: hsm-secrets-hook-token, namespace: hsm-secrets, key: token }
