# One load run, played by several pods. Replace START_AT with a time by which all will have joined, and
# merge the pods' logs afterwards: see docs/operate/load.md. A program with your own bots takes the same arguments.
apiVersion: batch/v1
kind: Job
metadata:
  name: drumfire-load
spec:
  completionMode: Indexed
  # Both must equal the number after the slash in --part, since all parts play at once.
  completions: 4
  parallelism: 4
  # A second try would miss the start.
  backoffLimit: 0
  activeDeadlineSeconds: 1800
  template:
    metadata:
      labels:
        app.kubernetes.io/name: drumfire-load
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Otherwise each Service named drumfire-* adds DRUMFIRE_* variables, the prefix of settings.
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: drumfire-load
      containers:
        - name: load
          image: drumfire:0.3.0
          args:
            - load
            - game.example.com:7777
            - --scenario=rooms
            - --players=4000
            - --seconds=60
            - --threads=2
            - --start-at=START_AT
            - --part=$(PART)/4
          env:
            - name: PART
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          # No CPU limit: a throttled generator makes the server look slow.
          resources:
            requests:
              cpu: "2"
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
