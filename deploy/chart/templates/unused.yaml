{{- /*
Stops on a value that would have no effect. One beside an `enabled` or `create` that is off was
switched off on purpose, and passes. This file renders nothing.
*/}}

{{- $ofCronJob := "schedule timeZone suspend startingDeadlineSeconds successfulJobsHistoryLimit failedJobsHistoryLimit ttlSecondsAfterFinished activeDeadlineSeconds cronJobAnnotations cronJobLabels jobAnnotations jobLabels" }}
{{- $ofDeployment := "deschedulingInterval replicas leaderElection.enabled deploymentAnnotations podDisruptionBudget.enabled service.enabled" }}
{{- $ofPod := "env priorityClassName resources podAnnotations podLabels nodeSelector affinity tolerations topologySpreadConstraints serviceAccount.create serviceAccount.name serviceAccount.annotations" }}
{{- $ofDescheduler := "kind deschedulerPolicyAPIVersion command ports livenessProbe dnsConfig initContainers extraServiceAccountVolumes extraServiceAccountVolumeMounts automountServiceAccountToken serviceAccount.automountServiceAccountToken" }}
{{- $noPolicy := "it is the descheduler's, which is installed only with a deschedulerPolicy" }}

{{- if not .Values.deschedulerPolicy }}
{{- include "evictwise.unused" (list . (print $noPolicy "; the guard's is under `guard`") $ofPod) }}
{{- include "evictwise.unused" (list . $noPolicy (join " " (list $ofDescheduler $ofCronJob $ofDeployment))) }}
{{- /* The trial preset sets dry-run for a policy that may come later. */}}
{{- if omit (.Values.cmdOptions | default dict) "dry-run" }}
{{- include "evictwise.unused" (list . $noPolicy "cmdOptions") }}
{{- end }}
{{- else if eq .Values.kind "CronJob" }}
{{- include "evictwise.unused" (list . "it needs kind: Deployment, and a CronJob runs on its schedule" $ofDeployment) }}
{{- else }}
{{- include "evictwise.unused" (list . "it needs kind: CronJob, and a Deployment runs every deschedulingInterval, within the policy's windows" $ofCronJob) }}
{{- end }}

{{- if and .Values.serviceMonitor.enabled (ne .Values.kind "Deployment") }}
{{- include "evictwise.unused" (list . "only a descheduler of kind: Deployment is scraped" (.Values.guard.enabled | ternary "serviceMonitor.insecureSkipVerify serviceMonitor.serverName" "serviceMonitor.enabled")) }}
{{- end }}
{{- if include "evictwise.copy" (list 0 .Values.podDisruptionBudget "maxUnavailable") }}
{{- include "evictwise.unused" (list . "maxUnavailable replaces it" "podDisruptionBudget.minAvailable") }}
{{- end }}
{{- if and .Values.leaderElection.resourceNamespace (ne (toJson .Values.leaderElection.resourceNamespace) (toJson .Values.leaderElection.resourceNamescape)) }}
{{- include "evictwise.unused" (list . "resourceNamespace replaces it" "leaderElection.resourceNamescape") }}
{{- end }}
{{- if not .Values.dashboard.folder }}
{{- include "evictwise.unused" (list . "there is no dashboard.folder" "dashboard.folderAnnotation") }}
{{- end }}
{{- if not (include "evictwise.managesWebhook" .) }}
{{- include "evictwise.unused" (list . "the guard issues neither a certificate nor a secret path" "guard.tls.lifetime") }}
{{- end }}
