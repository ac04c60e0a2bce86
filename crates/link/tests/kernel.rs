//! The real kernel, in namespaces that end with each test. These need root.

use std::time::{Duration, Instant};

use ferrule_link::{
    Errno, Event, Events, LinkChange, Monitor, Netlink, Netns, Route, Topic, VfSetting,
};

const EVENT_DEADLINE: Duration = Duration::from_secs(10);

/// A new namespace with the veth pair `a` and `b`, up, and the index of `a`.
fn namespace() -> (Netns, Netlink, u32) {
    let netns = Netns::anonymous().expect("these tests need root");
    let netlink = Netlink::open_in(&netns).unwrap();
    netlink.add_veth("a", "b").unwrap();
    let [a, _] = ["a", "b"].map(|name| {
        let index = netlink.link_by_name(name).unwrap().index;
        netlink.set_link(index, LinkChange::new().up(true)).unwrap();
        index
    });
    (netns, netlink, a)
}

#[test]
fn one_request_moves_a_link_past_a_clashing_name() {
    let ((_, here, a), (netns, there, _)) = (namespace(), namespace());
    here.add_altname(a, "an-altname-longer-than-a-name").unwrap();
    let mac = [2, 0, 0, 0, 0, 7];
    here.set_link(
        a,
        LinkChange::new().netns(&netns).name("net1").mac(mac).mtu(1400).promiscuous(true).up(true),
    )
    .unwrap();

    assert!(here.link(a).unwrap_err().is_missing());
    let link = there.link_by_name("an-altname-longer-than-a-name").unwrap();
    assert_eq!((link.name.as_str(), link.mac, link.mtu), ("net1", Some(mac), 1400));
    assert!(link.up && link.carrier && link.promiscuous);
    assert_eq!(
        (link.kind.as_deref(), link.parent, link.foreign_parent.is_some()),
        (Some("veth"), None, true)
    );
    assert_eq!(there.driver_info("net1").unwrap().driver, "veth");
    there.delete_altname(link.index, &link.altnames[0]).unwrap();
    assert_eq!(there.links().unwrap().iter().flat_map(|link| &link.altnames).count(), 0);
}

#[test]
fn a_refusal_keeps_the_kernels_words() {
    let (_netns, netlink, a) = namespace();
    let error = netlink.set_link(a, LinkChange::new().mtu(1)).unwrap_err();
    assert_eq!(error.to_string(), "Invalid argument (os error 22): mtu less than device minimum");
    assert_eq!(
        netlink.set_vf(a, 0, VfSetting::Trust(true)).unwrap_err().errno(),
        Some(Errno::OPNOTSUPP)
    );
    assert_eq!(netlink.vfs(a).unwrap(), []);
}

#[test]
fn addresses_and_routes_read_back_as_written() {
    let (_netns, netlink, a) = namespace();
    for (address, anywhere, gateway) in
        [("192.0.2.9/24", "0.0.0.0/0", "192.0.2.1"), ("fd00::9/64", "::/0", "fd00::1")]
    {
        let address = address.parse().unwrap();
        netlink.add_address(a, address).unwrap();
        assert!(
            netlink
                .addresses()
                .unwrap()
                .iter()
                .any(|found| (found.link, found.address) == (a, address))
        );

        let plain = Route::new(anywhere.parse().unwrap(), a, gateway.parse().ok());
        let route =
            Route { table: 1000, priority: Some(7), mtu: Some(1300), advmss: Some(1200), ..plain };
        netlink.add_route(&route).unwrap();
        assert_eq!(netlink.add_route(&route).unwrap_err().errno(), Some(Errno::EXIST));
        assert_eq!(netlink.default_routes().unwrap(), [route]);
        assert!(netlink.routes().unwrap().iter().any(|route| route.destination == address.trunc()));
        netlink.delete_route(&route).unwrap();
        assert_eq!(netlink.default_routes().unwrap(), []);
        netlink.delete_address(a, address).unwrap();
    }
}

#[test]
fn a_route_keeps_its_table_scope_and_gateway_and_is_deleted_whoever_made_it() {
    let (_netns, netlink, a) = namespace();
    netlink.add_address(a, "192.0.2.9/24".parse().unwrap()).unwrap();
    let connected = Route { scope: 253, ..Route::new("192.0.2.0/24".parse().unwrap(), a, None) };
    let plain = Route::new("198.51.100.0/24".parse().unwrap(), a, None);
    let added = [
        Route { table: 100, scope: 253, ..plain },
        Route { table: 255, ..plain },
        Route { table: 256, ..plain },
        Route { gateway: "fe80::1".parse().ok(), ..plain },
    ];
    added.iter().for_each(|route| netlink.add_route(route).unwrap());
    for route in added.iter().chain([&connected]) {
        assert!(netlink.routes().unwrap().contains(route), "{route:?}");
        netlink.delete_route(&Route { link: 0, ..*route }).unwrap();
        assert!(!netlink.routes().unwrap().contains(route), "{route:?}");
    }
    let mixed = Route::new("fd00::/64".parse().unwrap(), a, "192.0.2.1".parse().ok());
    assert_eq!(netlink.add_route(&mixed).unwrap_err().errno(), Some(Errno::INVAL));
}

#[tokio::test]
async fn changes_reach_blocking_and_async_listeners() {
    let (netns, netlink, a) = namespace();
    let (topics, runtime) = ([Topic::Links, Topic::Routes], tokio::runtime::Handle::current());
    let open = || {
        let _entered = runtime.enter();
        (Monitor::open(&topics).unwrap(), Events::open(&topics).unwrap())
    };
    let (mut blocking, mut events) = netns.run(open).unwrap();
    let route = Route::new("0.0.0.0/0".parse().unwrap(), a, None);
    netlink.add_route(&route).unwrap();
    netlink.delete_link(a).unwrap();

    let deadline = Instant::now() + EVENT_DEADLINE;
    while blocking.next_before(deadline).unwrap().expect("no route event") != Event::Route(route) {}
    let gone = async {
        while !matches!(events.next().await.unwrap(), Event::LinkGone(link) if link.index == a) {}
    };
    tokio::time::timeout(EVENT_DEADLINE, gone).await.unwrap();
}

#[test]
fn a_pinned_namespace_is_missing_once_unpinned() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("pod");
    let id = Netns::pinned(&path).unwrap().id().unwrap();
    assert_eq!(Netns::open(&path).unwrap().id().unwrap(), id);
    assert_ne!(Netns::current().unwrap().id().unwrap(), id);
    Netns::unpin(&path).unwrap();
    assert!(Netns::open(&path).unwrap_err().is_missing());
    std::fs::write(&path, "").unwrap();
    assert!(Netns::open(&path).unwrap_err().is_missing());
}
