//! From the config and the pod to a list of delegates, refusing all that is sure to fail.
//! Nothing here changes the node.

mod change;
mod claims;
mod definitions;
mod devices;
mod dialect2018;
mod disk;
mod inputs;
pub(crate) mod plug;
mod sources;
mod step;
mod wanted;

use std::net::IpAddr;

use ferrule_cni::Attachment;

pub(crate) use self::change::{Change, is_removable};
pub(crate) use self::inputs::Inputs;
pub(crate) use self::step::Step;
pub(crate) use self::wanted::{Wanted, ifnames};
use crate::error::{Result, invalid};
use crate::events::Events;

/// The sandbox's delegates in the order of ADD. The first is the cluster network, and is always there.
pub(crate) async fn plan(
    inputs: Inputs<'_>,
    attachment: &Attachment,
    events: &mut Events,
) -> Result<Vec<Step>> {
    let all = sources::for_pod(inputs, events).await?;
    check_gateways(&all)?;
    let ifnames = ifnames(&all, &attachment.ifname)?;
    step::make_all(inputs, &attachment.container_id, &[], all, ifnames, events).await
}

/// The networks that every pod gets, the cluster network first. Never empty.
pub(crate) async fn common_networks(inputs: Inputs<'_>) -> Result<Vec<Wanted>> {
    let all = sources::configured(inputs).await?;
    all.iter().try_for_each(|wanted| wanted.check_runnable(inputs.path))?;
    Ok(all)
}

/// Refuses requests for the default route that contradict each other.
fn check_gateways(all: &[Wanted]) -> Result<()> {
    let gateways = all.iter().filter_map(|wanted| wanted.selection.default_route.as_ref());
    let (v4, v6): (Vec<&IpAddr>, Vec<_>) =
        gateways.flatten().partition(|gateway| gateway.is_ipv4());
    if v4.len() > 1 || v6.len() > 1 {
        return Err(invalid("default-route: name at most one IPv4 and one IPv6 gateway in a pod"));
    }
    Ok(())
}
