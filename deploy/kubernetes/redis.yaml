apiVersion: apps/v1
kind: StatefulSet
metadata: {name: steelyard-redis}
spec:
  serviceName: steelyard-redis
  replicas: 1
  selector: {matchLabels: {app: steelyard, part: redis}}
  template:
    metadata: {labels: {app: steelyard, part: redis}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: redis
          image: redis:7.4
          args: [redis-server, /settings/redis.conf, --requirepass, $(REDISCLI_AUTH)]
          env:
            - {name: REDISCLI_AUTH, valueFrom: {secretKeyRef: {name: steelyard, key: redis-password}}}
          readinessProbe: {exec: {command: [sh, -c, redis-cli ping | grep -q PONG]}}
          # Twice its maxmemory, because rewriting the append-only file forks.
          resources: {requests: {cpu: 500m, memory: 4Gi}, limits: {memory: 4Gi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /data}, {name: settings, mountPath: /settings}]
      volumes: [{name: settings, configMap: {name: steelyard-redis}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: steelyard-redis}
spec:
  clusterIP: None
  selector: {app: steelyard, part: redis}
  ports: [{name: redis, port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: steelyard-redis}
spec:
  podSelector: {matchLabels: {app: steelyard, part: redis}}
  ingress: [{from: [{podSelector: {matchLabels: {app: steelyard}}}], ports: [{port: 6379}]}]
