//! What the neighbours hear of a new pod.

use std::fs;
use std::process::Command;
use std::time::Duration;

use ferrule_link::{Netlink, Netns};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, RecvFlags, SocketType, eth, recv, socket};
use serde_json::json;

use crate::host::Host;

#[test]
fn each_ipv4_address_is_announced_by_a_gratuitous_arp_even_in_a_shared_subnet() {
    let host = Host::new();
    host.install(r#"cat "$CNI_PATH/result""#);
    let addresses = [[192, 0, 2, 9], [203, 0, 113, 8], [203, 0, 113, 9]];
    let ips = addresses.map(|[a, b, c, d]| json!({"address": format!("{a}.{b}.{c}.{d}/24")}));
    fs::write(host.path("result"), json!({"ips": ips}).to_string()).unwrap();
    let mut config = host.config("a");
    config["ipam"] = json!({"type": "script"});
    let listen = || socket(AddressFamily::PACKET, SocketType::RAW, Some(eth::ARP));
    let wire = host.netns.run(listen).unwrap().unwrap();
    set_socket_timeout(&wire, Timeout::Recv, Some(Duration::from_secs(5))).unwrap();

    host.call("ADD", "a", &config).unwrap();
    let pod = Netns::open(host.path("a")).unwrap();
    let mac = Netlink::open_in(&pod).unwrap().link_by_name("net1").unwrap().mac.unwrap();
    for address in addresses {
        let mut frame = [0; 42];
        recv(&wire, &mut frame, RecvFlags::empty()).unwrap();
        let request = [8, 6, 0, 1, 8, 0, 6, 4, 0, 1];
        assert_eq!(frame[..32], [&[0xff; 6][..], &mac, &request, &mac, &address].concat());
        assert_eq!(frame[38..], address);
    }
    let list = || Command::new("ip").args(["-4", "neighbour"]).output();
    assert_eq!(pod.run(list).unwrap().unwrap().stdout, b"");
}

#[test]
fn skip_dad_gives_an_address_that_no_search_for_duplicates_holds_up() {
    let host = Host::new();
    host.install(r#"echo '{"ips": [{"address": "2001:db8::9/64"}]}'"#);
    let mut config = host.config("a");
    config["ipam"] = json!({"type": "script"});
    let mut flags = |skip_dad: bool| {
        config["skipDad"] = json!(skip_dad);
        host.call("ADD", "a", &config).unwrap();
        let list =
            || Command::new("ip").args(["-6", "address", "show", "scope", "global"]).output();
        let listed = Netns::open(host.path("a")).unwrap().run(list).unwrap().unwrap().stdout;
        host.call("DEL", "a", &config).unwrap();
        let listed = String::from_utf8(listed).unwrap();
        ["2001:db8::9", "tentative", "nodad"].map(|word| listed.contains(word))
    };
    assert_eq!([flags(false), flags(true)], [[true, false, false], [true, false, true]]);
}
