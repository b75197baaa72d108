# Three replicas on a Redis of your own. Change the image, the host and the proxies' range, and first:
#   kubectl create secret generic anteroom-keys --from-file=keys.json
#   kubectl create secret generic anteroom --from-literal=ANTEROOM_STORE=… \
#     --from-literal=ANTEROOM_CHAINS__8453__RPC=… --from-literal=ANTEROOM_BILLING__PAY_TO=…
# Any first start of `anteroom serve` writes a keys.json.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: anteroom
spec:
  replicas: 3
  selector:
    matchLabels: { app: anteroom }
  template:
    metadata:
      labels: { app: anteroom }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9402" }
    spec:
      # Paid calls are finished first.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      # They would be variables that start ANTEROOM_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10402
        fsGroup: 10402
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: anteroom
          image: registry.example/anteroom:0.1.0
          env:
            - { name: ANTEROOM_PUBLIC_URL, value: "https://door.example" }
            - { name: ANTEROOM_TRUSTED_PROXIES, value: "10.0.0.0/8" }
            - { name: ANTEROOM_METRICS_LISTEN, value: "0.0.0.0:9402" }
            - { name: ANTEROOM_KEY_FILE, value: /keys/keys.json }
          envFrom:
            - secretRef: { name: anteroom }
          ports:
            - { name: http, containerPort: 8402 }
            - { name: metrics, containerPort: 9402 }
          livenessProbe:
            # Not /healthz: a replica that is at its limit of connections answers that with 503.
            tcpSocket: { port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 3
          # Time for the ingress to stop sending requests.
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: keys, mountPath: /keys, readOnly: true }
      volumes:
        - name: keys
          secret: { secretName: anteroom-keys, defaultMode: 288 } # 0440
---
apiVersion: v1
kind: Service
metadata:
  name: anteroom
spec:
  selector: { app: anteroom }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: anteroom
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: anteroom }
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: anteroom
spec:
  tls:
    - { hosts: [door.example], secretName: anteroom-tls }
  rules:
    - host: door.example
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: anteroom, port: { name: http } }
