# The hooks, the agents of every namespace, and the dedicated Metacontroller.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: hsm-secrets
  namespace: hsm-secrets
  # kube-prometheus-stack selects by the name of its Helm release.
  labels: { release: kube-prometheus-stack }
spec:
  namespaceSelector: { any: true }
  selector:
    matchLabels: { app.kubernetes.io/name: hsm-secrets-operator }
  podMetricsEndpoints:
    - port: metrics
    - port: engine-metrics
