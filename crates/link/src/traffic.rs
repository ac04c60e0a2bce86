//! The counters of netdevs, here and in the namespaces that they were moved to.

use netlink_packet_route::RouteNetlinkMessage::{GetLink, GetNsId};
use netlink_packet_route::link::{LinkAttribute, Stats64};
use netlink_packet_route::nsid::{NsidAttribute, NsidMessage};
use rtnetlink::packet_core::{Parseable, ParseableParametrized};

use crate::ifinfo::{IfInfo, about};
use crate::wire::Attribute;
use crate::{Errno, Error, Link, Netlink, Result, VfStats};

// From linux/if_link.h.
const IFLA_STATS64: u16 = 23;

impl Netlink {
    /// Each link with its counters. A netdev does not count broadcasts apart.
    pub fn traffic(&self) -> Result<Vec<(Link, VfStats)>> {
        self.dump(&GetLink(about(0, [])), parse)
    }

    /// The same for every namespace that a link was ever moved to from this one. The kernel gives
    /// each such namespace an ID here, so none has to be found or entered.
    pub fn traffic_elsewhere(&self) -> Result<Vec<(Link, VfStats)>> {
        let ids = self.dump(&GetNsId(NsidMessage::default()), |payload| {
            NsidMessage::parse(payload).ok()?.attributes.into_iter().find_map(|it| match it {
                NsidAttribute::Id(id) => Some(id),
                _ => None,
            })
        })?;
        let mut links = Vec::new();
        for id in ids {
            match self.dump(&GetLink(about(0, [LinkAttribute::IfNetnsId(id)])), parse) {
                // The namespace has ended since.
                Err(Error::Kernel { errno: Errno::INVAL, .. }) => {}
                found => links.extend(found?),
            }
        }
        Ok(links)
    }
}

fn parse(payload: &[u8]) -> Option<(Link, VfStats)> {
    let raw =
        IfInfo::parse(payload)?.attributes.into_iter().find(|it| it.kind() == IFLA_STATS64)?;
    let Stats64 {
        rx_packets,
        tx_packets,
        rx_bytes,
        tx_bytes,
        multicast,
        rx_dropped,
        tx_dropped,
        ..
    } = decode(&raw)?;
    let stats = VfStats {
        rx_packets,
        tx_packets,
        rx_bytes,
        tx_bytes,
        multicast,
        rx_dropped,
        tx_dropped,
        broadcast: 0,
    };
    Some((Link::parse(payload)?, stats))
}

fn decode(raw: &Attribute) -> Option<Stats64> {
    match LinkAttribute::parse_with_param(raw, Default::default()).ok()? {
        LinkAttribute::Stats64(stats) => Some(stats),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;

    use crate::{LinkChange, Netlink, Netns};

    #[test]
    fn a_namespace_is_read_from_the_one_that_gave_it_a_link() {
        let [home, pod] = [(); 2].map(|()| Netns::anonymous().expect("this test needs root"));
        let [host, inside] = [&home, &pod].map(|netns| Netlink::open_in(netns).unwrap());
        assert_eq!(host.traffic_elsewhere().unwrap(), []);
        host.add_veth("lent", "kept").unwrap();
        let lent = host.link_by_name("lent").unwrap().index;
        host.set_link(lent, LinkChange::new().netns(&pod)).unwrap();
        inside.set_link(1, LinkChange::new().up(true)).unwrap();
        let socket = pod.run(|| UdpSocket::bind("127.0.0.1:0").unwrap()).unwrap();
        socket.send_to(&[0; 100], socket.local_addr().unwrap()).unwrap();

        let found = host.traffic_elsewhere().unwrap();
        let sent =
            |name| found.iter().find(|(link, _)| link.name == name).map(|it| it.1.tx_packets);
        assert_eq!(["lo", "lent", "kept"].map(sent), [Some(1), Some(0), None]);
    }
}
