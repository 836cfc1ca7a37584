{{- $config := deepCopy (.Values.guard.config | default dict) }}
{{- /* Helm reads an unquoted `mode: off` as false. */}}
{{- range append ($config.overrides | default list) (dict "set" $config.defaults) }}
{{- if eq (toJson (.set).mode) "false" }}
{{- $_ := set .set "mode" "off" }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "evictwise.metadata" (list . "guard") | nindent 2 }}
data:
  guard.yaml: |
    {{- toYaml $config | nindent 4 }}
  {{- with .Values.schedulerConfig }}
  scheduler.yaml: |
    {{- range kindIs "slice" . | ternary . (list .) }}
    ---
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
  {{- with .Values.guard.callers.clientCA }}
  client-ca.crt: {{ quote . }}
  {{- end }}
