//! Which links the node reaches the world by.

use std::collections::HashSet;

use ferrule_link::{Netlink, Route};
use ferrule_pci::Sysfs;

/// The names of links that carry default routes.
#[derive(Debug, Default)]
pub(super) struct DefaultRoutes {
    /// Those of any default route in the main table.
    pub all: Vec<String>,
    /// Those of the best one. An idle VF can pick up a lesser one by DHCP or from a router's
    /// advertisement, and is no uplink for that.
    pub best: Vec<String>,
}

impl DefaultRoutes {
    pub(super) fn read() -> ferrule_link::Result<Self> {
        let netlink = Netlink::open()?;
        let mut routes = netlink.default_routes()?;
        routes.retain(|route| route.table == Route::MAIN_TABLE && route.link != 0);
        let rank =
            |route: &Route| (route.destination.addr().is_ipv6(), route.priority.unwrap_or(0));
        let best_rank = routes.iter().map(rank).min();
        let mut names = Self::default();
        for route in &routes {
            let name = match netlink.link(route.link) {
                Err(error) if error.is_missing() => continue,
                link => link?.name,
            };
            names.best.extend((Some(rank(route)) == best_rank).then(|| name.clone()));
            names.all.push(name);
        }
        Ok(names)
    }
}

/// These links and all that lie under them: the ports of a bond or bridge, the parent of a VLAN.
pub(super) fn with_lowers(
    sysfs: &Sysfs,
    links: &[String],
) -> Result<HashSet<String>, ferrule_pci::Error> {
    let (mut found, mut pending) = (HashSet::new(), links.to_vec());
    while let Some(link) = pending.pop() {
        if found.insert(link.clone()) {
            pending.extend(sysfs.netdev(&link).lowers()?);
        }
    }
    Ok(found)
}
