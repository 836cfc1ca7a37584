{{- if .Values.guard.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "evictwise.webhookMetadata" . }}
webhooks:
  - name: guard.evictwise.io
    {{- include "evictwise.webhookTarget" (list . "/validate") | trim | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
        scope: Namespaced
    sideEffects: NoneOnDryRun
    {{- include "evictwise.copy" (list 4 .Values.guard.webhook "failurePolicy" "timeoutSeconds" "matchConditions") }}
{{- end }}
