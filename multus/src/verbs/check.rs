//! CHECK: ask each delegate whether its attachment is still as ADD left it.
//!
//! CRI-O ends a pod that fails CHECK, and many healthy ones fail their secondary networks': a later
//! plugin has moved a route, or IPAM has no CHECK. So as under Go's multus, only the config's own
//! networks can fail it, unless `strictCheck` is set.

use ferrule_cni::{Attachment, Code, Error, Verb};
use ferrule_link::{Netlink, Netns};

use super::context::Context;
use crate::config::Config;
use crate::delegate::Delegate;
use crate::error::Result;
use crate::state::LOCK_TIMEOUT;

pub(super) async fn check(context: &Context<'_>, attachment: &Attachment) -> Result<()> {
    let Context { config, store, log, .. } = context;
    let _turn = store.turn(&attachment.container_id, LOCK_TIMEOUT).await?;
    let record = match store.load(&attachment.container_id, &attachment.ifname)? {
        Some(record) if !record.damaged => record,
        // An uninstall has handed the pod to its primary CNI, and CRI-O still calls us for it.
        _ if !config.strict_check && has_interface(attachment) => {
            log.warning("the sandbox has no usable record, so only its interface was looked for");
            return Ok(());
        }
        Some(_) => return Err(Error::new(Code::IO, "the sandbox's record is damaged")),
        None => {
            return Err(Error::new(
                Code::UNKNOWN_CONTAINER,
                "multus has not attached this sandbox",
            ));
        }
    };
    let runner = context.runner(attachment);
    let mut errors = Vec::new();
    for delegate in record.delegates.iter().filter(|delegate| delegate.network.takes(Verb::Check)) {
        match runner.check(&record, delegate).await.map_err(|error| error.context(delegate)) {
            Ok(()) => {}
            Err(error) if config.strict_check || is_own(config, delegate, attachment) => {
                errors.push(error)
            }
            Err(error) => log.warning(error),
        }
    }
    Error::all(errors)
}

/// Whether it is the config's `clusterNetwork` or one of its `delegates`.
fn is_own(config: &Config, delegate: &Delegate, attachment: &Attachment) -> bool {
    match (&config.cluster_network, delegate.name.split_once('/')) {
        (Some(_), _) if delegate.ifname != attachment.ifname => false,
        (cluster, Some((namespace, name))) => {
            cluster.as_deref() == Some(name) && namespace == config.multus_namespace()
        }
        // Only a definition has a namespace, and a pod's annotation names nothing else.
        (_, None) => true,
    }
}

fn has_interface(Attachment { netns, ifname, .. }: &Attachment) -> bool {
    let find = |path| Netlink::open_in(&Netns::open(path)?)?.link_by_name(ifname.as_str());
    netns.as_deref().is_some_and(|path| find(path).is_ok())
}
