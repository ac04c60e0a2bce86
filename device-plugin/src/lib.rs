//! A kubelet device plugin for SR-IOV virtual functions.
