# A pool of game servers under Agones. The PodMonitor needs the Prometheus Operator.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: drumfire
spec:
  replicas: 2
  template:
    spec:
      ports:
        - name: game
          portPolicy: Dynamic
          containerPort: 7777
          protocol: UDP
        # One number on the node for both protocols, which is where a page looks for WebTransport.
        - name: web
          portPolicy: Dynamic
          containerPort: 8443
          protocol: TCPUDP
      health:
        initialDelaySeconds: 5
        periodSeconds: 5
        failureThreshold: 3
      counters:
        players:
          count: 0
          capacity: 1000
      template:
        metadata:
          labels:
            app.kubernetes.io/name: drumfire-agones
        spec:
          # Longer than the drain, so that players get their reason before the kill.
          terminationGracePeriodSeconds: 150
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
                # The image's 8080 belongs to Agones' sidecar in this pod.
                - name: DRUMFIRE_WEB__LISTEN
                  value: "8443"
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
  name: drumfire-agones
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: drumfire-agones
  podMetricsEndpoints:
    - port: metrics
      path: /metrics
      interval: 15s
