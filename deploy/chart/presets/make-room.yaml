# Moves running pods so that a Pending one fits, where the cluster has room for it only in pieces.
kind: Deployment
deschedulingInterval: 1m
steering:
  enabled: true
deschedulerPolicy:
  profiles:
    - name: make-room
      plugins:
        balance:
          enabled: [MakeRoom]
      pluginConfig:
        - name: MakeRoom
          args:
            pendingFor: 2m
