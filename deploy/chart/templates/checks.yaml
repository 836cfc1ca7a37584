{{- /* Combinations of values that the schema cannot explain. This file renders nothing. */}}
{{- $guard := .Values.guard }}
{{- if not (or $guard.enabled .Values.deschedulerPolicy) }}
{{- fail "nothing to install: set guard.enabled, or give a deschedulerPolicy" }}
{{- end }}
{{- if eq (toJson .Values.enabled) "false" }}
{{- fail "enabled: false works only as the condition of a parent chart's dependency" }}
{{- end }}
{{- if and (.Values.steering).enabled (not $guard.enabled) }}
{{- fail "steering.enabled needs guard.enabled: it is the guard that steers" }}
{{- end }}

{{- if $guard.enabled }}
{{- if not (or $guard.callers.secretPath $guard.callers.clientCA) }}
{{- fail "guard.callers.secretPath is off and guard.callers.clientCA is empty, so anyone could send the guard a forged review" }}
{{- end }}
{{- if and (not $guard.callers.secretPath) (eq $guard.tls.source "self") }}
{{- fail "guard.callers.secretPath cannot be off while guard.tls.source is self: the path comes with the certificate" }}
{{- end }}
{{- if and $guard.callers.clientNames (not $guard.callers.clientCA) }}
{{- fail "guard.callers.clientNames needs guard.callers.clientCA" }}
{{- end }}
{{- if and (eq $guard.tls.source "secret") (not (and $guard.tls.secretName $guard.tls.caBundle)) }}
{{- fail "guard.tls.source secret needs guard.tls.secretName and guard.tls.caBundle" }}
{{- end }}
{{- if and (ne $guard.tls.source "secret") (or $guard.tls.secretName $guard.tls.caBundle) }}
{{- fail "guard.tls.secretName and guard.tls.caBundle need guard.tls.source secret" }}
{{- end }}
{{- if and $guard.tls.issuerRef (ne $guard.tls.source "certManager") }}
{{- fail "guard.tls.issuerRef needs guard.tls.source certManager" }}
{{- end }}
{{- if and $guard.hostNetwork (eq (int $guard.port) 10250) }}
{{- fail "guard.hostNetwork needs another guard.port than 10250, where the kubelet listens" }}
{{- end }}
{{- if and $guard.probe.enabled (has $guard.probe.namespace (append $guard.webhook.excludeNamespaces (include "evictwise.namespace" .))) }}
{{- fail (printf "guard.probe.namespace is %s, which the webhook leaves out: install into a namespace of its own, or probe another one" $guard.probe.namespace) }}
{{- end }}
{{- if not (or $guard.serviceAccount.create $guard.serviceAccount.name) }}
{{- fail "guard.serviceAccount.name is required when guard.serviceAccount.create is off" }}
{{- end }}
{{- end }}

{{- if .Values.deschedulerPolicy }}
{{- if and (eq .Values.kind "Deployment") (gt (int .Values.replicas) 1) (not .Values.leaderElection.enabled) }}
{{- fail "replicas above 1 needs leaderElection.enabled, or every replica would evict" }}
{{- end }}
{{- if not (or .Values.serviceAccount.create .Values.serviceAccount.name) }}
{{- fail "serviceAccount.name is required when serviceAccount.create is off" }}
{{- end }}
{{- end }}
