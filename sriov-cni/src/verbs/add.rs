//! ADD: check everything, record, then change. A failure releases the record like any other.

use std::path::Path;
use std::time::Duration;

use ferrule_cni::{AddResult, Attachment, Code, Dns, Error, Interface, Mac, Request};
use ferrule_ipam::{HOST_LOCAL, LeaseError, Pool};
use ferrule_link::{Link, Vf, VfLinkState};

use crate::attachment::acquire::{Claim, claim};
use crate::attachment::cleanup;
use crate::attachment::release::release;
use crate::config::{Config, Options, Selector};
use crate::context::{Node, Step, invalid};
use crate::device::eligibility::check_options;
use crate::device::netdev;
use crate::device::pod::Pod;
use crate::ipam::{self, Ipam, PLUGIN_DEADLINE};
use crate::store::Stored;
use crate::store::record::{self, Additions, Delegate, Device, IpamType, LinkFacts, Record, Stage};
use crate::verbs::del;

/// An announcement before carrier is lost. A VF whose PF has carrier is sure to get it, but one
/// that misses the first handshake tries again only after two seconds.
const CARRIER_DEADLINE: Duration = Duration::from_secs(3);
/// For a link that may have no cable at all.
const DOUBTFUL_CARRIER_DEADLINE: Duration = Duration::from_millis(200);

/// One ADD, with all that it has found out before its first change.
struct Plan<'a> {
    node: &'a Node<'a>,
    request: &'a Request,
    attachment: &'a Attachment,
    netns: &'a Path,
    config: Config,
    ipam: Ipam,
    pod: Pod,
    pod_links: Vec<Link>,
    claim: Claim,
    /// What the PF holds now, if there is one and it says.
    vf: Option<Vf>,
}

pub(crate) async fn add(
    node: &Node<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<AddResult, Error> {
    let config = Config::read(request)?;
    config.near_misses.iter().for_each(|key| node.log.warning(key));
    let selector = config.selector.as_ref().ok_or_else(|| {
        let error = invalid(
            "VF pci addr is required, but the config has neither \"deviceID\" nor \"master\"; give the network's definition the \
             annotation k8s.v1.cni.cncf.io/resourceName, and request that resource in the pod",
        );
        config.near_misses.iter().fold(error, Error::and)
    })?;
    let (ipam, previous) = (Ipam::read(node, request)?, request.prev_result()?);
    let netns = attachment
        .netns
        .as_deref()
        .ok_or_else(|| Error::new(Code::INVALID_ENVIRONMENT, "ADD needs CNI_NETNS"))?;

    clear_earlier_attempt(node, request, attachment).await?;
    let pod = Pod::open(netns)?;
    let mut claim = claim(node, selector, netns).await?;
    cleanup::sweep(node, std::mem::take(&mut claim.bystanders)).await;
    let device = claim.device.clone();
    let on_device = |error: Error| error.context(format_args!("device {device}"));
    let pod_links = pod.netlink.links().step("list the pod's links")?;
    if claim.link.is_some() {
        netdev::check_name_is_free(&pod_links, attachment.ifname.as_str())?;
    }
    let vf =
        claim.port.as_ref().map(|port| port.read(node)).transpose().map_err(on_device)?.flatten();
    let plan = Plan { node, request, attachment, netns, config, ipam, pod, pod_links, claim, vf };
    Ok(chain(previous, plan.carry_out().await.map_err(on_device)?))
}

/// A runtime may retry an ADD that it killed, and that must not take the leftovers for the original.
async fn clear_earlier_attempt(
    node: &Node<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<(), Error> {
    match node.state.load(&record::file_name(&attachment.container_id, &attachment.ifname))? {
        Stored::Nothing => Ok(()),
        Stored::Whole(record) if !record.is_unfinished() && !cleanup::is_dead(node, &record)? => {
            let message = format_args!(
                "{} is already allocated to {}; DEL must come before another ADD",
                record.device(),
                record.file
            );
            Err(Error::new(Code::INVALID_ENVIRONMENT, message))
        }
        Stored::Whole(_) | Stored::Torn => del::del(node, request, attachment).await,
    }
}

impl Plan<'_> {
    async fn carry_out(&self) -> Result<AddResult, Error> {
        let Claim { port, link, .. } = &self.claim;
        check_options(&self.config, port.as_ref(), self.vf.as_ref(), link.as_ref())?;
        if self.config.options.mtu.is_some() && link.is_none() {
            self.node
                .log
                .warning("mtu is left to the application, since a userspace driver has the device");
        }
        let mut record = self.record()?;
        self.node.state.save(&record)?;
        let error = match self.attach(&mut record).await {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        match release(self.node, &record, self.attachment, &self.claim.lock, PLUGIN_DEADLINE).await
        {
            Ok(()) => Err(error),
            Err(further) => {
                Err(error.and(further.context("undoing it failed too, and DEL will try again")))
            }
        }
    }

    fn record(&self) -> Result<Record, Error> {
        let Self { node, request, attachment, claim, .. } = self;
        let facts = |link: &Link| {
            let parent =
                link.parent.filter(|_| link.vlan.is_some()).map(|index| node.host.link(index));
            let parent =
                parent.transpose().step(format_args!("find the parent of {}", link.name))?;
            Ok::<_, Error>(LinkFacts::new(
                link,
                parent.map(|parent| parent.name),
                claim.siblings.clone(),
            ))
        };
        let (kind, store) = match &self.ipam {
            Ipam::None => ("", None),
            // Also for node-ranges: Go's DEL then runs host-local, which frees the same files.
            Ipam::Builtin(pool) => (HOST_LOCAL, Some(pool.store().dir().to_owned())),
            Ipam::External(kind) => (kind.as_str(), None),
        };
        let pod = request.args.get("K8S_POD_NAMESPACE").zip(request.args.get("K8S_POD_NAME"));
        let delegate = || Delegate {
            config: request.config.clone(),
            args: request.args.clone(),
            path: request.path.clone(),
            stage: Stage::Planned,
        };
        let mut record = Record {
            file: record::file_name(&attachment.container_id, &attachment.ifname),
            cni_version: request.version.to_string(),
            name: request.name.clone(),
            ipam: IpamType { kind: kind.to_owned() },
            device_id: match claim.device {
                Device::Function(address) => Some(address),
                Device::Link(_) => None,
            },
            master: match (&claim.port, &self.config.selector) {
                (Some(port), _) => port.link.name.clone(),
                (None, Some(Selector::Link(master))) => master.clone(),
                (None, _) => String::new(),
            },
            vf: claim.port.as_ref().map(|port| port.vf),
            ferrule: Some(Additions {
                container_id: attachment.container_id.clone(),
                ifname: attachment.ifname.clone(),
                netns: self.netns.to_owned(),
                netns_inode: self.pod.id.0,
                boot_id: node.boot_id.clone(),
                pod: pod.map(|(namespace, name)| format!("{namespace}/{name}")),
                link: claim.link.as_ref().map(facts).transpose()?,
                store,
                delegate: matches!(self.ipam, Ipam::External(_)).then(delegate),
                result: None,
                returned: false,
            }),
            ..Record::default()
        };
        record.set_options(&self.config.options);
        claim.link.iter().for_each(|link| record.original.note_link(link));
        self.vf.iter().for_each(|vf| record.original.note_vf(vf));
        Ok(record)
    }

    /// Makes the changes. `record` follows what there is to undo.
    async fn attach(&self, record: &mut Record) -> Result<AddResult, Error> {
        let Self { node, attachment, claim, pod, .. } = self;
        let options = &self.config.options;
        node.state.allocate(&claim.device, self.netns)?;
        // A full range is the likeliest failure, and the cheapest to undo while nothing has moved.
        let mut result = match &self.ipam {
            Ipam::Builtin(pool) => self.lease(pool).await?,
            Ipam::None | Ipam::External(_) => AddResult::default(),
        };
        if let Some((port, vf)) = claim.port.as_ref().zip(self.vf.as_ref()) {
            port.apply(node, vf, &options.settings())?;
        }
        let lend = |link| {
            netdev::lend(node, link, &pod.netns, &self.pod_links, attachment.ifname.as_str())?;
            pod.bring_up(attachment.ifname.as_str(), options, self.vf.as_ref())
        };
        let mut link = claim.link.as_ref().map(lend).transpose()?;
        if let Ipam::External(kind) = &self.ipam {
            self.note(record, Stage::Asked)?;
            let leased = ipam::lease_externally(kind, self.request, attachment).await;
            result = leased.map_err(|error| match error.code() {
                Code::TRY_AGAIN => error,
                _ => self.note(record, Stage::Refused).err().into_iter().fold(error, Error::and),
            })?;
            self.note(record, Stage::Leased)?;
        }
        if let Some(link) = &mut link {
            pod.configure(link, &result)?;
            *link = pod.settle(link, &result, self.carrier_deadline(), &node.log)?;
        }

        result.interfaces = vec![self.interface(link.as_ref())?];
        result.ips.iter_mut().for_each(|ip| ip.interface = Some(0));
        result.dns = self.config.dns.clone().unwrap_or(result.dns);
        if let Some(ours) = &mut record.ferrule {
            ours.result = Some(result.clone());
            ours.link
                .iter_mut()
                .for_each(|was| was.index_in_pod = link.as_ref().map(|link| link.index));
        }
        node.state.save(record)?;
        // Our own leases are no more durable than the record, but a cluster-wide one outlives a power cut.
        if matches!(self.ipam, Ipam::External(_)) {
            node.state.sync(record)?;
        }
        node.log.info(format_args!("attached {}", claim.device));
        Ok(result)
    }

    async fn lease(&self, pool: &Pool) -> Result<AddResult, Error> {
        let owner = record::owner(self.attachment);
        match pool.lease(&owner) {
            Err(LeaseError::Taken(_)) => {
                cleanup::make_room(self.node, pool.store()).await?;
                Ok(pool.lease(&owner)?)
            }
            leased => Ok(leased?),
        }
    }

    fn note(&self, record: &mut Record, stage: Stage) -> Result<(), Error> {
        if let Some(delegate) = record.ferrule.as_mut().and_then(|ours| ours.delegate.as_mut()) {
            delegate.stage = stage;
        }
        self.node.state.save(record)
    }

    fn carrier_deadline(&self) -> Duration {
        let state = self.config.options.link_state.or(self.vf.as_ref().map(|vf| vf.link_state));
        match (state, &self.claim.port) {
            (Some(VfLinkState::Disable), _) => Duration::ZERO,
            (Some(VfLinkState::Enable), _) => CARRIER_DEADLINE,
            (_, Some(port)) if port.link.carrier => CARRIER_DEADLINE,
            _ => DOUBTFUL_CARRIER_DEADLINE,
        }
    }

    /// The interface as it really is, which after a reset need not be as it was asked for.
    fn interface(&self, link: Option<&Link>) -> Result<Interface, Error> {
        let Options { mac: wanted, mtu, .. } = self.config.options;
        let (mac, mtu) = match link {
            Some(link) => (link.mac.map(Mac), Some(link.mtu)),
            None => (
                wanted.or(self.vf.as_ref().map(|vf| Mac(vf.mac))),
                mtu.or(self.claim.port.as_ref().map(|port| port.link.mtu)),
            ),
        };
        if let Some(wanted) = wanted.filter(|&wanted| mac != Some(wanted)) {
            return Err(Error::new(
                Code::TRY_AGAIN,
                format_args!("the driver dropped the MAC {wanted} when the link came up"),
            ));
        }
        Ok(Interface {
            name: self.attachment.ifname.to_string(),
            mac: mac.filter(|mac| !mac.is_zero()).map(|mac| mac.to_string()).unwrap_or_default(),
            mtu,
            sandbox: self.netns.display().to_string(),
            pci_id: matches!(self.claim.device, Device::Function(_))
                .then(|| self.claim.device.to_string())
                .unwrap_or_default(),
            ..Interface::default()
        })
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
