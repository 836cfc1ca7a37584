{{/* What the validating and the mutating webhook configuration have in common. */}}
{{- define "evictwise.webhookMetadata" -}}
{{- $guard := .Values.guard }}
{{- $namespace := include "evictwise.namespace" . }}
{{- $annotations := deepCopy ($guard.webhook.annotations | default dict) }}
{{- if eq $guard.tls.source "certManager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $namespace (include "evictwise.guard" .)) }}
{{- end -}}
metadata:
  {{- include "evictwise.metadata" (list . "guard" (dict "clusterScoped" true "annotations" $annotations)) | nindent 2 }}
{{- end }}

{{/* Takes (list $ path). */}}
{{- define "evictwise.webhookTarget" -}}
{{- $path := last . }}
{{- with first . }}
{{- $guard := .Values.guard }}
{{- $namespace := include "evictwise.namespace" . }}
admissionReviewVersions: [v1]
{{- /* Fields that are written at run time are left out, so that no upgrade or sync resets them. */}}
clientConfig:
  service:
    name: {{ include "evictwise.guard" . }}
    namespace: {{ quote $namespace }}
    port: {{ $guard.port }}
    {{- if not (include "evictwise.managesWebhook" .) }}
    path: {{ $path }}
    {{- end }}
  {{- with $guard.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ prepend $guard.webhook.excludeNamespaces $namespace | uniq | toJson }}
{{- end }}
{{- end }}
