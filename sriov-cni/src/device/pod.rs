//! The pod's end: an interface that is up, with its addresses and routes.

use std::fs;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use ferrule_cni::AddResult;
use ferrule_cni::log::Log;
use ferrule_link::{Errno, Link, Monitor, Netlink, Netns, NetnsId, Route, Topic, Vf, clock};

use crate::config::options::Options;
use crate::device::announce::{announce, probes_at_once};
use crate::device::pf::Pf;
use crate::device::quirks::Quirk;
use crate::device::{mac, netdev};
use crate::error::{Error, Result, Step, is_refusal};

/// Duplicate address detection takes one second, or up to two where it cannot be optimistic.
const DAD_DEADLINE: Duration = Duration::from_secs(5);
const SCOPE_LINK: u8 = 253;

/// The pod's namespace, with a socket in it.
pub(crate) struct Pod {
    pub netns: Netns,
    pub id: NetnsId,
    pub netlink: Netlink,
}

impl Pod {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let open = || {
            let netns = Netns::open(path)?;
            let netlink = Netlink::open_in(&netns)?;
            Ok(Self { id: netns.id()?, netlink, netns })
        };
        open().map_err(Error::Netns)
    }

    /// Brings up the link that has just arrived as `ifname`. `pf` comes with what it held before ADD.
    pub(crate) fn bring_up(
        &self,
        ifname: &str,
        options: &Options,
        pf: Option<(&Pf, &Vf)>,
        is_cut_off: bool,
    ) -> Result<Link> {
        let netlink = &self.netlink;
        let link = netlink.link_by_name(ifname).step(format_args!("find {ifname} in the pod"))?;
        let driver = netdev::driver(netlink, &link);
        self.set_sysctls(&[
            ("ipv4", ifname, "arp_notify", "1"),
            ("ipv6", ifname, "ndisc_notify", "1"),
            ("ipv6", ifname, "optimistic_dad", "1"),
        ])?;
        let disagrees_with_pf = match pf.filter(|_| options.mac.is_none()).map(|(_, vf)| vf.mac) {
            Some([0, 0, 0, 0, 0, 0]) => Quirk::DeafWithoutEntry.of(&driver),
            Some(entry) => link.mac != Some(entry) && Quirk::LearnsMacAtClose.of(&driver),
            None => false,
        };
        if is_cut_off || disagrees_with_pf {
            netdev::reset(netlink, &link)?;
        }
        if let Some(mtu) = options.mtu.filter(|&mtu| mtu != link.mtu) {
            netdev::set_mtu(netlink, &link, mtu, &driver).map_err(|error| match error {
                Error::Kernel { step, cause } if is_refusal(&cause) => {
                    let hint = pf.and_then(|(pf, _)| pf.mtu_warning(mtu));
                    hint.into_iter().fold(Error::OptionRefused { step, cause }, Error::and)
                }
                _ => error,
            })?;
        }
        if let Some(mac) = options.mac {
            mac::set(netlink, &link, mac, None, pf.is_some())?;
        }
        netdev::set_up(netlink, &link, true)?;
        let running =
            Quirk::RunsAtOpen.of(&driver) && netlink.link(link.index).is_ok_and(|it| it.carrier);
        Ok(Link { running, ..link })
    }

    /// Gives the link the addresses and routes of `result`.
    pub(crate) fn configure(&self, link: &Link, result: &AddResult, skip_dad: bool) -> Result<()> {
        if has_ipv6(result) {
            let name = link.name.as_str();
            self.set_sysctls(&[
                ("ipv6", "lo", "disable_ipv6", "0"),
                ("ipv6", name, "disable_ipv6", "0"),
                ("ipv6", name, "keep_addr_on_down", "1"),
            ])?;
        }
        let add = if skip_dad { Netlink::add_address_without_dad } else { Netlink::add_address };
        for ip in &result.ips {
            add(&self.netlink, link.index, ip.address)
                .step(format_args!("add the address {}", ip.address))?;
        }
        for route in &result.routes {
            let route = kernel_route(route, result, link.index);
            match self.netlink.add_route(&route) {
                // DHCP servers give the default route twice, as a router and as a classless route.
                Err(error) if error.errno() == Some(Errno::EXIST) => {}
                added => added.map_err(|cause| {
                    let via =
                        route.gateway.map(|gateway| format!(" via {gateway}")).unwrap_or_default();
                    let step = format!("add the route to {}{via}", route.destination);
                    Error::RouteRefused { step, cause }
                })?,
            }
        }
        Ok(())
    }

    /// Waits until the addresses can be used, then tells the neighbours, who may remember another
    /// pod's MAC for them. Returns the link as it then is.
    pub(crate) fn settle(
        &self,
        link: &Link,
        result: &AddResult,
        carrier_deadline: Duration,
        log: &Log,
    ) -> Result<Link> {
        const STEP: &str = "wait for the interface";
        let read = || self.netlink.link(link.index).step(STEP);
        if result.ips.is_empty() {
            return read();
        }
        let open =
            || (Monitor::open(&[Topic::Links, Topic::Addresses]), probes_at_once(&link.name));
        let (monitor, probes_at_once) = self.netns.run(open).step(STEP)?;
        let mut monitor = monitor.step(STEP)?;

        let deadline = clock::now() + carrier_deadline;
        let (ran_at_open, mut link) = (link.running, read()?);
        while !(link.carrier && (link.running || ran_at_open)) {
            if monitor.next_before(deadline).step(STEP)?.is_none() {
                log.warning(format_args!(
                    "{} has no carrier, so its addresses were not announced",
                    link.name
                ));
                return Ok(link);
            }
            link = read()?;
        }
        // Some cards reflect multicast, and a host that hears its tentative address advertised gives it up.
        let deadline = clock::now() + DAD_DEADLINE;
        while has_ipv6(result) && self.is_tentative(&link, result)? {
            if monitor.next_before(deadline).step(STEP)?.is_none() {
                log.warning(format_args!(
                    "the addresses of {} are still tentative, so they were not announced",
                    link.name
                ));
                return Ok(link);
            }
        }

        let addresses: Vec<_> = result.ips.iter().map(|ip| ip.address).collect();
        if let Err(error) = announce(&self.netns, &self.netlink, &link, &addresses, probes_at_once)
        {
            log.warning(format_args!("cannot announce the addresses of {}: {error}", link.name));
        }
        Ok(link)
    }

    fn is_tentative(&self, link: &Link, result: &AddResult) -> Result<bool> {
        let mut addresses = self.netlink.addresses().step("read the pod's addresses")?;
        addresses.retain(|found| {
            found.link == link.index && result.ips.iter().any(|ip| ip.address == found.address)
        });
        match addresses.iter().find(|found| found.duplicate) {
            Some(found) => {
                Err(Error::NotYet(format!("another host on the link has {}", found.address.addr())))
            }
            None => Ok(addresses.iter().any(|found| found.tentative)),
        }
    }

    /// Writes sysctls, each of which a kernel may lack. What depends on one then says so itself.
    fn set_sysctls(&self, sysctls: &[(&str, &str, &str, &str)]) -> Result<()> {
        let write = || {
            for (family, link, name, value) in sysctls {
                let _ = fs::write(format!("/proc/sys/net/{family}/conf/{link}/{name}"), value);
            }
        };
        self.netns.run(write).step("set the pod's sysctls")
    }
}

fn has_ipv6(result: &AddResult) -> bool {
    result.ips.iter().any(|ip| ip.address.addr().is_ipv6())
}

/// A route of `result` as the kernel is to have it. Go writes 0 where it means unset.
pub(crate) fn kernel_route(route: &ferrule_cni::Route, result: &AddResult, link: u32) -> Route {
    let set = |value: Option<u32>| value.filter(|&value| value != 0);
    let scope = route.scope.unwrap_or(0);
    let of_family = |gateway: &IpAddr| gateway.is_ipv4() == route.dst.addr().is_ipv4();
    let default_gateway = result
        .ips
        .iter()
        .filter_map(|ip| ip.gateway)
        .find(of_family)
        .filter(|_| scope < SCOPE_LINK);
    Route {
        destination: route.dst.trunc(),
        link,
        gateway: route.gw.or(default_gateway).filter(|gateway| !gateway.is_unspecified()),
        table: set(route.table).unwrap_or(Route::MAIN_TABLE),
        priority: set(route.priority),
        scope,
        mtu: set(route.mtu),
        advmss: set(route.advmss),
    }
}
