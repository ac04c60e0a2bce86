//! multus against a real API server: called directly with a scripted delegate, and under a kubelet
//! with real plugins.

mod agent;
mod api;
mod attach;
mod cluster;
mod collect;
mod daemon;
mod hot_plug;
mod peers;
mod refusals;
mod rig;
mod slow;
mod teardown;
