apiVersion: apps/v1
kind: Deployment
metadata: {name: steelyard-front}
spec:
  replicas: 2
  selector: {matchLabels: {app: steelyard, part: front}}
  template:
    metadata: {labels: {app: steelyard, part: front}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: front
          image: steelyard-front:0.1.0
          args: [serve, --host, 0.0.0.0, --http-port, "8765"]
          env:
            - {name: STEELYARD_REDIS, valueFrom: {secretKeyRef: {name: steelyard, key: redis-url}}}
            - {name: STEELYARD_TOKEN, valueFrom: {secretKeyRef: {name: steelyard, key: token}}}
            - {name: STEELYARD_PUBLIC_URL, valueFrom: {secretKeyRef: {name: steelyard, key: public-url}}}
            - {name: STEELYARD_TLS_CERT, value: /tls/tls.crt}
            - {name: STEELYARD_TLS_KEY, value: /tls/tls.key}
          ports: [{name: grpc, containerPort: 50051}, {name: https, containerPort: 8765}]
          startupProbe: {httpGet: {path: /livez, port: https, scheme: HTTPS}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /livez, port: https, scheme: HTTPS}, timeoutSeconds: 10}
          # Not /readyz: without workers, an API server must still store answers and results.
          readinessProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}, timeoutSeconds: 6}
          resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 4Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}, {name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tmp, emptyDir: {}}, {name: tls, secret: {secretName: steelyard-tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: steelyard, labels: {app: steelyard}}
spec:
  selector: {app: steelyard, part: front}
  ports: [{name: grpc, port: 50051}, {name: https, port: 8765}]
