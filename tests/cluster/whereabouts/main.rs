//! `whereabouts` on the real API server. But for `pods`, its nodes are folders, and it runs natively.

mod chaos;
mod death;
mod peers;
mod pods;
mod ranges;
mod rig;
