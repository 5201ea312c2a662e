# In place of gateway.yaml: three gateways that share a PostgreSQL store and their keys.
# Each keeps its own audit log.
apiVersion: v1
kind: ConfigMap
metadata: {name: gateway, namespace: egress-pep}
data:
  gateway.yaml: |
    listen:
      proxy: 0.0.0.0:3128
      admin: 127.0.0.1:3129 # the pod's own loopback
    store:
      url: postgres://pep@postgres.example.com/pep?sslmode=verify-full
      password: {file: /run/secrets/egress-pep/postgres}
    keys_dir: /var/lib/egress-pep-keys/keys
    credentials:
      chat: {hosts: [chat.example.com], file: /run/secrets/egress-pep/chat}
---
# A Secret cannot be keys_dir: its files belong to root, and the gateway writes there.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: keys, namespace: egress-pep}
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: gateway, namespace: egress-pep}
spec:
  replicas: 3
  serviceName: gateway
  selector: {matchLabels: {app.kubernetes.io/name: egress-pep}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: egress-pep}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise each mount opens the key files to the group, and the gateway refuses them.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: registry.example.com/egress-pep:v1 # built from the Dockerfile
          args: [serve]
          env:
            - {name: EGRESS_PEP_CONFIG, value: /etc/egress-pep/gateway.yaml}
            - {name: EGRESS_PEP_STATE_DIR, value: /var/lib/egress-pep/state}
          ports:
            - {name: proxy, containerPort: 3128}
          # There is no liveness probe: a gateway that has lost its store recovers by itself.
          readinessProbe:
            exec: {command: [egress-pep, ready]}
            periodSeconds: 5
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/egress-pep, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/egress-pep, readOnly: true}
            - {name: state, mountPath: /var/lib/egress-pep}
            - {name: keys, mountPath: /var/lib/egress-pep-keys}
      volumes:
        - {name: config, configMap: {name: gateway}}
        - {name: secrets, secret: {secretName: gateway}}
        - {name: keys, persistentVolumeClaim: {claimName: keys}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
