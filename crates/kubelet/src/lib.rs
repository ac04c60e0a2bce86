//! The kubelet's gRPC interfaces and checkpoint.
