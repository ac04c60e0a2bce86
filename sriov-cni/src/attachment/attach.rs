//! Giving a device to a pod. The record is saved before the first change, so `release` can undo
//! whatever part has happened: at once if a step fails, or at DEL if the process is killed.

use std::path::Path;
use std::time::Duration;

use ferrule_cni::{AddResult, Attachment, Interface, Mac, Request};
use ferrule_ipam::{LeaseError, Lock, Pool};
use ferrule_link::{Link, Vf, VfLinkState};

use crate::attachment::cleanup;
use crate::attachment::release::release;
use crate::config::ipam::IpamType;
use crate::config::{Config, Selector};
use crate::context::Context;
use crate::device::eligibility::{Eligible, INSPECT};
use crate::device::pod::Pod;
use crate::device::{mac, netdev};
use crate::error::{Error, Result, Step};
use crate::ipam::{Ipam, builtin, external};
use crate::store::record::{
    self, Delegate, Details, LinkFacts, Origin, Original, Pin, Record, Stage,
};

/// An announcement before carrier is lost. A VF whose PF has carrier is sure to get it, but one
/// that misses the first handshake tries again only after two seconds.
const CARRIER_DEADLINE: Duration = Duration::from_secs(3);
/// For a link that may have no cable at all.
const DOUBTFUL_CARRIER_DEADLINE: Duration = Duration::from_millis(200);

/// All that an ADD has found out before its first change.
pub(crate) struct Plan<'a> {
    pub request: &'a Request,
    pub attachment: &'a Attachment,
    pub netns: &'a Path,
    pub config: Config,
    pub ipam: Ipam,
    pub pod: Pod,
    pub pod_links: Vec<Link>,
    pub device: Eligible,
    /// What the PF holds about the VF, if there is a PF and it says.
    pub vf: Option<Vf>,
}

/// Carries out the plan, or leaves nothing of it. `lock` is the device's.
pub(crate) async fn attach(cx: &Context<'_>, plan: &Plan<'_>, lock: &Lock) -> Result<AddResult> {
    let mut record = plan.record(cx)?;
    cx.store.save(&record)?;
    match plan.apply(cx, &mut record).await {
        Ok(result) => Ok(result),
        Err(error) => {
            let undone = release(cx, &record, lock).await;
            let hint = "undoing it failed too, and DEL will try again";
            Err(error.after(undone.map_err(|further| further.about(hint))))
        }
    }
}

impl Plan<'_> {
    /// Whose the device is to be, what is to be done to it, and what it is now.
    fn record(&self, cx: &Context) -> Result<Record> {
        let Self { request, attachment, device, .. } = self;
        let (ipam, store, delegate) = match &self.ipam {
            Ipam::None => (IpamType::None, None, None),
            Ipam::Builtin(pool) => (IpamType::Builtin, Some(pool.store().dir().to_owned()), None),
            Ipam::External(plugin) => {
                let Request { config, args, path, .. } = Request::clone(request);
                let delegate = Delegate { config, args, path, stage: Stage::Planned };
                (IpamType::External(plugin.clone()), None, Some(delegate))
            }
        };
        let pod = request.args.get("K8S_POD_NAMESPACE").zip(request.args.get("K8S_POD_NAME"));
        let instance = device.id.address().map(|at| cx.sriov.sysfs.function(at)?.instance());
        let instance = instance.transpose().step(INSPECT)?;
        Ok(Record {
            file: record::file_name(&attachment.container_id, &attachment.ifname),
            modified: None,
            cni_version: request.version.to_string(),
            network: request.name.clone(),
            ipam,
            device_id: device.id.address(),
            master: match (&device.pf, &self.config.selector) {
                (Some(pf), _) => pf.link.name.clone(),
                (None, Some(Selector::Link(master))) => master.clone(),
                (None, _) => String::new(),
            },
            vf: device.pf.as_ref().map(|pf| pf.vf),
            options: self.config.options,
            original: Original::of(device.link.as_ref(), self.vf.as_ref()),
            origin: Origin::Ferrule(Box::new(Details {
                container_id: attachment.container_id.clone(),
                ifname: attachment.ifname.clone(),
                netns: self.netns.to_owned(),
                netns_inode: self.pod.id.0,
                boot_id: cx.boot_id.clone(),
                pod: pod.map(|(namespace, name)| format!("{namespace}/{name}")),
                link: self.link_facts(cx)?,
                store,
                delegate,
                result: None,
                returned: false,
                instance,
                pin: self
                    .vf
                    .as_ref()
                    .and_then(|vf| mac::pin_of(cx, device, instance, vf, self.config.options.mac)),
                is_port_matched: device
                    .pf
                    .as_ref()
                    .is_some_and(|pf| pf.is_port_matched == Some(true)),
            })),
        })
    }

    fn link_facts(&self, cx: &Context) -> Result<Option<LinkFacts>> {
        let Some(link) = &self.device.link else { return Ok(None) };
        let step = format_args!("find the parent of {}", link.name);
        let parent = match (&link.vlan, link.parent) {
            (Some(_), Some(index)) => Some(cx.host.link(index).step(step)?.name),
            _ => None,
        };
        let attributes = cx.host.attributes(link).step(format_args!("read {}", link.name))?;
        Ok(Some(LinkFacts::new(link, parent, self.device.siblings.clone(), attributes)))
    }

    /// Makes the changes. `record` follows what there is to undo.
    async fn apply(&self, cx: &Context<'_>, record: &mut Record) -> Result<AddResult> {
        let Self { request, attachment, pod, device, .. } = self;
        let (options, ifname) = (&self.config.options, attachment.ifname.as_str());

        cx.store.allocate(&device.id, self.netns)?;
        let mut result = AddResult::default();
        // A full range is the likeliest failure, and the cheapest to undo while nothing has moved.
        if let Ipam::Builtin(pool) = &self.ipam {
            result = self.lease(cx, pool).await?;
        }
        let (pf, mut is_cut_off) = (device.pf.as_ref().zip(self.vf.as_ref()), false);
        if let Some((pf, vf)) = pf {
            if let (Some(Pin::Untried), Some(link)) = (record.pin(), &device.link) {
                record.set_pin(mac::try_pin(cx, pf, link)?);
                cx.store.save(record)?;
            }
            // An entry that only mirrors the right address must be written all the same.
            let mac = if record.pin() == Some(Pin::Free) { [0; 6] } else { vf.mac };
            is_cut_off = pf.apply(cx, &Vf { mac, ..vf.clone() }, &options.settings())?;
        }
        let mut in_pod = None;
        if let Some(link) = &device.link {
            netdev::move_to_pod(cx, link, &pod.netns, &self.pod_links, ifname)?;
            in_pod = Some(pod.bring_up(ifname, options, pf, is_cut_off)?);
        }
        // DHCP asks through the interface, so another plugin is run only once that is up.
        if let Ipam::External(plugin) = &self.ipam {
            result = external::lease(cx, plugin, request, attachment, record).await?;
        }
        if let Some(link) = &mut in_pod {
            pod.configure(link, &result, self.config.skip_dad)?;
            ferrule_cni::only_waiting_remains();
            *link = pod.settle(link, &result, self.carrier_deadline(), &cx.log)?;
        }

        result.interfaces = vec![self.interface(in_pod.as_ref())?];
        result.ips.iter_mut().for_each(|ip| ip.interface = Some(0));
        result.dns = self.config.dns.clone().unwrap_or(result.dns);
        record.set_finished(&result, in_pod.as_ref());
        cx.store.save(record)?;
        // Our own leases are no more durable than the record, but a cluster-wide one outlives a power cut.
        if let Ipam::External(_) = self.ipam {
            cx.store.sync(record)?;
        }
        cx.log.info(format_args!("attached {}", device.id));
        Ok(result)
    }

    async fn lease(&self, cx: &Context<'_>, pool: &Pool) -> Result<AddResult> {
        let owner = builtin::owner(self.attachment);
        match pool.lease(&owner) {
            Err(LeaseError::Taken(_)) => {
                cleanup::make_room(cx, pool.store()).await?;
                Ok(pool.lease(&owner)?)
            }
            leased => Ok(leased?),
        }
    }

    fn carrier_deadline(&self) -> Duration {
        let state = self.config.options.link_state.or(self.vf.as_ref().map(|vf| vf.link_state));
        match (state, &self.device.pf) {
            (Some(VfLinkState::Disable), _) => Duration::ZERO,
            (Some(VfLinkState::Enable), _) => CARRIER_DEADLINE,
            (_, Some(pf)) if pf.link.carrier => CARRIER_DEADLINE,
            _ => DOUBTFUL_CARRIER_DEADLINE,
        }
    }

    /// The interface as it really is, which after a reset need not be as it was asked for.
    fn interface(&self, in_pod: Option<&Link>) -> Result<Interface> {
        let asked = &self.config.options;
        let (mac, mtu) = match in_pod {
            Some(link) => (link.mac.map(Mac), Some(link.mtu)),
            None => (
                asked.mac.or(self.vf.as_ref().map(|vf| Mac(vf.mac))),
                asked.mtu.or(self.device.pf.as_ref().map(|pf| pf.link.mtu)),
            ),
        };
        if let Some(lost) = asked.mac.filter(|&asked| mac != Some(asked)) {
            let message = format!("the driver dropped the MAC {lost} when the link came up");
            return Err(Error::NotYet(message));
        }
        Ok(Interface {
            name: self.attachment.ifname.to_string(),
            mac: mac.filter(|mac| !mac.is_zero()).map(|mac| mac.to_string()).unwrap_or_default(),
            mtu,
            sandbox: self.netns.display().to_string(),
            pci_id: self.device.id.address().map(|id| id.to_string()).unwrap_or_default(),
            ..Interface::default()
        })
    }
}
