//! A virtual lab: emulated SR-IOV cards under a real Kubernetes.
