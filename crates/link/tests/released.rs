//! Every public item of release 0.1.0. This stops compiling if one goes or changes.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::time::Instant;

use ferrule_link::{
    Address, DriverInfo, Errno, Error, Event, Events, Link, LinkChange, Monitor, Netlink, Netns,
    NetnsId, Result, Route, Topic, Uevents, Vf, VfLinkState, VfSetting, VfStats, VfVlan, VlanLink,
    VlanProtocol,
};
use ipnet::IpNet;

type Change = LinkChange<'static>;
/// A request that takes one argument.
type Ask<A, T> = fn(&Netlink, A) -> Result<T>;
/// A request about the link with this index.
type Set<A> = fn(&Netlink, u32, A) -> Result<()>;
type SetText = fn(&Netlink, u32, &str) -> Result<()>;
type SetRoute = fn(&Netlink, &Route) -> Result<()>;
type List<T> = fn(&Netlink) -> Result<Vec<T>>;
type Text = &'static str;
type Work = fn() -> u8;

const fn shareable<T: std::fmt::Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}

const _: () = {
    shareable::<(Netlink, Netns, Monitor)>();
    let _: fn() -> std::result::Result<Netlink, Error> = Netlink::open;
    let _: fn(&Netns) -> Result<Netlink> = Netlink::open_in;
    let _: List<Link> = Netlink::links;
    let _: Ask<u32, Link> = Netlink::link;
    let _: Ask<Text, Link> = Netlink::link_by_name;
    let _: Set<Change> = Netlink::set_link;
    let _: [SetText; 2] = [Netlink::add_altname, Netlink::delete_altname];
    let _: fn(&Netlink, &str, u32, &VlanLink) -> Result<()> = Netlink::add_vlan_link;
    let _: fn(&Netlink, &str, &str) -> Result<()> = Netlink::add_veth;
    let _: Ask<u32, ()> = Netlink::delete_link;
    let _: List<Address> = Netlink::addresses;
    let _: [Set<IpNet>; 2] = [Netlink::add_address, Netlink::delete_address];
    let _: [List<Route>; 2] = [Netlink::routes, Netlink::default_routes];
    let _: [SetRoute; 2] = [Netlink::add_route, Netlink::delete_route];
    let _: Set<Ipv4Addr> = Netlink::send_arp_request;
    let _: [Ask<u32, Vec<Vf>>; 2] = [Netlink::vfs, Netlink::vfs_with_stats];
    let _: fn(&Netlink, u32, u32, VfSetting) -> Result<()> = Netlink::set_vf;
    let _: Ask<Text, DriverInfo> = Netlink::driver_info;
    let _: fn(&Netlink, &Link) -> Option<String> = Netlink::bus_address;
    let _: fn(&str, &str) -> Result<Option<String>> = ferrule_link::running_firmware;

    let _: fn() -> Change = LinkChange::new;
    let _: fn(Change, &'static Netns) -> Change = LinkChange::netns;
    let _: fn(Change, [u8; 6]) -> Change = LinkChange::mac;
    let _: fn(Change, u32) -> Change = LinkChange::mtu;
    let _: [fn(Change, Text) -> Change; 2] = [LinkChange::name, LinkChange::alias];
    let _: [fn(Change, bool) -> Change; 3] =
        [LinkChange::up, LinkChange::promiscuous, LinkChange::all_multicast];

    let _: [fn(PathBuf) -> Result<Netns>; 2] = [Netns::open, Netns::pinned];
    let _: [fn() -> Result<Netns>; 2] = [Netns::current, Netns::anonymous];
    let _: fn(PathBuf) -> Result<()> = Netns::unpin;
    let _: fn(&Netns) -> Result<NetnsId> = Netns::id;
    let _: fn(&Netns, Work) -> Result<u8> = Netns::run;
    let _: fn(&Netns) -> BorrowedFd<'_> = Netns::as_fd;
    let _: fn(u64) -> NetnsId = NetnsId;

    let _: fn(&[Topic]) -> Result<Monitor> = Monitor::open;
    let _: fn(&mut Monitor, Instant) -> Result<Option<Event>> = Monitor::next_before;
    let _: fn(&[Topic]) -> Result<Events> = Events::open;
    let _: fn() -> Result<Uevents> = Uevents::open;
    let _ = async |events: &mut Events| -> Result<Event> { events.next().await };
    let _ = async |events: &mut Uevents| -> Result<()> { events.changed(&["pci"]).await };

    let _: fn(IpNet, u32, Option<IpAddr>) -> Route = Route::new;
    let _: fn(&Route) -> bool = Route::is_default;
    let _: fn(&Vf, VfSetting) -> bool = Vf::has;
    let _: fn(VlanProtocol) -> u16 = VlanProtocol::ether_type;
    let _: fn(u16) -> VlanProtocol = VlanProtocol::from_ether_type;
    let _: fn(VlanProtocol) -> netlink_packet_route::link::VlanProtocol = From::from;
    let _: fn(u32) -> VfLinkState = VfLinkState::from;
    let _: fn(&Error) -> Option<rustix::io::Errno> = Error::errno;
    let _: fn(&Error) -> bool = Error::is_missing;
    let _: fn(Errno) -> Error = Error::from;
};

/// The fields and variants, with no `..` or `_` where a caller needs none.
const _: () = {
    let _ = |link: Link| {
        let Link {
            index,
            name,
            altnames,
            alias,
            kind,
            link_type,
            mac,
            permanent_mac,
            mtu,
            max_mtu,
            up,
            carrier,
            running,
            promiscuous,
            all_multicast,
            master,
            parent,
            foreign_parent,
            device,
            vlan,
        } = link;
        let _: (u32, u16, u32, Option<VlanLink>) = (index, link_type, mtu, vlan);
        let _: (String, Vec<String>, String) = (name, altnames, alias);
        let _: [Option<String>; 2] = [kind, device];
        let _: [Option<[u8; 6]>; 2] = [mac, permanent_mac];
        let _: [Option<u32>; 4] = [max_mtu, master, parent, foreign_parent];
        let _: [bool; 5] = [up, carrier, running, promiscuous, all_multicast];
    };
    let _ = |VlanLink { id, protocol, flags, ingress_qos, egress_qos }| {
        let _: (u16, VlanProtocol, Option<u32>) = (id, protocol, flags);
        let _: [Vec<(u32, u32)>; 2] = [ingress_qos, egress_qos];
    };
    let _ = |vf: Vf| {
        let Vf { index, mac, vlan, min_tx_rate, max_tx_rate, spoofchk, trust, link_state, stats } =
            vf;
        let _: [u32; 3] = [index, min_tx_rate, max_tx_rate];
        let _: [Option<bool>; 2] = [spoofchk, trust];
        let _: ([u8; 6], VfVlan, VfLinkState, Option<VfStats>) = (mac, vlan, link_state, stats);
    };
    let _ = |id: u32, qos: u32, protocol: VlanProtocol| VfVlan { id, qos, protocol };
    let _ = |n: u64| VfStats {
        rx_packets: n,
        tx_packets: n,
        rx_bytes: n,
        tx_bytes: n,
        broadcast: n,
        multicast: n,
        rx_dropped: n,
        tx_dropped: n,
    };
    let _ = |Route { destination, link, gateway, table, priority, scope, mtu, advmss }| {
        let _: (IpNet, u32, Option<IpAddr>, u32, u8) = (destination, link, gateway, table, scope);
        let _: [Option<u32>; 3] = [priority, mtu, advmss];
    };
    let _ = |Address { link, address, tentative, duplicate, .. }| -> (u32, IpNet, bool, bool) {
        (link, address, tentative, duplicate)
    };
    let _ = |DriverInfo { driver, version, firmware, bus_address, .. }| -> [String; 4] {
        [driver, version, firmware, bus_address]
    };

    let _ = |(Topic::Links | Topic::Addresses | Topic::Routes)| ();
    let _ = |(VlanProtocol::Dot1Q | VlanProtocol::Dot1Ad)| ();
    let _ = |(VfLinkState::Auto | VfLinkState::Enable | VfLinkState::Disable)| ();
    let _ = |setting| match setting {
        VfSetting::Mac([0..=u8::MAX, _, _, _, _, _]) | VfSetting::Vlan(VfVlan { .. }) => (),
        VfSetting::Rate { min: 0u32.., max: 0u32.. } => (),
        VfSetting::SpoofCheck(true | false) | VfSetting::Trust(true | false) => (),
        VfSetting::LinkState(state) => _ = VfLinkState::clone(&state),
    };
    let _: [fn(Link) -> Event; 2] = [Event::Link, Event::LinkGone];
    let _: fn(Route) -> Event = Event::Route;
    let _ = || [Event::Address, Event::Overflow];
    let _ = |errno: Errno, reason: Option<String>| Error::Kernel { errno, reason };
    let _ = |action: Text, cause: io::Error| Error::System { action, cause };
    let _ = |path: PathBuf, cause: io::Error| Error::NetnsPath { path, cause };
    let _ = |path: PathBuf| Error::NotNetns { path };
    let _: fn(Text) -> Error = Error::Reply;
};

#[test]
fn the_constants_keep_their_values() {
    assert_eq!((Link::ETHERNET, Link::INFINIBAND, Route::MAIN_TABLE), (1u16, 32u16, 254u32));
    let states = [VfLinkState::Auto, VfLinkState::Enable, VfLinkState::Disable];
    assert_eq!(states.map(|state| state as u32), [0, 1, 2]);
}
