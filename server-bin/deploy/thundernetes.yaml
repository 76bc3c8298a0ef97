# A pool of game servers under Thundernetes. The PodMonitor needs the Prometheus Operator.
apiVersion: mps.playfab.com/v1alpha1
kind: GameServerBuild
metadata:
  name: drumfire
spec:
  titleID: drumfire
  # Allocations name this id. Give each build one of its own (uuidgen).
  buildID: cdc63eb5-ffd5-4320-9f04-08dbb2ce119e
  standingBy: 2
  max: 10
  portsToExpose: [7777]
  template:
    metadata:
      labels:
        app.kubernetes.io/name: drumfire-thundernetes
    spec:
      # Longer than the drain, so that players get their reason before the kill.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: drumfire
          image: drumfire:0.1.0
          args: [serve]
          env:
            - name: DRUMFIRE_LIMITS__MAX_PLAYERS
              value: "1000"
          ports:
            # The server reads this port from the GSDK configuration, by its name.
            - name: game
              containerPort: 7777
              protocol: UDP
            - name: metrics
              containerPort: 8080
              protocol: TCP
          resources:
            requests:
              cpu: "1"
              memory: 256Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: drumfire-thundernetes
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: drumfire-thundernetes
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      interval: 15s
