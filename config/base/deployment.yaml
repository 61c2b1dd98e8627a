apiVersion: apps/v1
kind: Deployment
metadata:
  name: hsm-secrets
  namespace: hsm-secrets
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: hsm-secrets-operator
      control-plane: controller-manager
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: hsm-secrets
      nodeSelector: { kubernetes.io/os: linux }
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: *labels }
      containers:
        - name: hooks
          # No image is published. Build one, and name it in your kustomization's `images`.
          image: hsm-secrets:0.1.0
          imagePullPolicy: IfNotPresent
          args: [hooks, --device-namespaces=, --without=]
          env:
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: POD_NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            # Left alone, V8 lets the young generation grow to 48 MiB.
            - { name: NODE_OPTIONS, value: --max-semi-space-size=2 }
            # glibc would keep a heap for each thread, and hold on to large blocks once they are freed.
            - { name: MALLOC_ARENA_MAX, value: '1' }
            - { name: MALLOC_MMAP_THRESHOLD_, value: '131072' }
          ports:
            - { name: api, containerPort: 8090 }
            - { name: metrics, containerPort: 8081 }
          # Ready means that the caches are full, every agent has been tried, and the controllers are registered.
          startupProbe: { httpGet: { path: /readyz, port: 8081 }, periodSeconds: 1, failureThreshold: 300 }
          readinessProbe: { httpGet: { path: /readyz, port: 8081 }, periodSeconds: 5, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: /healthz, port: 8081 }, periodSeconds: 20, timeoutSeconds: 10 }
          # Requests go on arriving until every node has heard that the Pod is ending.
          lifecycle: { preStop: { sleep: { seconds: 3 } } }
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hsm-secrets
  namespace: hsm-secrets
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: hsm-secrets-operator, control-plane: controller-manager }
