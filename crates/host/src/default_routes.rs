//! Which netdevs the node reaches the world by.

use std::collections::HashSet;

use ferrule_link::{Netlink, Route};
use ferrule_pci::Sysfs;

/// The names of the links that the main table's default routes leave by.
#[derive(Debug, Default)]
pub struct DefaultRoutes {
    /// Those of any such route.
    pub all: Vec<String>,
    /// Those of the best one: IPv4 before IPv6, then by metric.
    pub best: Vec<String>,
}

/// The same links and all that lie under them: the ports of a bond or bridge, the parent of a VLAN.
#[derive(Debug)]
pub struct Uplinks {
    /// Those of any default route.
    pub all: HashSet<String>,
    /// Those of the best one.
    pub best: HashSet<String>,
}

impl DefaultRoutes {
    /// Reads them without decoding the other routes, of which a BGP node has very many.
    pub fn read(host: &Netlink) -> ferrule_link::Result<Self> {
        let mut routes = host.default_routes()?;
        routes.retain(|route| route.table == Route::MAIN_TABLE && route.link != 0);
        let rank =
            |route: &Route| (route.destination.addr().is_ipv6(), route.priority.unwrap_or(0));
        let best_rank = routes.iter().map(rank).min();
        let mut names = Self::default();
        for route in &routes {
            let name = match host.link(route.link) {
                Err(error) if error.is_missing() => continue,
                link => link?.name,
            };
            if Some(rank(route)) == best_rank {
                names.best.push(name.clone());
            }
            names.all.push(name);
        }
        Ok(names)
    }

    /// Follows each link down to the hardware.
    pub fn uplinks(&self, sysfs: &Sysfs) -> Result<Uplinks, ferrule_pci::Error> {
        Ok(Uplinks { all: with_lowers(sysfs, &self.all)?, best: with_lowers(sysfs, &self.best)? })
    }
}

fn with_lowers(sysfs: &Sysfs, links: &[String]) -> Result<HashSet<String>, ferrule_pci::Error> {
    let (mut found, mut pending) = (HashSet::new(), links.to_vec());
    while let Some(link) = pending.pop() {
        if found.insert(link.clone()) {
            pending.extend(sysfs.netdev(&link).lowers()?);
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use ferrule_link::{LinkChange, Netns};

    use super::*;

    #[test]
    fn the_best_default_route_is_the_main_tables_with_the_lowest_metric() {
        let host = Netlink::open_in(&Netns::anonymous().expect("this test needs root")).unwrap();
        let main = Route::MAIN_TABLE;
        for (name, table, priority) in [("backup", main, 20), ("best", main, 10), ("aside", 7, 0)] {
            host.add_veth(name, &format!("{name}-peer")).unwrap();
            let link = host.link_by_name(name).unwrap().index;
            host.set_link(link, LinkChange::new().up(true)).unwrap();
            let route = Route::new("0.0.0.0/0".parse().unwrap(), link, None);
            host.add_route(&Route { table, priority: Some(priority), ..route }).unwrap();
        }
        let routes = DefaultRoutes::read(&host).unwrap();
        assert_eq!(routes.all, ["best", "backup"]);
        assert_eq!(routes.best, ["best"]);
    }
}
