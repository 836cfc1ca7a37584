# Try it without a cluster:
#   evictwise plan --policy-config-file examples/policy.yaml -f examples/cluster.json
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: default
    pluginConfig:
      - name: RemoveDuplicates
      - name: LowNodeUtilization
        args:
          thresholds: {cpu: 25, memory: 25}
          targetThresholds: {cpu: 60, memory: 60}
      - name: RemovePodsViolatingNodeAffinity
        args:
          nodeAffinityType: [preferredDuringSchedulingIgnoredDuringExecution]
    plugins:
      deschedule:
        enabled: [RemovePodsViolatingNodeAffinity]
      balance:
        enabled: [RemoveDuplicates, LowNodeUtilization]
