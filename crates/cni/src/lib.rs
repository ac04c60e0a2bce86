//! The CNI specification, versions 0.1.0 to 1.1.0: types, a plugin skeleton and a plugin runner.
//!
//! A plugin implements [`Plugin`] and hands it to [`main`]. To call other plugins, use
//! [`Call::run`] for one and [`Network`] for a config or config list.

mod args;
mod attachment;
pub mod calls;
mod error;
mod exec;
pub mod files;
mod lifeline;
pub mod liveness;
pub mod log;
mod mac;
mod names;
mod network;
mod output;
mod overlap;
mod plugin;
mod result;
mod rotation;
mod text;
mod turn;
mod verb;
mod version;

pub use args::Args;
pub use attachment::{Attachment, ValidAttachment};
pub use error::{Code, Error};
pub use exec::{Call, answers_check, find_plugin, is_this_program};
pub use mac::Mac;
pub use names::{ContainerId, IfName, Invalid, NetworkName};
pub use network::Network;
pub use overlap::only_waiting_remains;
pub use plugin::{Plugin, Request, dispatch, main};
pub use result::{AddResult, Dns, Interface, IpConfig, Route};
pub use text::printable;
pub use turn::Turn;
pub use verb::Verb;
pub use version::Version;
