//! `default-route`: one default route for each family that the pod asks about, where it asks.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ferrule_cni::{AddResult, Route};
use ferrule_link::{Errno, Netlink};
use ipnet::IpNet;

use crate::error::{Result, invalid};
use crate::plan::Step;

const FAMILIES: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::UNSPECIFIED), IpAddr::V6(Ipv6Addr::UNSPECIFIED)];
const MAIN_TABLE: u32 = ferrule_link::Route::MAIN_TABLE;

/// Changes the pod's routes, and the results to match. Returns whether there was anything to do.
pub(crate) fn apply(pod: &Netlink, steps: &[Step], results: &mut [AddResult]) -> Result<bool> {
    let mut changed = false;
    for family in FAMILIES {
        let Some((owner, gateway)) = choose(family, steps, results) else { continue };
        let delegate = &steps[owner].delegate;
        let anywhere = IpNet::new_assert(family, 0);
        replace(pod, anywhere, delegate.ifname.as_str(), gateway)
            .map_err(|error| invalid(format_args!("{delegate}: default-route: {error}")))?;
        for (index, result) in results.iter_mut().enumerate() {
            if index != owner || gateway.is_some() {
                result.routes.retain(|route| !(is_default(route) && route.dst == anywhere));
            }
        }
        results[owner].routes.extend(gateway.map(|gateway| Route::new(anywhere, Some(gateway))));
        changed = true;
    }
    Ok(changed)
}

/// The network that gets the family's default route, and the gateway if one is known.
/// An empty list asks for both families, through whatever the network itself provides.
fn choose(
    family: IpAddr,
    steps: &[Step],
    results: &[AddResult],
) -> Option<(usize, Option<IpAddr>)> {
    let requests = || {
        steps
            .iter()
            .enumerate()
            .filter_map(|(index, step)| Some((index, step.selection.default_route.as_ref()?)))
    };
    let of_family = |gateways: &[IpAddr]| {
        gateways.iter().copied().find(|&gateway| same_family(gateway, family))
    };
    for (index, named) in requests() {
        if let Some(gateway) = of_family(named) {
            return Some((index, Some(gateway)));
        }
    }
    let (index, _) = requests().find(|(_, named)| named.is_empty())?;
    Some((index, of_family(&gateways(&results[index]))))
}

fn replace(
    pod: &Netlink,
    anywhere: IpNet,
    ifname: &str,
    gateway: Option<IpAddr>,
) -> ferrule_link::Result<()> {
    let link = pod.link_by_name(ifname)?.index;
    let in_the_way = |route: &ferrule_link::Route| {
        route.destination == anywhere
            && route.table == MAIN_TABLE
            && (gateway.is_some() || route.link != link)
    };
    for route in pod.default_routes()?.into_iter().filter(in_the_way) {
        match pod.delete_route(&route) {
            // It went with another hop of the same multipath route.
            Err(error) if error.errno() == Some(Errno::SRCH) => {}
            deleted => deleted?,
        }
    }
    gateway.map_or(Ok(()), |gateway| {
        pod.add_route(&ferrule_link::Route::new(anywhere, link, Some(gateway)))
    })
}

/// The next hops of a result's default routes. A route without one uses its family's gateway.
pub(crate) fn gateways(result: &AddResult) -> Vec<IpAddr> {
    let next_hop = |route: &Route| {
        let mut known = result.ips.iter().filter_map(|ip| ip.gateway);
        route.gw.or_else(|| known.find(|&gateway| same_family(gateway, route.dst.addr())))
    };
    let mut all: Vec<_> =
        result.routes.iter().filter(|route| is_default(route)).filter_map(next_hop).collect();
    all.dedup();
    all
}

fn is_default(route: &Route) -> bool {
    route.dst.prefix_len() == 0 && matches!(route.table, None | Some(0 | MAIN_TABLE))
}

fn same_family(one: IpAddr, other: IpAddr) -> bool {
    one.is_ipv4() == other.is_ipv4()
}
