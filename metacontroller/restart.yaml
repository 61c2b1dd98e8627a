# A decorator cannot change a Pod template, so the hook does that itself.
apiVersion: metacontroller.k8s.io/v1alpha1
kind: DecoratorController
metadata:
  name: hsm-secrets-restart
spec:
  resources:
    - apiVersion: apps/v1
      resource: deployments
      annotationSelector:
        matchExpressions: [{ key: hsm.j5t.io/auto-reload, operator: In, values: ['true', all] }]
    - apiVersion: apps/v1
      resource: statefulsets
      annotationSelector:
        matchExpressions: [{ key: hsm.j5t.io/auto-reload, operator: In, values: ['true', all] }]
    - apiVersion: apps/v1
      resource: daemonsets
      annotationSelector:
        matchExpressions: [{ key: hsm.j5t.io/auto-reload, operator: In, values: ['true', all] }]
  hooks:
    sync:
      version: v2
      webhook:
        url: http://127.0.0.1:8080/hooks/restart/sync
        authorization:
          secretRef: { name: hsm-secrets-hook-token, namespace: hsm-secrets, key: token }
