{{- if (.Values.steering).enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "evictwise.webhookMetadata" . }}
webhooks:
  - name: steering.evictwise.io
    {{- include "evictwise.webhookTarget" (list . "/mutate") | trim | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    {{- /* None of these can be set: creating a pod must never fail, or wait long, because of steering. */}}
    failurePolicy: Ignore
    timeoutSeconds: 1
    matchConditions:
      - name: has-controller
        expression: >-
          has(object.metadata.ownerReferences) &&
          object.metadata.ownerReferences.exists(o, has(o.controller) && o.controller && o.kind != 'DaemonSet')
      - name: has-no-node
        expression: "!has(object.spec.nodeName)"
    sideEffects: None
{{- end }}
