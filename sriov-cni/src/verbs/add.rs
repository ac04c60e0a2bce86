//! ADD: read the request, acquire a device, check that the two fit, and only then attach it.

use ferrule_cni::{AddResult, Attachment, Dns, Request};

use crate::attachment::acquire::{Acquired, acquire};
use crate::attachment::attach::{Plan, attach};
use crate::attachment::cleanup;
use crate::attachment::evidence::{self, Asker};
use crate::config::Config;
use crate::context::Context;
use crate::device::pod::Pod;
use crate::error::{Error, Result, Step};
use crate::ipam::Ipam;
use crate::store::{Stored, record};
use crate::verbs::del::del;

pub(crate) async fn add(
    cx: &Context<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<AddResult> {
    // Read the request. A fault in it shows before anything is locked.
    let config = Config::read(request)?;
    config.near_misses.iter().for_each(|key| cx.log.warning(key));
    let selector = config.selector.as_ref().ok_or_else(|| no_device(&config))?;
    let ipam = Ipam::read(cx, request)?;
    let previous = request.prev_result()?;
    let Some(netns) = attachment.netns.as_deref() else {
        return Err(Error::Environment("ADD needs CNI_NETNS".into()));
    };

    // Get the device, and release what dead attachments have left.
    clear_earlier_attempt(cx, request, attachment).await?;
    let pod = Pod::open(netns)?;
    let Acquired { device, lock, other_records } = acquire(cx, selector, netns).await?;
    cleanup::sweep(cx, other_records).await;

    // See that it fits the pod and the config.
    let pod_links = pod.netlink.links().step("list the pod's links")?;
    device.check_name(attachment.ifname.as_str(), &pod_links)?;
    let subject = format!("device {}", device.id);
    let vf = device.check_options(cx, &config).map_err(|error| error.about(&subject))?;
    if config.options.mtu.is_some() && device.link.is_none() {
        cx.log.warning("mtu is left to the application, since a userspace driver has the device");
    }

    // Record it, and give it to the pod.
    let plan = Plan { request, attachment, netns, config, ipam, pod, pod_links, device, vf };
    let ours = attach(cx, &plan, &lock).await.map_err(|error| error.about(&subject))?;
    Ok(chain(previous, ours))
}

fn no_device(config: &Config) -> Error {
    let message = "VF pci addr is required, but the config has neither \"deviceID\" nor \"master\"; \
                   give the network's definition the annotation k8s.v1.cni.cncf.io/resourceName, \
                   and request that resource in the pod";
    config.near_misses.iter().fold(Error::Config(message.into()), Error::and)
}

/// A runtime may retry an ADD that it killed, and that must not take the leftovers for the original.
async fn clear_earlier_attempt(
    cx: &Context<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<()> {
    match cx.store.load(&record::file_name(&attachment.container_id, &attachment.ifname))? {
        Stored::Nothing => Ok(()),
        Stored::Whole(record) if !evidence::is_dead(cx, &record, Asker::RepeatedAdd)? => {
            Err(Error::Environment(format!(
                "{} is already allocated to {}; DEL must come before another ADD",
                record.device(),
                record.file
            )))
        }
        Stored::Whole(_) | Stored::Torn => del(cx, request, attachment).await,
    }
}

/// Appends our part to what earlier plugins of the chain made.
fn chain(previous: Option<AddResult>, mut ours: AddResult) -> AddResult {
    let Some(mut all) = previous else { return ours };
    ours.ips.iter_mut().for_each(|ip| ip.interface = Some(all.interfaces.len()));
    all.interfaces.append(&mut ours.interfaces);
    all.ips.append(&mut ours.ips);
    all.routes.append(&mut ours.routes);
    if ours.dns != Dns::default() {
        all.dns = ours.dns;
    }
    all
}
