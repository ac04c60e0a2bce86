//! STATUS: whether an ADD on this network could succeed now. It changes nothing.

use ferrule_cni::{Code, Error, Request, Verb};
use ferrule_ipam::Pool;

use crate::config::{Config, Selector};
use crate::ipam::{self, Ipam};
use crate::node::{Node, Step, found};
use crate::record::Record;
use crate::{claim, reclaim, state};

pub(crate) async fn status(node: &Node<'_>, request: &Request) -> Result<(), Error> {
    let config = Config::read(request)?;
    let ready = async {
        node.state.check_writable()?;
        config.selector.iter().try_for_each(|selector| check_device(node, selector))?;
        match Ipam::read(node, request)? {
            Ipam::None => Ok(()),
            Ipam::Builtin(pool) => check_pool(node, &pool),
            Ipam::External(kind) => {
                ipam::forward(Verb::Status, &kind, request, None).await.map(drop)
            }
        }
    };
    ready.await.map_err(|error| match error.code() {
        Code::LIMITED_CONNECTIVITY => error,
        _ => Error::new(Code::NOT_AVAILABLE, error),
    })
}

fn check_device(node: &Node, selector: &Selector) -> Result<(), Error> {
    const STEP: &str = "inspect the device";
    match selector {
        Selector::Function(address) => node.sriov.sysfs.function(*address).map(drop).step(STEP),
        Selector::VfOf { master, .. } => {
            let (vfs, is_kubelets) = (claim::vfs_of(node, master)?, claim::is_kubelets(node)?);
            let is_free = vfs
                .iter()
                .any(|vf| !is_kubelets(vf) && vf.netdevs().is_ok_and(|netdevs| netdevs.len() == 1));
            if is_free { Ok(()) } else { Err(claim::no_free_vf(master, &vfs, is_kubelets)) }
        }
        Selector::Link(master) => {
            let comes_back = |record: &Record| {
                record.master == *master && reclaim::is_dead(node, record).unwrap_or(false)
            };
            if found(node.host.link_by_name(master)).step(STEP)?.is_some()
                || node.state.records()?.iter().any(comes_back)
            {
                return Ok(());
            }
            Err(Error::new(
                Code::NOT_AVAILABLE,
                format_args!("master {master:?} is in a pod, or does not exist on this node"),
            ))
        }
    }
}

/// A range that is full only of dead attachments has room, since ADD would release them.
fn check_pool(node: &Node, pool: &Pool) -> Result<(), Error> {
    state::check_writable(pool.store().dir())?;
    if pool.check_room(|_| false).is_ok() {
        return Ok(());
    }
    let mut reclaimable = Vec::new();
    for record in node.state.records()? {
        if ipam::store(node, &record).as_ref() == Some(pool.store())
            && reclaim::is_dead(node, &record)?
        {
            reclaimable.extend(ipam::addresses(node, &record)?);
        }
    }
    Ok(pool.check_room(|address| reclaimable.contains(&address))?)
}
