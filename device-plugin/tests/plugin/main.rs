//! The real `sriovdp` on modelled sysfs trees, with these tests in the kubelet's place.

mod hardware;
mod lifecycle;
mod metrics;
mod policies;
mod released;
mod rig;
mod scale;
