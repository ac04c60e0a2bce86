//! A CNI plugin that gives a pod an SR-IOV virtual function (VF), and always gets it back.
//!
//! ADD saves a record of the device's state before it changes anything. One function undoes a
//! record, whether a failed ADD, DEL, GC or the device's next ADD calls it. Records and locks are
//! those of the Go sriov-cni, so either plugin can release what the other attached.
//!
//! [`Sriov`] is the plugin, and also lets an operator's tool list and release attachments.
//!
//! Each module uses only those below it. To follow an ADD, start at `verbs/add.rs`.
//!
//! | Module | Its job |
//! |---|---|
//! | `admin` | What an operator's tool calls |
//! | `verbs` | ADD, DEL, CHECK, GC and STATUS |
//! | `attachment` | Making and undoing an attachment, in an order that survives a kill |
//! | `ipam` | Leasing and freeing addresses |
//! | `device` | The VF, its PF and the pod's namespace |
//! | `context` | What one call needs |
//! | `store` | Records, allocations and locks on disk |
//! | `config` | A network's config |
//! | `error` | Failures, and the CNI code of each |

mod admin;
mod attachment;
mod config;
mod context;
mod device;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod ipam;
mod store;
mod verbs;

use ferrule_cni::{AddResult, Attachment, Error, Plugin, Request, ValidAttachment};

pub use admin::Summary;
pub use config::differences::go_differences;
pub use config::validate::validate_config;
pub use context::Sriov;

use context::Context;
use verbs::{add::add, check::check, del::del, gc::gc, status::status};

impl Plugin for Sriov {
    const ABOUT: &str = concat!("Ferrule SR-IOV CNI plugin ", env!("CARGO_PKG_VERSION"));

    async fn add(&self, request: &Request, attachment: &Attachment) -> Result<AddResult, Error> {
        let cx = Context::for_call(self, request, Some(attachment))?;
        add(&cx, request, attachment).await.map_err(report(&cx, request))
    }

    async fn del(&self, request: &Request, attachment: &Attachment) -> Result<(), Error> {
        let cx = Context::for_call(self, request, Some(attachment))?;
        del(&cx, request, attachment).await.map_err(report(&cx, request))
    }

    async fn check(&self, request: &Request, attachment: &Attachment) -> Result<(), Error> {
        let cx = Context::for_call(self, request, Some(attachment))?;
        check(&cx, request, attachment).await.map_err(report(&cx, request))
    }

    async fn gc(&self, request: &Request, valid: &[ValidAttachment]) -> Result<(), Error> {
        let cx = Context::for_call(self, request, None)?;
        gc(&cx, request, valid).await.map_err(report(&cx, request))
    }

    async fn status(&self, request: &Request) -> Result<(), Error> {
        let cx = Context::for_call(self, request, None)?;
        status(&cx, request).await.map_err(report(&cx, request))
    }
}

/// A verb's failure is logged here, once. It leaves with its CNI code and the network's name.
fn report(cx: &Context, request: &Request) -> impl FnOnce(error::Error) -> Error {
    move |failure| {
        let error = Error::from(failure);
        cx.log.error(&error);
        match &request.name {
            Some(name) => error.context(format_args!("network {name}")),
            None => error,
        }
    }
}
