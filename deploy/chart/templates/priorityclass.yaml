{{- /* Not system-cluster-critical, which GKE admits outside kube-system only under a quota. */}}
{{- if or (and .Values.guard.enabled (not .Values.guard.priorityClassName)) (and .Values.deschedulerPolicy (not .Values.priorityClassName)) }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "evictwise.metadata" (list . "shared" (dict "name" (include "evictwise.fullname" .) "clusterScoped" true)) | nindent 2 }}
value: 1000000000
description: Keeps evictwise running when the cluster is short of room.
{{- end }}
