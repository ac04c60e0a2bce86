//! STATUS: whether an ADD on this network could succeed now. It changes nothing.

use ferrule_cni::files::check_writable;
use ferrule_cni::{Request, Verb};
use ferrule_ipam::Pool;
use ferrule_link::Link;

use crate::attachment::evidence::{self, Asker};
use crate::config::{Config, Selector};
use crate::context::Context;
use crate::device::eligibility::{Eligible, INSPECT};
use crate::device::locate;
use crate::device::master::{self, Master};
use crate::error::{Error, Result, Step};
use crate::ipam::{Ipam, builtin, external};
use crate::store::record::Record;

pub(crate) async fn status(cx: &Context<'_>, request: &Request) -> Result<()> {
    let config = Config::read(request)?;
    check_ready(cx, request, &config).await.map_err(|cause| Error::Unavailable(cause.into()))
}

async fn check_ready(cx: &Context<'_>, request: &Request, config: &Config) -> Result<()> {
    check_writable(cx.store.dir)?;
    if let Some(selector) = &config.selector {
        let device = device_for(cx, selector)?;
        device.check_options(config, device.read_vf(cx, config)?.as_ref())?;
        if let Some(Link { name, max_mtu: Some(max), .. }) = device.link
            && let Some(mtu) = config.options.mtu.filter(|&mtu| mtu > max)
        {
            let message = format!("mtu {mtu} is above {max}, the most that {name} takes");
            return Err(Error::Config(message));
        }
    }
    match Ipam::read(cx, request)? {
        Ipam::None => Ok(()),
        Ipam::Builtin(pool) => check_pool(cx, &pool),
        Ipam::External(plugin) => {
            external::forward(Verb::Status, &plugin, request, None).await.map(drop)
        }
    }
}

/// The device that ADD would take.
fn device_for(cx: &Context, selector: &Selector) -> Result<Eligible> {
    match selector {
        Selector::Function(address) => {
            Eligible::function(cx, &cx.sriov.sysfs.function(*address).step(INSPECT)?)
        }
        Selector::VfOf { master, vf: Some(number) } => {
            Eligible::vf(cx, Master::read(cx, master)?.vf(*number)?)
        }
        Selector::VfOf { master, vf: None } => {
            let master = Master::read(cx, master)?;
            let free = master.candidates().flatten().find_map(|vf| Eligible::vf(cx, vf).ok());
            free.ok_or_else(|| master.exhausted())
        }
        Selector::Link(name) => match master::link(cx, name)? {
            Some(link) => Eligible::link(cx, locate::device_of(cx, &link), link),
            None => returning_link(cx, name),
        },
    }
}

/// A link that is not on the host under its name will be, if the attachment that had it is dead.
fn returning_link(cx: &Context, master: &str) -> Result<Eligible> {
    let comes_back = |record: &&Record| {
        record.master == master && evidence::is_dead(cx, record, Asker::Onlooker).unwrap_or(false)
    };
    let Some(id) = cx.store.records()?.iter().find(comes_back).map(Record::device) else {
        let message = format!("master {master:?} is in a pod, or does not exist on this node");
        return Err(Error::Config(message));
    };
    Ok(Eligible { id, pf: None, link: Some(Link::default()), siblings: Vec::new() })
}

/// A range that is full only of dead attachments has room, since ADD would release them.
fn check_pool(cx: &Context, pool: &Pool) -> Result<()> {
    check_writable(pool.store().dir())?;
    if pool.check_room(|_| false).is_ok() {
        return Ok(());
    }
    let (mut reclaimable, mut leases) = (Vec::new(), builtin::LeaseIndex::default());
    for record in cx.store.records()? {
        if builtin::leases_of(cx, &record).as_ref() == Some(pool.store())
            && evidence::is_dead(cx, &record, Asker::Onlooker)?
        {
            reclaimable.extend(leases.addresses(cx, &record)?);
        }
    }
    Ok(pool.check_room(|address| reclaimable.contains(&address))?)
}
