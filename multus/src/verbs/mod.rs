//! The CNI verbs, and the two ways to change a running pod, one to a file.

mod add;
mod check;
mod context;
mod del;
mod delegation;
mod follow;
mod gc;
mod running;
mod status;

use ferrule_cni::{AddResult, Attachment, Plugin, Request, ValidAttachment, Verb};

use self::context::serve;
pub use self::delegation::Delegation;
use crate::error::Result;

/// The plugin.
#[derive(Debug, Clone, Copy)]
pub struct Multus;

impl Multus {
    /// Plugs and unplugs networks until a running pod has those that its annotation names.
    ///
    /// `request` has multus's config, and names the pod in its arguments as a runtime does.
    pub async fn follow_annotation(&self, request: &Request) -> Result<()> {
        serve("hot-plug", request, follow::follow).await
    }
}

impl Plugin for Multus {
    const ABOUT: &str = concat!(
        "multus (Ferrule) ",
        env!("CARGO_PKG_VERSION"),
        ": attaches a pod to several networks"
    );

    async fn add(&self, request: &Request, attachment: &Attachment) -> Result<AddResult> {
        serve(Verb::Add, request, async |context| add::add(context, attachment).await).await
    }

    async fn del(&self, request: &Request, attachment: &Attachment) -> Result<()> {
        serve(Verb::Del, request, async |context| del::del(context, attachment).await).await
    }

    async fn check(&self, request: &Request, attachment: &Attachment) -> Result<()> {
        serve(Verb::Check, request, async |context| check::check(context, attachment).await).await
    }

    async fn gc(&self, request: &Request, valid: &[ValidAttachment]) -> Result<()> {
        serve(Verb::Gc, request, async |context| gc::gc(context, valid).await).await
    }

    async fn status(&self, request: &Request) -> Result<()> {
        serve(Verb::Status, request, status::status).await
    }
}
