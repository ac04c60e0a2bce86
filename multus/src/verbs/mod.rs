//! The CNI verbs, one to a file.

mod add;
mod check;
mod context;
mod del;
mod gc;
mod status;

use ferrule_cni::{AddResult, Attachment, Plugin, Request, ValidAttachment, Verb};

use self::context::Context;
use crate::error::Result;

/// The plugin.
#[derive(Debug, Clone, Copy)]
pub struct Multus;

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

/// The boundary: an error gets the pod's name, and is logged, here and nowhere else.
async fn serve<T>(
    verb: Verb,
    request: &Request,
    run: impl AsyncFnOnce(&Context<'_>) -> Result<T>,
) -> Result<T> {
    let subject = match (request.args.get("K8S_POD_NAMESPACE"), request.args.get("K8S_POD_NAME")) {
        (Some(namespace), Some(name)) => format!("pod {namespace}/{name}"),
        _ => "multus".to_owned(),
    };
    let context = Context::new(request, &subject)?;
    run(&context).await.map_err(|error| {
        context.log.error(format_args!("{verb} failed: {error}"));
        error.context(subject)
    })
}
