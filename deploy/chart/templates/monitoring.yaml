{{- $monitor := .Values.serviceMonitor }}
{{- $scraped := dict "guard" .Values.guard.enabled "descheduler" (and .Values.deschedulerPolicy (eq .Values.kind "Deployment")) }}
{{- range $component, $isScraped := $scraped }}
{{- if and $monitor.enabled $isScraped }}
---
apiVersion: {{ $monitor.apiVersion | default "monitoring.coreos.com/v1" }}
kind: ServiceMonitor
metadata:
  {{- include "evictwise.metadata" (list $ $component (dict "namespace" $monitor.namespace "labels" $monitor.additionalLabels)) | nindent 2 }}
spec:
  namespaceSelector:
    matchNames:
      - {{ include "evictwise.namespace" $ | quote }}
  selector:
    matchLabels:
      {{- include "evictwise.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: metrics
      {{- include "evictwise.copy" (list 6 $monitor "interval" "honorLabels" "metricRelabelings" "relabelings") }}
      {{- if eq $component "descheduler" }}
      scheme: https
      tlsConfig:
        {{- include "evictwise.copy" (list 8 $monitor "insecureSkipVerify" "serverName") }}
      {{- end }}
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $groups := list }}
{{- $names := list }}
{{- $disabled := .Values.prometheusRule.disabledAlerts | default list }}
{{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $rules := list }}
{{- range .rules }}
{{- $names = append $names .alert }}
{{- if not (has .alert $disabled) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- if and $rules (or $.Values.guard.enabled (ne .name "evictwise-guard")) }}
{{- $groups = append $groups (set . "rules" $rules) }}
{{- end }}
{{- end }}
{{- range $disabled }}
{{- if not (has . $names) }}
{{- fail (printf "prometheusRule.disabledAlerts has %s, which is none of %s" . (join ", " $names)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "evictwise.metadata" (list . "alerts" (dict "labels" .Values.prometheusRule.additionalLabels)) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
{{- $dashboard := pick .Values.dashboard "namespace" "labels" }}
{{- with .Values.dashboard.folder }}
{{- $_ := set $dashboard "annotations" (dict ($.Values.dashboard.folderAnnotation | default "grafana_folder") .) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "evictwise.metadata" (list . "dashboard" $dashboard) | nindent 2 }}
data:
  evictwise.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
