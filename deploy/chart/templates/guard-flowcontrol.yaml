{{- /*
An eviction keeps its seat in the API server while it waits for the guard. If the guard's requests
needed a seat of the same priority level, a burst of evictions would lock them out.
*/}}
{{- if and .Values.guard.enabled .Values.guard.flowControl.enabled }}
{{- $name := include "evictwise.guard" . }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  {{- include "evictwise.metadata" (list . "guard" (dict "clusterScoped" true)) | nindent 2 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .Values.guard.flowControl.shares | int }}
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing:
        queues: 1
        handSize: 1
        queueLengthLimit: 500
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "evictwise.metadata" (list . "guard" (dict "clusterScoped" true)) | nindent 2 }}
spec:
  {{- /* Ahead of kube-system-service-accounts, at 900. */}}
  matchingPrecedence: 850
  priorityLevelConfiguration:
    name: {{ $name }}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            namespace: {{ include "evictwise.namespace" . | quote }}
            name: {{ include "evictwise.guardAccount" . | quote }}
      {{- /* Not the guard's own evictions, which wait for a guard like any other. */}}
      resourceRules:
        - verbs: [get, list, watch, update, patch, delete]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
        - verbs: [create]
          apiGroups: [coordination.k8s.io, authentication.k8s.io]
          resources: [leases, selfsubjectreviews]
          namespaces: ["*"]
          clusterScope: true
{{- end }}
