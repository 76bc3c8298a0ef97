# One latency beacon for each region. The ServiceMonitor needs the Prometheus Operator.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: drumfire-beacon
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: drumfire-beacon
  template:
    metadata:
      labels:
        app.kubernetes.io/name: drumfire-beacon
    spec:
      automountServiceAccountToken: false
      # Otherwise each Service named drumfire-* adds DRUMFIRE_* variables, the prefix of settings.
      enableServiceLinks: false
      containers:
        - name: beacon
          image: drumfire:0.3.0
          args: [beacon]
          env:
            - name: UDP_SERVER_PORT
              value: "3075"
            - name: METRICS_SERVER_PORT
              value: "8080"
          ports:
            - name: beacon
              containerPort: 3075
              protocol: UDP
            - name: metrics
              containerPort: 8080
              protocol: TCP
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
          # No CPU limit: a throttled beacon makes its region look far away.
          resources:
            requests:
              cpu: 100m
              memory: 16Mi
            limits:
              memory: 64Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
---
apiVersion: v1
kind: Service
metadata:
  name: drumfire-beacon
spec:
  type: LoadBalancer
  # A hop to another node would count as the player's latency.
  externalTrafficPolicy: Local
  selector:
    app.kubernetes.io/name: drumfire-beacon
  ports:
    - name: beacon
      port: 3075
      targetPort: beacon
      protocol: UDP
---
# A Service of its own keeps the metrics off the public address.
apiVersion: v1
kind: Service
metadata:
  name: drumfire-beacon-metrics
  labels:
    app.kubernetes.io/name: drumfire-beacon-metrics
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: drumfire-beacon
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
      protocol: TCP
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: drumfire-beacon
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: drumfire-beacon-metrics
  endpoints:
    - port: metrics
      path: /metrics
      interval: 15s
