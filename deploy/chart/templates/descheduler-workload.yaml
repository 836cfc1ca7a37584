{{- if .Values.deschedulerPolicy }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "evictwise.metadata" (list . "descheduler") | nindent 2 }}
data:
  policy.yaml: |
    apiVersion: {{ .Values.deschedulerPolicy.apiVersion | default .Values.deschedulerPolicyAPIVersion }}
    kind: DeschedulerPolicy
    {{- /* A template, as in upstream's chart. */}}
    {{- tpl (omit .Values.deschedulerPolicy "apiVersion" "kind" | toYaml) . | nindent 4 }}
---
{{- if eq .Values.kind "CronJob" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "evictwise.metadata" (list . "descheduler" (dict "labels" .Values.cronJobLabels "annotations" .Values.cronJobAnnotations)) | nindent 2 }}
spec:
  concurrencyPolicy: Forbid
  {{- include "evictwise.copy" (list 2 .Values "schedule" "timeZone" "suspend" "startingDeadlineSeconds" "successfulJobsHistoryLimit" "failedJobsHistoryLimit") }}
  jobTemplate:
    metadata:
      labels:
        {{- include "evictwise.labels" (list . "descheduler" .Values.jobLabels) | nindent 8 }}
      {{- include "evictwise.annotations" (list . .Values.jobAnnotations) | replace "\n" "\n      " }}
    spec:
      {{- /* The next run is the retry. Another within this one would get a fresh eviction limit. */}}
      backoffLimit: 0
      {{- include "evictwise.copy" (list 6 .Values "ttlSecondsAfterFinished" "activeDeadlineSeconds") }}
      template:
        {{- include "evictwise.deschedulerPod" . | nindent 8 }}
{{- else }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "evictwise.metadata" (list . "descheduler" (dict "annotations" .Values.deploymentAnnotations)) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- /* Without a lease, an old and a new pod would evict at the same time. */}}
  strategy:
    rollingUpdate:
      maxSurge: {{ .Values.leaderElection.enabled | empty | ternary 0 1 }}
      maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "evictwise.selector" (list . "descheduler") | nindent 6 }}
  template:
    {{- include "evictwise.deschedulerPod" . | nindent 4 }}
{{- with .Values.podDisruptionBudget }}
{{- if .enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "evictwise.metadata" (list $ "descheduler" (pick . "annotations")) | nindent 2 }}
spec:
  {{- include "evictwise.copy" (list 2 . "maxUnavailable") | default (include "evictwise.copy" (list 2 . "minAvailable")) }}
  {{- include "evictwise.copy" (list 2 . "unhealthyPodEvictionPolicy") }}
  selector:
    matchLabels:
      {{- include "evictwise.selector" (list $ "descheduler") | nindent 6 }}
{{- end }}
{{- end }}
{{- if or .Values.service.enabled .Values.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "evictwise.metadata" (list . "descheduler") | nindent 2 }}
spec:
  clusterIP: None
  {{- include "evictwise.copy" (list 2 .Values.service "ipFamilyPolicy" "ipFamilies") }}
  selector:
    {{- include "evictwise.selector" (list . "descheduler") | nindent 4 }}
  ports:
    - name: metrics
      port: {{ (first .Values.ports).containerPort }}
{{- end }}
{{- end }}
{{- end }}
