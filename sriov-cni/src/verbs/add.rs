//! ADD: read the request, acquire a device, check that the two fit, and only then attach it.

use ferrule_cni::{AddResult, Attachment, Dns, Request};

use crate::attachment::acquire::{Acquired, acquire};
use crate::attachment::attach::{Plan, attach};
use crate::attachment::cleanup;
use crate::attachment::evidence::{self, Asker};
use crate::config::Config;
use crate::context::Context;
use crate::device::eligibility::Eligible;
use crate::device::mac;
use crate::device::pod::Pod;
use crate::error::{Error, Result, Step};
use crate::ipam::Ipam;
use crate::store::Stored;
use crate::store::record::{self, Record};
use crate::verbs::del::undo;

pub(crate) async fn add(
    cx: &Context<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<AddResult> {
    // Read the request. A fault in it shows before anything is locked.
    let mut config = Config::read(request)?;
    config.near_misses.iter().for_each(|key| cx.log.config_warning(key));
    let selector = config.selector.as_ref().ok_or_else(|| config.no_device())?;
    let ipam = Ipam::read(cx, request)?;
    let previous = request.prev_result()?;
    let Some(netns) = attachment.netns.as_deref() else {
        return Err(Error::Environment("ADD needs CNI_NETNS".into()));
    };

    // Get the device, and release what dead attachments have left.
    let _turn = cx.store.turn(attachment).await?;
    clear_earlier_attempt(cx, request, attachment).await?;
    let pod = Pod::open(netns)?;
    let Acquired { device, lock, other_records } =
        acquire(cx, selector, netns, config.release_timeout).await?;
    cleanup::sweep(cx, &other_records).await;

    // See that it fits the pod and the config.
    let pod_links = pod.netlink.links().step("list the pod's links")?;
    device.check_name(attachment.ifname.as_str(), &pod_links)?;
    let subject = format!("device {}", device.id);
    let vf = device.read_vf(cx, &config).map_err(|error| error.about(&subject))?;
    device.check_options(&config, vf.as_ref()).map_err(|error| error.about(&subject))?;
    if let (None, Some(pf), Some(vf)) = (config.options.mac, &device.pf, &vf) {
        config.options.mac = mac::implied(pf, vf, device.link.as_ref(), &config.options);
    }
    warn_of_mtu(cx, &config, &device);

    // Record it, and give it to the pod.
    let plan = Plan { request, attachment, netns, config, ipam, pod, pod_links, device, vf };
    let ours = attach(cx, &plan, &lock).await.map_err(|error| error.about(&subject))?;
    warn_of_twins(cx, &plan, &ours, &other_records);
    Ok(chain(previous, ours))
}

fn warn_of_mtu(cx: &Context, config: &Config, device: &Eligible) {
    let Some(mtu) = config.options.mtu else { return };
    if let Some(warning) = device.pf.as_ref().and_then(|pf| pf.mtu_warning(mtu)) {
        cx.log.config_warning(warning);
    } else if device.link.is_none() {
        cx.log.warning("mtu is left to the application, since a userspace driver has the device");
    }
}

/// Two pods may share an address on purpose, or while one replaces the other, so it is not refused.
fn warn_of_twins(cx: &Context, plan: &Plan, ours: &AddResult, others: &[Record]) {
    let mac = plan.config.options.mac;
    for other in others.iter().filter(|other| other.network == plan.request.name) {
        let Some((details, theirs)) = other.details().zip(other.result()) else { continue };
        if details.container_id == plan.attachment.container_id
            || details.returned
            || other.predates(&cx.boot_id)
        {
            continue;
        }
        let addresses = ours.ips.iter().map(|ip| ip.address.addr());
        let shared = addresses.filter(|&ip| theirs.ips.iter().any(|it| it.address.addr() == ip));
        let shared = shared.map(|ip| ip.to_string());
        for twin in
            shared.chain(mac.filter(|_| mac == other.options.mac).map(|mac| mac.to_string()))
        {
            let owner = other.owner();
            cx.log.config_warning(format_args!("{owner} has {twin} too; give each pod its own"));
        }
    }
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
        Stored::Whole(_) | Stored::Torn => undo(cx, request, attachment).await,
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
