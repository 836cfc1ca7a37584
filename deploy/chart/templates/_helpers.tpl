{{- define "evictwise.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough for "-descheduler" within a CronJob's 52 characters. */}}
{{- define "evictwise.fullname" -}}
{{- $name := include "evictwise.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "evictwise.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "evictwise.guard" -}}
{{ include "evictwise.fullname" . }}-guard
{{- end }}

{{- define "evictwise.descheduler" -}}
{{ include "evictwise.fullname" . }}-descheduler
{{- end }}

{{- define "evictwise.guardAccount" -}}
{{ .Values.guard.serviceAccount.name | default (include "evictwise.guard" .) }}
{{- end }}

{{- define "evictwise.deschedulerAccount" -}}
{{ .Values.serviceAccount.name | default (include "evictwise.descheduler" .) }}
{{- end }}

{{/* Takes (list $ component). */}}
{{- define "evictwise.selector" -}}
{{- $root := first . -}}
app.kubernetes.io/name: {{ include "evictwise.name" $root | quote }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* Takes (list $ component moreLabels...). Nothing can override the selector's labels. */}}
{{- define "evictwise.labels" -}}
{{- $root := first . }}
{{- $labels := dict "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- range append (slice . 2) (include "evictwise.selector" . | fromYaml) | concat (list $root.Values.commonLabels) }}
{{- range $key, $value := . }}
{{- $_ := set $labels $key $value }}
{{- end }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{/* Takes (list $ moreAnnotations...). The later win. */}}
{{- define "evictwise.annotations" -}}
{{- $annotations := dict }}
{{- range prepend (rest .) (first .).Values.commonAnnotations }}
{{- range $key, $value := . }}
{{- $_ := set $annotations $key $value }}
{{- end }}
{{- end }}
{{- include "evictwise.copy" (list 0 (dict "annotations" $annotations) "annotations") }}
{{- end }}

{{/*
The metadata of a component's object. Takes (list $ component), and optionally a dict with another
name or namespace, more labels or annotations, or clusterScoped.
*/}}
{{- define "evictwise.metadata" -}}
{{- $root := first . }}
{{- $own := index (append . dict) 2 -}}
name: {{ $own.name | default (print (include "evictwise.fullname" $root) "-" (index . 1)) }}
{{- if not $own.clusterScoped }}
namespace: {{ $own.namespace | default (include "evictwise.namespace" $root) | quote }}
{{- end }}
labels:
  {{- include "evictwise.labels" (list $root (index . 1) $own.labels) | nindent 2 }}
{{- include "evictwise.annotations" (list $root $own.annotations) }}
{{- end }}

{{/* Copies fields that are set, 0 and false included. Takes (list indent values key...). */}}
{{- define "evictwise.copy" -}}
{{- range $key, $value := index . 1 }}
{{- if and (has $key (slice $ 2)) (not (has (toJson $value) (list "null" "\"\"" "{}" "[]"))) }}
{{- dict $key $value | toYaml | nindent (first $) }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container has in common. */}}
{{- define "evictwise.container" -}}
{{- $image := .Values.image }}
{{- $repository := required "image.repository is required: build the Dockerfile, push it, and name it here" $image.repository }}
{{- with (.Values.global).imageRegistry }}
{{- /* As for a container runtime, only a first part that looks like a host is a registry. */}}
{{- $repository = print (trimSuffix "/" .) "/" (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $repository "") }}
{{- end }}
{{- $tag := $image.tag | default ($image.digest | empty | ternary .Chart.AppVersion "") }}
{{- $version := print (and $tag (print ":" $tag)) (and $image.digest (print "@" $image.digest) | default "") -}}
image: {{ print $repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- include "evictwise.copy" (list 0 .Values "securityContext") }}
{{- end }}

{{/* What every pod spec has in common. Takes (list $ componentValues). */}}
{{- define "evictwise.pod" -}}
enableServiceLinks: false
securityContext:
  {{- (first .).Values.podSecurityContext | default dict | toYaml | nindent 2 }}
{{- $secrets := list }}
{{- range concat (((first .).Values.global).imagePullSecrets | default list) ((first .).Values.imagePullSecrets | default list) }}
{{- $secrets = append $secrets (kindIs "string" . | ternary (dict "name" .) .) }}
{{- end }}
{{- include "evictwise.copy" (list 0 (dict "imagePullSecrets" (uniq $secrets)) "imagePullSecrets") }}
{{- include "evictwise.copy" (list 0 (last .) "nodeSelector" "affinity" "tolerations" "topologySpreadConstraints") }}
{{- end }}

{{/*
Pod metadata with sidecar injection off: the API server is outside any mesh, and a sidecar keeps a
Job from finishing. Takes (list $ component componentValues).
*/}}
{{- define "evictwise.podMetadata" -}}
{{- $values := last . -}}
labels:
  {{- include "evictwise.labels" (list (first .) (index . 1) (dict "sidecar.istio.io/inject" "false") $values.podLabels) | nindent 2 }}
{{- include "evictwise.annotations" (list (first .) (dict "linkerd.io/inject" "disabled") $values.podAnnotations) }}
  {{- /* A running guard shrugs off a broken file. A new one does not, which fails the upgrade. */}}
  {{- if eq (index . 1) "guard" }}
  checksum/guard-config: {{ $values.config | default dict | toJson | sha256sum | quote }}
  {{- end }}
  {{- /* The one file that is read only at the start. */}}
  {{- with (first .).Values.schedulerConfig }}
  checksum/scheduler-config: {{ toJson . | sha256sum | quote }}
  {{- end }}
{{- end }}

{{/* Non-empty when the guard writes into its webhook configuration. */}}
{{- define "evictwise.managesWebhook" -}}
{{ if or .Values.guard.callers.secretPath (eq .Values.guard.tls.source "self") }}true{{ end }}
{{- end }}

{{- define "evictwise.tlsSecret" -}}
{{ eq .Values.guard.tls.source "secret" | ternary .Values.guard.tls.secretName (print (include "evictwise.guard" .) "-tls") }}
{{- end }}
