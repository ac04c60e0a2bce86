//! A CNI plugin that attaches a pod to several networks.
