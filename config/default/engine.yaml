# The hooks become a sidecar, so that they start before Metacontroller and stop after it.
- { op: add, path: /spec/template/spec/containers/0/restartPolicy, value: Always }
- { op: add, path: /spec/template/spec/containers/0/args/-, value: --engine-lease=hsm-secrets-engine }
- { op: move, from: /spec/template/spec/containers, path: /spec/template/spec/initContainers }
- op: add
  path: /spec/template/metadata/annotations
  value: { kubectl.kubernetes.io/default-container: hooks }
- op: add
  path: /spec/template/spec/containers
  value:
    - name: metacontroller
      image: ghcr.io/metacontroller/metacontroller:v4.17.2
      imagePullPolicy: IfNotPresent
      command: [/usr/bin/metacontroller]
      # Never add --zap-devel, or a log level above 4: both print Secrets. At "info", every sync prints its parent.
      args:
        - --zap-log-level=error
        - --apply-strategy=server-side-apply
        - --target-label-selector=hsm.j5t.io/engine=hsm-secrets
        - --cache-flush-interval=0
        - --workers=20
        - --client-go-qps=500
        - --client-go-burst=1000
        - --health-probe-bind-address=:8082
        - --leader-election
        - --leader-election-id=hsm-secrets-engine
      # Go lets the heap grow to twice what is live, and most of that is the cache of Secrets.
      env:
        - { name: GOGC, value: '50' }
      ports:
        - { name: engine-metrics, containerPort: 9999 }
      livenessProbe: { httpGet: { path: /healthz, port: 8082 }, periodSeconds: 20, timeoutSeconds: 10 }
      # No memory limit: Metacontroller caches every Secret, so anyone who can create large ones could get it killed.
      resources:
        requests: { cpu: 50m, memory: 128Mi }
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
