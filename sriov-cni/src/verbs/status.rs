//! STATUS: whether an ADD on this network could succeed now. It changes nothing.

use ferrule_cni::{Code, Error, Request, Verb};
use ferrule_ipam::Pool;
use ferrule_link::Link;
use ferrule_pci::Function;

use crate::attachment::acquire;
use crate::attachment::cleanup;
use crate::config::{Config, Selector};
use crate::context::{Node, Step, found, invalid};
use crate::device::eligibility::{SURVEY, Survey, check_options, check_unused};
use crate::ipam::{self, Ipam};
use crate::store;
use crate::store::record::Record;

pub(crate) async fn status(node: &Node<'_>, request: &Request) -> Result<(), Error> {
    let config = Config::read(request)?;
    let ready = async {
        node.state.check_writable()?;
        config.selector.iter().try_for_each(|selector| check_device(node, &config, selector))?;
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

fn check_device(node: &Node, config: &Config, selector: &Selector) -> Result<(), Error> {
    let survey = match selector {
        Selector::Function(address) => {
            Survey::of_function(node, &node.sriov.sysfs.function(*address).step(SURVEY)?)?
        }
        Selector::VfOf { master, vf } => survey_vf_of(node, master, *vf)?,
        Selector::Link(master) => match found(node.host.link_by_name(master)).step(SURVEY)? {
            Some(link) => Survey::of_link(node, &acquire::device_of(node, &link), link)?,
            None => survey_lent(node, master)?,
        },
    };
    let Survey { port, link, .. } = survey;
    let vf = port.as_ref().map(|port| port.read(node)).transpose()?.flatten();
    check_options(config, port.as_ref(), vf.as_ref(), link.as_ref())?;
    match (config.options.mtu, link) {
        (Some(mtu), Some(Link { name, max_mtu: Some(max), .. })) if mtu > max => {
            Err(invalid(format_args!("mtu {mtu} is above {max}, the most that {name} takes")))
        }
        _ => Ok(()),
    }
}

/// The VF that ADD would take.
fn survey_vf_of(node: &Node, master: &str, number: Option<u32>) -> Result<Survey, Error> {
    let (vfs, is_kubelets) = (acquire::vfs_of(node, master)?, acquire::is_kubelets(node)?);
    let unused = |vf: &Function| {
        let survey = Survey::of_function(node, vf)?;
        survey.link.iter().try_for_each(|link| check_unused(node, link, None)).map(|()| survey)
    };
    if let Some(number) = number {
        return unused(acquire::numbered(master, &vfs, number, is_kubelets)?);
    }
    let free = vfs
        .iter()
        .filter(|vf| !is_kubelets(vf) && vf.netdevs().is_ok_and(|netdevs| netdevs.len() == 1))
        .find_map(|vf| unused(vf).ok());
    free.ok_or_else(|| acquire::no_free_vf(master, &vfs, is_kubelets))
}

/// A link that is not on the host under its name will be, if the attachment that had it is dead.
fn survey_lent(node: &Node, master: &str) -> Result<Survey, Error> {
    let comes_back = |record: &Record| {
        record.master == master && cleanup::is_dead(node, record).unwrap_or(false)
    };
    if !node.state.records()?.iter().any(comes_back) {
        return Err(invalid(format_args!(
            "master {master:?} is in a pod, or does not exist on this node"
        )));
    }
    Ok(Survey { port: None, link: Some(Link::default()), siblings: Vec::new() })
}

/// A range that is full only of dead attachments has room, since ADD would release them.
fn check_pool(node: &Node, pool: &Pool) -> Result<(), Error> {
    store::check_writable(pool.store().dir())?;
    if pool.check_room(|_| false).is_ok() {
        return Ok(());
    }
    let mut reclaimable = Vec::new();
    for record in node.state.records()? {
        if ipam::store(node, &record).as_ref() == Some(pool.store())
            && cleanup::is_dead(node, &record)?
        {
            reclaimable.extend(ipam::addresses(node, &record)?);
        }
    }
    Ok(pool.check_room(|address| reclaimable.contains(&address))?)
}
