# Records every eviction with the guard's verdict, which arrives in the event's annotations.
# The first matching rule wins, so put these above your own.
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  # The guard's own check that it is being called.
  - level: None
    resources:
      - group: ""
        resources: [pods/eviction]
        resourceNames: [evictwise-probe]
  - level: Metadata
    omitStages: [RequestReceived]
    resources:
      - group: ""
        resources: [pods/eviction]
  # Who changed or removed the guard. Higher levels would log the guard's key and secret path.
  - level: Metadata
    omitStages: [RequestReceived]
    resources:
      - group: admissionregistration.k8s.io
        resources: [validatingwebhookconfigurations]
        resourceNames: [evictwise-guard]
      - group: ""
        resources: [secrets]
        resourceNames: [evictwise-guard-credentials]
