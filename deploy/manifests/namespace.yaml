apiVersion: v1
kind: Namespace
metadata:
  name: evictwise
  labels:
    pod-security.kubernetes.io/enforce: restricted
