# Set the image and the settings below, and then:
#
#   kubectl create secret generic protobridge \
#     --from-literal=sink='postgres://USER:PASSWORD@HOST/DATABASE' --from-literal=kafka-password='PASSWORD'
#   kubectl apply -f kubernetes.yaml
#
# The database's certificate is verified. Add ?sslrootcert=FILE for a private CA, or ?sslmode=disable for a server without TLS.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: protobridge
spec:
  # The copies share the partitions and keep no state. More copies than partitions stay idle.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: protobridge}
  template:
    metadata:
      labels: {app.kubernetes.io/name: protobridge}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20 # It flushes and commits within 10 s.
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: protobridge
          image: registry.example.com/protobridge:latest
          env:
            - {name: PROTOBRIDGE_BROKERS, value: "kafka.example.com:9093"}
            - {name: PROTOBRIDGE_TOPIC_PATTERN, value: 'prod\..*'}
            - {name: PROTOBRIDGE_REGISTRY_URL, value: "https://schemas.example.com"}
            - {name: PROTOBRIDGE_KAFKA_SASL_MECHANISM, value: SCRAM-SHA-512}
            - {name: PROTOBRIDGE_KAFKA_USERNAME, value: protobridge}
            - {name: PROTOBRIDGE_KAFKA_PASSWORD_FILE, value: /secrets/kafka-password}
            - {name: PROTOBRIDGE_SINK_FILE, value: /secrets/sink}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe: # An outage elsewhere does not fail it.
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 512Mi} # The room above 256 MB is for one outsized record.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: spool, mountPath: /tmp}
      volumes:
        - name: secrets
          secret: {secretName: protobridge, defaultMode: 0440}
        - name: spool # Object sinks build their files here.
          emptyDir: {}
