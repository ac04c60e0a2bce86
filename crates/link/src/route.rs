//! Unicast routes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use netlink_packet_route::AddressFamily;
use netlink_packet_route::RouteNetlinkMessage::{DelRoute, GetRoute, NewRoute};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteMessage, RouteMetric, RouteProtocol, RouteScope, RouteType,
    RouteVia,
};
use rtnetlink::RouteMessageBuilder;
use rtnetlink::packet_core::{NLM_F_APPEND, NLM_F_CREATE, Parseable};
use rustix::io::Errno;

use crate::builder::Builder;
use crate::{Error, Netlink, Result};

/// A unicast route through one link. A multipath route is listed once for each of its hops.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    /// Where it leads.
    pub destination: IpNet,
    /// The index of the link that it leaves by.
    pub link: u32,
    /// The next hop, which for IPv4 may be an IPv6 address.
    pub gateway: Option<IpAddr>,
    /// Its table, such as [`Route::MAIN_TABLE`].
    pub table: u32,
    /// Its metric. The kernel's default is 0 for IPv4 and 1024 for IPv6.
    pub priority: Option<u32>,
    /// An `RT_SCOPE_*` number: 0 is universe, 253 link, 254 host.
    pub scope: u8,
    /// The path's MTU.
    pub mtu: Option<u32>,
    /// The TCP segment size to advertise.
    pub advmss: Option<u32>,
}

impl Route {
    /// The table that routes are in unless they say otherwise.
    pub const MAIN_TABLE: u32 = 254;

    /// A route in the main table with nothing else set.
    pub fn new(destination: IpNet, link: u32, gateway: Option<IpAddr>) -> Self {
        Self {
            destination,
            link,
            gateway,
            table: Self::MAIN_TABLE,
            priority: None,
            scope: 0,
            mtu: None,
            advmss: None,
        }
    }

    /// Whether it leads to `0.0.0.0/0` or `::/0`.
    pub fn is_default(&self) -> bool {
        self.destination.prefix_len() == 0
    }

    pub(crate) fn parse(payload: &[u8]) -> Vec<Self> {
        let Ok(RouteMessage { header, attributes, .. }) = RouteMessage::parse(payload) else {
            return Vec::new();
        };
        let anywhere: IpAddr = match (header.kind, header.address_family) {
            (RouteType::Unicast, AddressFamily::Inet) => Ipv4Addr::UNSPECIFIED.into(),
            (RouteType::Unicast, AddressFamily::Inet6) => Ipv6Addr::UNSPECIFIED.into(),
            _ => return Vec::new(),
        };
        let destination = attributes.iter().find_map(|attribute| match attribute {
            RouteAttribute::Destination(address) => ip(address),
            _ => None,
        });
        let Ok(destination) =
            IpNet::new(destination.unwrap_or(anywhere), header.destination_prefix_length)
        else {
            return Vec::new();
        };
        let mut route = Self::new(destination, 0, gateway(&attributes));
        (route.table, route.scope) = (header.table.into(), header.scope.into());
        let mut hops = Vec::new();
        for attribute in attributes {
            match attribute {
                RouteAttribute::Oif(link) => route.link = link,
                RouteAttribute::Table(table) => route.table = table,
                RouteAttribute::Priority(priority) => route.priority = Some(priority),
                RouteAttribute::MultiPath(list) => hops = list,
                RouteAttribute::Metrics(metrics) => {
                    metrics.into_iter().for_each(|metric| match metric {
                        RouteMetric::Mtu(mtu) => route.mtu = Some(mtu),
                        RouteMetric::Advmss(advmss) => route.advmss = Some(advmss),
                        _ => {}
                    })
                }
                _ => {}
            }
        }
        if hops.is_empty() {
            return vec![route];
        }
        hops.iter()
            .map(|hop| Self {
                link: hop.interface_index,
                gateway: gateway(&hop.attributes),
                ..route
            })
            .collect()
    }

    fn request(&self) -> Result<RouteMessageBuilder> {
        let unfit = |cause| Error::Kernel { errno: Errno::INVAL, reason: Some(format!("{cause}")) };
        let mut route = RouteMessageBuilder::<IpAddr>::new()
            .table_id(self.table)
            .maybe((self.link != 0).then_some(self.link), RouteMessageBuilder::output_interface)
            .maybe(self.priority, RouteMessageBuilder::priority)
            .destination_prefix(self.destination.network(), self.destination.prefix_len())
            .map_err(unfit)?;
        if let Some(gateway) = self.gateway {
            route = route.gateway(gateway).map_err(unfit)?;
        }
        // The builder has no call for metrics.
        let metrics = [self.mtu.map(RouteMetric::Mtu), self.advmss.map(RouteMetric::Advmss)];
        let metrics = Vec::from_iter(metrics.into_iter().flatten());
        if !metrics.is_empty() {
            route.get_mut().attributes.push(RouteAttribute::Metrics(metrics));
        }
        Ok(route)
    }
}

fn ip(address: &RouteAddress) -> Option<IpAddr> {
    match *address {
        RouteAddress::Inet(ip) => Some(ip.into()),
        RouteAddress::Inet6(ip) => Some(ip.into()),
        _ => None,
    }
}

fn gateway(attributes: &[RouteAttribute]) -> Option<IpAddr> {
    attributes.iter().find_map(|attribute| match attribute {
        RouteAttribute::Gateway(address) => ip(address),
        RouteAttribute::Via(RouteVia::Inet6(ip)) => Some((*ip).into()),
        _ => None,
    })
}

impl Netlink {
    /// The unicast routes of both families, in all tables.
    pub fn routes(&self) -> Result<Vec<Route>> {
        self.dump(&GetRoute(RouteMessage::default()), Route::parse)
    }

    /// The default routes among those. The others are not decoded, so a full BGP table costs no memory.
    pub fn default_routes(&self) -> Result<Vec<Route>> {
        self.dump(&GetRoute(RouteMessage::default()), |payload| match payload {
            [_family, 0, ..] => Route::parse(payload),
            _ => Vec::new(),
        })
    }

    /// Adds a route after any others to the same destination. Only its exact twin is refused, with `EXIST`.
    pub fn add_route(&self, route: &Route) -> Result<()> {
        let request = route.request()?.protocol(RouteProtocol::Boot).scope(route.scope.into());
        self.change(NewRoute(request.build()), NLM_F_CREATE | NLM_F_APPEND)
    }

    /// Deletes the first route that matches. If none does, the error number is `SRCH`.
    pub fn delete_route(&self, route: &Route) -> Result<()> {
        // These two are the kernel's wildcards.
        let request = route.request()?.protocol(RouteProtocol::Unspec).scope(RouteScope::NoWhere);
        self.change(DelRoute(request.build()), 0)
    }
}
