# The same hook as restart.yaml, for an annotation on the Pod template. No selector sees that, so the hooks find such a
# workload themselves, and it is selected from when they first requeue it.
apiVersion: metacontroller.k8s.io/v1alpha1
kind: DecoratorController
metadata:
  name: hsm-secrets-restart-template
spec:
  resources:
    - apiVersion: apps/v1
      resource: deployments
      annotationSelector:
        matchExpressions:
          - { key: hsm.j5t.io/wake, operator: Exists }
          - { key: hsm.j5t.io/auto-reload, operator: DoesNotExist }
          - { key: kms.hanzo.ai/auto-reload, operator: DoesNotExist }
    - apiVersion: apps/v1
      resource: statefulsets
      annotationSelector:
        matchExpressions:
          - { key: hsm.j5t.io/wake, operator: Exists }
          - { key: hsm.j5t.io/auto-reload, operator: DoesNotExist }
          - { key: kms.hanzo.ai/auto-reload, operator: DoesNotExist }
    - apiVersion: apps/v1
      resource: daemonsets
      annotationSelector:
        matchExpressions:
          - { key: hsm.j5t.io/wake, operator: Exists }
          - { key: hsm.j5t.io/auto-reload, operator: DoesNotExist }
          - { key: kms.hanzo.ai/auto-reload, operator: DoesNotExist }
  hooks:
    sync:
      version: v2
      webhook:
        url: http://127.0.0.1:8080/hooks/restart/sync
        authorization:
          secretRef: { name: hsm-secrets-hook-token, namespace: hsm-secrets, key: token }
