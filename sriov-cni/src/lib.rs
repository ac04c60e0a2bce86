//! A CNI plugin that gives a pod an SR-IOV virtual function.
