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
  portsToExpose: [7777, 8080]
  template:
    metadata:
      labels:
        app.kubernetes.io/name: drumfire-thundernetes
    spec:
      # Longer than the drain, so that players get their reason before the kill.
      terminationGracePeriodSeconds: 150
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The Secret's files belong to root and to this group, which the image's user is in.
      securityContext:
        fsGroup: 65532
      volumes:
        - name: keys
          secret:
            secretName: drumfire-keys
            # The server runs without a key that the Secret lacks.
            optional: true
            defaultMode: 288 # 0440
            items:
              - key: server.key
                path: drumfire.server.key
              - key: ticket.key
                path: drumfire.ticket.key
              - key: tls.crt
                path: drumfire.web.certificate
              - key: tls.key
                path: drumfire.web.key
      containers:
        - name: drumfire
          image: drumfire:0.3.0
          args: [serve]
          env:
            # Thundernetes publishes a port for one protocol, so browsers play over WebSocket.
            - name: DRUMFIRE_WEB__WEBTRANSPORT_PORT
              value: "off"
            - name: DRUMFIRE_LIMITS__MAX_PLAYERS
              value: "1000"
            # Half of the container's memory. Change them together.
            - name: DRUMFIRE_LIMITS__MEMORY
              value: 256MiB
            # The default follows the node's CPUs, which other pods use too.
            - name: DRUMFIRE_ROOMS__WORKERS
              value: "2"
            - name: CREDENTIALS_DIRECTORY
              value: /etc/drumfire
          volumeMounts:
            - name: keys
              mountPath: /etc/drumfire
              readOnly: true
          ports:
            # The server reads this port from the GSDK configuration, by its name.
            - name: game
              containerPort: 7777
              protocol: UDP
            - name: web
              containerPort: 8080
              protocol: TCP
            - name: metrics
              containerPort: 9777
              protocol: TCP
          resources:
            requests:
              cpu: "1"
              memory: 512Mi
            limits:
              memory: 512Mi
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
