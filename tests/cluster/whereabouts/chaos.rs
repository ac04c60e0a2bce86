//! Twenty nodes at once, with kills, lost replies, late DELs, reboots and restarts of the API server.
//!
//! The seed fixes each node's operations. How they interleave is up to the machine.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{Call, Rig, outcome, with_nodes};

const NODES: usize = 20;

#[derive(Default)]
struct Ledger {
    /// By address, the container that an ADD gave it to, until that is over.
    live: Mutex<HashMap<String, String>>,
    done: AtomicUsize,
    added: AtomicUsize,
    killed: AtomicUsize,
}

/// Two ranges that overlap and are often full, and one with both families.
fn networks() -> [Value; 3] {
    [
        json!({"range": "10.1.0.0/26"}),
        json!({"range": "10.1.0.32/27"}),
        json!({"range": "10.2.0.0/26", "ipRanges": [{"range": "fd00::/64"}], "enable_overlapping_ranges": false}),
    ]
}

#[test]
#[ignore = "needs the lab: make test"]
fn whereabouts_neither_shares_nor_leaks_under_abuse() {
    abuse(400, 1);
}

mod long {
    #[test]
    #[ignore = "needs the lab: make soak"]
    fn whereabouts_holds_for_ten_thousand_operations() {
        super::abuse(10_000, 5);
    }
}

fn abuse(operations: usize, restarts: usize) {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    with_nodes(NODES, |rig| {
        let (ledger, lost) = (Ledger::default(), Arc::default());
        let server = lossy_relay(seed, Arc::clone(&lost));
        let file = rig.dir(0).join("kubeconfig");
        rig.kubeconfig_for(&server, &file);
        let networks = networks().map(|mut ipam| {
            ipam["kubernetes"] = json!({"kubeconfig": file});
            ipam
        });
        thread::scope(|scope| {
            let (ledger, networks) = (&ledger, &networks);
            let run = |node| {
                scope.spawn(move || {
                    run_node(
                        rig,
                        node,
                        networks,
                        operations / NODES,
                        Rng::with_seed(seed * 100 + node as u64),
                        ledger,
                    )
                })
            };
            let nodes: Vec<_> = (0..NODES).map(run).collect();
            for restart in 1..=restarts {
                while ledger.done.load(Relaxed) < operations * restart / (restarts + 1)
                    && !nodes.iter().all(|it| it.is_finished())
                {
                    thread::sleep(Duration::from_millis(50));
                }
                rig.lab.restart_api_server();
            }
        });

        rig.kubeconfig_for("192.0.2.1", &file);
        for node in 0..NODES {
            assert!(rig.tend(node));
            // As if the minute had passed in which a write with no answer may still land.
            rig.backdate(node, "inDoubtUntil", &json!(0));
            assert!(rig.tend(node));
        }
        rig.assert_empty();
        let [added, killed, lost] =
            [&ledger.added, &ledger.killed, &*lost].map(|count| count.load(Relaxed));
        println!(
            "seed {seed}: {operations} operations, {added} ADDs that succeeded, {killed} kills, {lost} lost replies"
        );
        assert!(added > operations / 8 && killed > 0 && lost > 0);
    });
}

fn run_node(
    rig: &Rig,
    node: usize,
    networks: &[Value],
    operations: usize,
    mut random: Rng,
    ledger: &Ledger,
) {
    let (mut pods, mut ended): (Vec<Call>, Vec<Call>) = Default::default();
    let end = |call: &Call| {
        ledger.live.lock().unwrap().retain(|_, container| *container != call.container)
    };
    // One call in five is killed, at any time in its life.
    let run = |call: &Call, verb, random: &mut Rng| {
        let (mut child, delay) = (call.start(verb), random.u64(..4000));
        if delay < 800 {
            thread::sleep(Duration::from_millis(delay * delay / 800));
            child.kill().unwrap();
        }
        outcome(child).inspect_err(|error| {
            _ = ledger.killed.fetch_add(error.ends_with("killed").into(), Relaxed)
        })
    };
    for serial in 0..operations {
        match random.u8(..100) {
            0..45 if pods.len() < 8 => {
                // Pods' names recur, also on other nodes.
                let name = format!("pod{}.{node}.{serial}", random.u8(..50));
                let call = rig.call(node, &name, &networks[random.usize(..networks.len())]);
                match run(&call, "ADD", &mut random) {
                    Ok(addresses) => {
                        for address in addresses {
                            let bare = address.split('/').next().unwrap().to_owned();
                            assert_eq!(
                                ledger.live.lock().unwrap().insert(bare, name.clone()),
                                None,
                                "{name} got {address}"
                            );
                        }
                        ledger.added.fetch_add(1, Relaxed);
                        pods.push(call);
                    }
                    Err(error) => {
                        assert!(
                            error.starts_with("11: ") || error.ends_with("killed"),
                            "{name}: {error}"
                        );
                        ended.push(call);
                    }
                }
            }
            0..80 if !pods.is_empty() => {
                let call = pods.swap_remove(random.usize(..pods.len()));
                end(&call);
                // A runtime repeats a DEL until one succeeds.
                while let Err(error) = run(&call, "DEL", &mut random) {
                    assert!(error.ends_with("killed"), "{error}");
                }
                ended.push(call);
            }
            0..90 if !ended.is_empty() => {
                drop(run(&ended[random.usize(..ended.len())], "DEL", &mut random))
            }
            98.. => {
                pods.iter().for_each(end);
                ended.append(&mut pods);
                rig.backdate(node, "bootId", &json!("earlier"));
            }
            97 => drop(rig.sweep()),
            _ => drop(rig.tend(node)),
        }
        ledger.done.fetch_add(1, Relaxed);
    }
    for call in pods {
        end(&call);
        call.del();
    }
}

/// Passes connections on to the API server, and now and then ends one in place of a reply. Gives its address.
fn lossy_relay(seed: u64, lost: Arc<AtomicUsize>) -> String {
    let listener = TcpListener::bind("192.0.2.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let mut random = Rng::with_seed(seed);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect("192.0.2.1:443") else { continue };
            let (ends, lost, mut random) =
                (Arc::new([client, server]), lost.clone(), random.fork());
            let other = ends.clone();
            thread::spawn(move || pass(&other[0], &other[1], || true));
            let goes_on = move || {
                let is_lost = random.u8(..60) == 0;
                lost.fetch_add(is_lost.into(), Relaxed);
                !is_lost
            };
            thread::spawn(move || pass(&ends[1], &ends[0], goes_on));
        }
    });
    address
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, mut goes_on: impl FnMut() -> bool) {
    let mut bytes = [0; 16 << 10];
    let _ = to.set_nodelay(true);
    while let Ok(count @ 1..) = from.read(&mut bytes)
        && goes_on()
        && to.write_all(&bytes[..count]).is_ok()
    {}
    let _ = [from, to].map(|end| end.shutdown(Shutdown::Both));
}
