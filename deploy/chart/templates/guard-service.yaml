{{- if .Values.guard.enabled }}
{{- $guard := .Values.guard }}
apiVersion: v1
kind: Service
metadata:
  {{- include "evictwise.metadata" (list . "guard" (pick $guard.service "annotations")) | nindent 2 }}
spec:
  {{- if $guard.service.externalName }}
  type: ExternalName
  externalName: {{ quote $guard.service.externalName }}
  {{- else }}
  selector:
    {{- include "evictwise.selector" (list . "guard") | nindent 4 }}
  {{- end }}
  {{- /* By name, so that old pods are still reached while a change of port rolls out. */}}
  ports:
    - name: webhook
      port: {{ $guard.port }}
      targetPort: webhook
    - name: metrics
      port: {{ $guard.adminPort }}
      targetPort: metrics
{{- end }}
