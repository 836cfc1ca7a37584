{{- $monitor := .Values.serviceMonitor }}
{{- $scraped := dict "guard" .Values.guard.enabled "descheduler" (and .Values.deschedulerPolicy (eq .Values.kind "Deployment")) }}
{{- range $component, $isScraped := $scraped }}
{{- if and $monitor.enabled $isScraped }}
---
apiVersion: {{ $monitor.apiVersion | default "monitoring.coreos.com/v1" }}
kind: ServiceMonitor
metadata:
  name: {{ include "evictwise.fullname" $ }}-{{ $component }}
  namespace: {{ $monitor.namespace | default (include "evictwise.namespace" $) | quote }}
  labels:
    {{- include "evictwise.labels" (list $ $component $monitor.additionalLabels) | nindent 4 }}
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
{{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- if or $.Values.guard.enabled (ne .name "evictwise-guard") }}
{{- $groups = append $groups . }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "evictwise.metadata" (list . "alerts" .Values.prometheusRule.additionalLabels) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "evictwise.metadata" (list . "dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  evictwise.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
