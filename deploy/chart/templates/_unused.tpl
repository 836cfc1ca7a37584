{{/* A template cannot tell a given value from its default, so the defaults that are not empty are repeated here. */}}
{{- define "evictwise.defaults" }}
schedule: "*/2 * * * *"
deschedulingInterval: 5m
replicas: 1
kind: CronJob
deschedulerPolicyAPIVersion: descheduler/v1alpha2
command: [/bin/descheduler]
ports: [{containerPort: 10258, protocol: TCP}]
livenessProbe: {httpGet: {path: /healthz, port: 10258, scheme: HTTPS}, periodSeconds: 20, timeoutSeconds: 5}
resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 1Gi}}
suspend: false
leaderElection.enabled: false
service.enabled: false
serviceAccount.create: true
podDisruptionBudget.enabled: false
podDisruptionBudget.minAvailable: 1
serviceMonitor.enabled: false
serviceMonitor.insecureSkipVerify: true
dashboard.folderAnnotation: grafana_folder
guard.tls.lifetime: 720h
{{- end }}

{{/* Takes (list $ why paths), with spaces between the paths. */}}
{{- define "evictwise.unused" }}
{{- $defaults := include "evictwise.defaults" . | fromYaml }}
{{- range $path := splitList " " (last .) }}
{{- $value := (first $).Values }}
{{- range splitList "." $path }}
{{- $value = index ($value | default dict) . }}
{{- end }}
{{- if not (has (toJson $value) (list "null" "\"\"" "{}" "[]" (toJson (index $defaults $path)))) }}
{{- fail (printf "%s would have no effect: %s" $path (index $ 1)) }}
{{- end }}
{{- end }}
{{- end }}
