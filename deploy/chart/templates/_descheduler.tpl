{{- define "evictwise.leaseName" -}}
{{ .Values.leaderElection.resourceName | default (include "evictwise.descheduler" .) }}
{{- end }}

{{/* Upstream's chart has always accepted the misspelt key as well. */}}
{{- define "evictwise.leaseNamespace" -}}
{{ coalesce .Values.leaderElection.resourceNamespace .Values.leaderElection.resourceNamescape (include "evictwise.namespace" .) }}
{{- end }}

{{/* The pod template of both the CronJob and the Deployment. */}}
{{- define "evictwise.deschedulerPod" -}}
{{- $flags := dict "policy-config-file" "/policy-dir/policy.yaml" "guard-config" "/etc/evictwise/config/guard.yaml" }}
{{- if .Values.schedulerConfig }}
{{- $_ := set $flags "scheduler-config" "/etc/evictwise/config/scheduler.yaml" }}
{{- end }}
{{- if (.Values.steering).enabled }}
{{- $_ := set $flags "steer" true }}
{{- end }}
{{- if eq .Values.kind "Deployment" }}
{{- $_ := set $flags "descheduling-interval" .Values.deschedulingInterval }}
{{- if .Values.leaderElection.enabled }}
{{- $_ := set $flags "leader-elect" true }}
{{- $_ := set $flags "leader-elect-resource-name" (include "evictwise.leaseName" .) }}
{{- $_ := set $flags "leader-elect-resource-namespace" (include "evictwise.leaseNamespace" .) }}
{{- range $key, $value := pick .Values.leaderElection "leaseDuration" "renewDeadline" "retryPeriod" "resourceLock" }}
{{- if $value }}
{{- $_ := set $flags (print "leader-elect-" (kebabcase $key)) $value }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- range $flag, $value := .Values.cmdOptions }}
{{- $_ := set $flags $flag $value }}
{{- end -}}
metadata:
  {{- include "evictwise.podMetadata" (list . "descheduler" .Values) | nindent 2 }}
spec:
  serviceAccountName: {{ include "evictwise.deschedulerAccount" . }}
  priorityClassName: {{ .Values.priorityClassName | default (include "evictwise.fullname" .) }}
  restartPolicy: {{ eq .Values.kind "CronJob" | ternary "Never" "Always" }}
  {{- include "evictwise.pod" (list . .Values) | nindent 2 }}
  {{- include "evictwise.copy" (list 2 .Values "automountServiceAccountToken" "dnsConfig" "initContainers") }}
  containers:
    - name: descheduler
      {{- include "evictwise.container" . | nindent 6 }}
      {{- include "evictwise.copy" (list 6 .Values "command") }}
      args:
        {{- range $flag, $value := $flags }}
        {{- if kindIs "invalid" $value }}
        - {{ print "--" $flag | quote }}
        {{- else }}
        - {{ print "--" $flag "=" (kindIs "string" $value | ternary $value (toJson $value)) | quote }}
        {{- end }}
        {{- end }}
      {{- include "evictwise.copy" (list 6 .Values "env" "ports" "livenessProbe" "resources") }}
      volumeMounts:
        - name: policy
          mountPath: /policy-dir
          readOnly: true
        - name: guard-config
          mountPath: /etc/evictwise/config
          readOnly: true
        {{- with .Values.extraServiceAccountVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: policy
      configMap:
        name: {{ include "evictwise.descheduler" . }}
    - name: guard-config
      configMap:
        name: {{ include "evictwise.guard" . }}
    {{- with .Values.extraServiceAccountVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
