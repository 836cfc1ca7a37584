//! Where kube-scheduler will put a pod.
