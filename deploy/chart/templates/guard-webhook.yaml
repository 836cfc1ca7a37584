{{- if .Values.guard.enabled }}
{{- $guard := .Values.guard }}
{{- $namespace := include "evictwise.namespace" . }}
{{- $annotations := deepCopy ($guard.webhook.annotations | default dict) }}
{{- if eq $guard.tls.source "certManager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" $namespace (include "evictwise.guard" .)) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "evictwise.guard" . }}
  labels:
    {{- include "evictwise.labels" (list . "guard") | nindent 4 }}
  {{- include "evictwise.copy" (list 2 (dict "annotations" $annotations) "annotations") }}
webhooks:
  - name: guard.evictwise.io
    admissionReviewVersions: [v1]
    {{- /* Fields that are written at run time are left out, so that no upgrade or sync resets them. */}}
    clientConfig:
      service:
        name: {{ include "evictwise.guard" . }}
        namespace: {{ quote $namespace }}
        port: {{ $guard.port }}
        {{- if not (include "evictwise.managesWebhook" .) }}
        path: /validate
        {{- end }}
      {{- with $guard.tls.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
        scope: Namespaced
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ prepend $guard.webhook.excludeNamespaces $namespace | uniq | toJson }}
    sideEffects: NoneOnDryRun
    {{- include "evictwise.copy" (list 4 $guard.webhook "failurePolicy" "timeoutSeconds" "matchConditions") }}
{{- end }}
