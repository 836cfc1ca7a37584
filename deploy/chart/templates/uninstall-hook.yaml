{{- /*
Ends surges, takes the guard's gates and annotations off pods, and marks off nodes. It runs after the guard has gone, so that
nothing new can start behind its back, and therefore brings its own account and rights. Where
the guard's account and rights are both the user's, they outlive the release and serve instead.
*/}}
{{- if or (include "evictwise.markRules" .) (and .Values.guard.enabled (or .Values.guard.surge.enabled (.Values.steering).enabled)) }}
{{- $account := print (include "evictwise.fullname" .) "-uninstall" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- if or .Values.rbac.create .Values.guard.serviceAccount.create }}
{{ include "evictwise.serviceAccount" (list . "uninstall" $account (dict "annotations" $hook)) }}
{{- else }}
{{- $account = include "evictwise.guardAccount" . }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $grant := dict "root" . "component" "uninstall" "account" $account "annotations" $hook }}
{{- $clusterWide := list (include "evictwise.undoReadRules" .) (include "evictwise.eventRules" .) (include "evictwise.surgeRules" .) }}
{{- /* An earlier policy of the release may have left marks. */}}
{{- $clusterWide = append $clusterWide "- apiGroups: [\"\"]\n  resources: [nodes]\n  verbs: [get, list, patch]" }}
{{- include "evictwise.grant" (merge (dict "rules" $clusterWide) $grant) }}
{{- include "evictwise.grant" (merge (dict "rules" (list (include "evictwise.stateRules" .)) "namespace" (include "evictwise.namespace" .)) $grant) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "evictwise.metadata" (list . "uninstall" (dict "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook))) | nindent 2 }}
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 240
  template:
    metadata:
      {{- include "evictwise.podMetadata" (list . "uninstall" .Values.guard) | nindent 6 }}
    spec:
      serviceAccountName: {{ $account }}
      restartPolicy: Never
      {{- /* The marked nodes may be the only ones with room for the pod that removes the marks. */}}
      {{- $tolerations := .Values.guard.tolerations | default list }}
      {{- range list "consolidate" "make-room" }}
      {{- $key := print "status-taint.cluster-autoscaler.kubernetes.io/evictwise-" . }}
      {{- $tolerations = append $tolerations (dict "key" $key "operator" "Exists") }}
      {{- end }}
      {{- include "evictwise.pod" (list . (dict "nodeSelector" .Values.guard.nodeSelector "tolerations" $tolerations)) | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "evictwise.container" . | nindent 10 }}
          command: [/bin/evictwise]
          args:
            - cleanup
            - --namespace={{ include "evictwise.namespace" . }}
          {{- include "evictwise.copy" (list 10 .Values.guard "env" "resources") }}
{{- end }}
