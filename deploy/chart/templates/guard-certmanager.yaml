{{- if and .Values.guard.enabled (eq .Values.guard.tls.source "certManager") }}
{{- $name := include "evictwise.guard" . }}
{{- $namespace := include "evictwise.namespace" . }}
{{- if not .Values.guard.tls.issuerRef }}
{{- /* A long-lived authority keeps the caBundle the same when the certificate is renewed. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "evictwise.metadata" (list . "guard" (dict "name" (print $name "-root"))) | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "evictwise.metadata" (list . "guard" (dict "name" (print $name "-authority"))) | nindent 2 }}
spec:
  isCA: true
  commonName: evictwise authority
  duration: 87600h0m0s
  secretName: {{ $name }}-authority
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    name: {{ $name }}-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "evictwise.metadata" (list . "guard") | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-authority
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "evictwise.metadata" (list . "guard") | nindent 2 }}
spec:
  secretName: {{ include "evictwise.tlsSecret" . }}
  dnsNames:
    - {{ $name }}.{{ $namespace }}.svc
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    {{- .Values.guard.tls.issuerRef | default (dict "name" $name) | toYaml | nindent 4 }}
{{- end }}
