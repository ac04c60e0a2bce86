//! Proves on the wire what an SR-IOV NIC does.
