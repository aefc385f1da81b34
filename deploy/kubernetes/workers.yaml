apiVersion: apps/v1
kind: Deployment
metadata: {name: steelyard-questions}
spec:
  replicas: 2
  selector: {matchLabels: {app: steelyard, part: questions}}
  template:
    metadata: {labels: {app: steelyard, part: questions}}
    spec:
      automountServiceAccountToken: false
      # The pause container then reaps the children of a worker that was killed.
      shareProcessNamespace: true
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: steelyard-worker-cpu:0.1.0
          args: [worker, --queue, questions]
          env:
            - {name: STEELYARD_REDIS, valueFrom: {secretKeyRef: {name: steelyard, key: redis-url}}}
          resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 4Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: steelyard-heavy}
spec:
  replicas: 1
  selector: {matchLabels: {app: steelyard, part: heavy}}
  template:
    metadata: {labels: {app: steelyard, part: heavy}}
    spec:
      automountServiceAccountToken: false
      # The pause container then reaps the children of a worker that was killed.
      shareProcessNamespace: true
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: steelyard-worker-cpu:0.1.0
          args: [worker, --queue, heavy]
          env:
            - {name: STEELYARD_REDIS, valueFrom: {secretKeyRef: {name: steelyard, key: redis-url}}}
            # Without a CPU limit, a worker would use every core of its node.
            - {name: OMP_NUM_THREADS, value: "2"}
          resources: {requests: {cpu: "2", memory: 2Gi}, limits: {memory: 8Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
# Scale this up where there are GPUs.
apiVersion: apps/v1
kind: Deployment
metadata: {name: steelyard-gpu}
spec:
  replicas: 0
  selector: {matchLabels: {app: steelyard, part: gpu}}
  template:
    metadata: {labels: {app: steelyard, part: gpu}}
    spec:
      automountServiceAccountToken: false
      # The pause container then reaps the children of a worker that was killed.
      shareProcessNamespace: true
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: steelyard-worker-gpu:0.1.0
          args: [worker, --queue, heavy, --device, cuda]
          env:
            - {name: STEELYARD_REDIS, valueFrom: {secretKeyRef: {name: steelyard, key: redis-url}}}
          resources: {requests: {cpu: "2", memory: 4Gi}, limits: {memory: 16Gi, nvidia.com/gpu: 1}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
