{{- if .Values.guard.enabled }}
{{- $guard := .Values.guard }}
{{- $host := contains ":" $guard.bindAddress | ternary (printf "[%s]" $guard.bindAddress) $guard.bindAddress }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "evictwise.metadata" (list . "guard") | nindent 2 }}
spec:
  replicas: {{ $guard.replicas }}
  strategy:
    rollingUpdate:
      {{- /* On the host's network, a small cluster may have no node where the port is free. */}}
      maxSurge: {{ ternary 0 1 $guard.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 $guard.hostNetwork }}
  selector:
    matchLabels:
      {{- include "evictwise.selector" (list . "guard") | nindent 6 }}
  template:
    metadata:
      {{- include "evictwise.podMetadata" (list . "guard" $guard) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "evictwise.guardAccount" . }}
      priorityClassName: {{ $guard.priorityClassName | default (include "evictwise.fullname" .) }}
      terminationGracePeriodSeconds: 45
      {{- if $guard.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "evictwise.pod" (list . $guard) | nindent 6 }}
      {{- if not $guard.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $otherwise }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "evictwise.selector" (list $ "guard") | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: guard
          {{- include "evictwise.container" . | nindent 10 }}
          command: [/bin/evictwise]
          args:
            - guard
            - --namespace={{ include "evictwise.namespace" . }}
            - --listen={{ $host }}:{{ $guard.port }}
            - --admin-listen={{ $host }}:{{ $guard.adminPort }}
            - --config=/etc/evictwise/config/guard.yaml
            {{- if .Values.schedulerConfig }}
            - --scheduler-config=/etc/evictwise/config/scheduler.yaml
            {{- end }}
            {{- if include "evictwise.managesWebhook" . }}
            - --webhook-configuration={{ include "evictwise.guard" . }}
            {{- if (.Values.steering).enabled }}
            - --steering-webhook-configuration={{ include "evictwise.guard" . }}
            {{- end }}
            - --certificate-lifetime={{ $guard.tls.lifetime }}
            {{- end }}
            {{- if ne $guard.tls.source "self" }}
            - --tls-cert-file=/etc/evictwise/tls/tls.crt
            - --tls-private-key-file=/etc/evictwise/tls/tls.key
            {{- end }}
            {{- if $guard.callers.clientCA }}
            - --client-ca-file=/etc/evictwise/config/client-ca.crt
            {{- end }}
            {{- range $guard.callers.clientNames }}
            - {{ print "--client-name=" . | quote }}
            {{- end }}
            {{- if $guard.probe.enabled }}
            - --probe-namespace={{ $guard.probe.namespace }}
            {{- end }}
            {{- if not $guard.surge.enabled }}
            - --no-surge
            {{- end }}
            {{- /* An upgrade with --reuse-values lacks the value. */}}
            {{- if not (and $guard.surge.enabled (dig "autoscalerAnnotations" true $guard) (not $guard.webhook.matchConditions)) }}
            - --no-autoscaler-annotations
            {{- end }}
            {{- range prepend $guard.webhook.excludeNamespaces (include "evictwise.namespace" .) | uniq }}
            - --excluded-namespace={{ . }}
            {{- end }}
            {{- range $guard.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ $guard.port }}
            - name: metrics
              containerPort: {{ $guard.adminPort }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
          {{- include "evictwise.copy" (list 10 $guard "env" "resources") }}
          volumeMounts:
            - name: config
              mountPath: /etc/evictwise/config
              readOnly: true
            {{- if ne $guard.tls.source "self" }}
            - name: tls
              mountPath: /etc/evictwise/tls
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "evictwise.guard" . }}
        {{- if ne $guard.tls.source "self" }}
        - name: tls
          secret:
            secretName: {{ include "evictwise.tlsSecret" . }}
        {{- end }}
{{- if $guard.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "evictwise.metadata" (list . "guard") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "evictwise.selector" (list . "guard") | nindent 6 }}
{{- end }}
{{- end }}
