//! What waits for a kubelet to restart.

mod restarts;
