//! Whatever goes wrong, what was attached is detached.

use ferrule_lab::{Lab, nad};
use serde_json::json;

use crate::rig::*;

#[test]
#[ignore = "needs the lab: make test"]
fn failed_hung_and_killed_calls_are_undone_and_nothing_is_forgotten() {
    let lab = Lab::api();
    let rig = Rig::native(&lab);
    lab.apply(&[nad("a", None, &scripted("a", "1.0.0")), idle_pod("web", "a,a,a")]);
    let offline = rig.offline();
    let end_scene = || {
        rig.assert_nothing_left();
        rig.sh("rm -f on.*; : >calls");
    };

    // A failed ADD keeps the delegate's code, and is undone in reverse.
    rig.write("on.ADD.net2", r"fail 112 'no\nroom'");
    let message = rig.fails("ADD", "web", 112, &[]);
    assert_eq!(
        message,
        r#"pod default/web: error adding container to network "default/a" (net2): scripted ADD: no room"#
    );
    assert_eq!(rig.trace(), "ADD eth0, ADD net1, ADD net2, DEL net2, DEL net1, DEL eth0");
    assert_eq!(events(&lab, "web"), [""; 0]);
    rig.assert_nothing_left();

    // If its DEL can never work either, that does not hold the pod for ever.
    rig.write("on.DEL.net2", "fail 999 'no such master'");
    rig.fails("ADD", "web", 112, &["no room", "no such master"]);
    offline.fails("DEL", "web", 999, &["net2", "no such master"]);
    offline.ok("DEL", "web");
    end_scene();

    // A delegate that did attach is retried alone, also when the pod has been allowed to end.
    rig.ok("ADD", "web");
    rig.write("on.DEL.net2", "fail 7 busy");
    for _ in 0..2 {
        offline.fails("DEL", "web", 7, &["default/a", "net2", "scripted DEL: busy"]);
    }
    for _ in 0..2 {
        offline.ok("DEL", "web");
    }
    rig.sh("rm on.*");
    offline.ok("DEL", "web");
    let calls = rig.calls();
    assert_eq!(
        trace(&calls[4..]),
        format!("DEL net3, DEL net2, DEL net1, DEL eth0{}", ", DEL net2".repeat(4))
    );
    assert_eq!(
        calls.last().unwrap()["config"]["prevResult"]["ips"][0]["address"],
        "198.51.100.12/24"
    );
    end_scene();

    // A delegate's own child ends with it, at the deadline and when multus is killed.
    let child_is_gone = "while [ -e /proc/$(<child)/fd/0 ]; do sleep 0.02; done; rm child";
    rig.write("on.ADD.net1", "sleep 100 & echo $! >$work/child; wait");
    rig.with(json!({"delegateTimeout": 1})).fails("ADD", "web", 11, &["net1", "no answer in 1s"]);
    rig.sh(child_is_gone);
    assert_eq!(rig.trace(), "ADD eth0, ADD net1, DEL net1, DEL eth0");
    rig.assert_nothing_left();
    rig.sh(&format!(
        "{} & until [ -s child ]; do sleep 0.02; done; kill -KILL $!; {child_is_gone}",
        rig.command("ADD", "web")
    ));
    offline.ok("DEL", "web");
    assert_eq!(rig.trace(), "ADD eth0, ADD net1, DEL net3, DEL net2, DEL net1, DEL eth0");
    end_scene();

    // A torn record falls back on the cached results, and a torn result on the config.
    rig.ok("ADD", "web");
    rig.sh("truncate -s 100 state/web; : >state/results/cluster-web-eth0; : >calls");
    offline.ok("DEL", "web");
    let calls = rig.calls();
    let mut ifnames: Vec<_> = calls.iter().map(|call| text(&call["ifname"])).collect();
    assert_eq!(ifnames.pop(), Some("eth0"));
    ifnames.sort();
    assert_eq!(ifnames, ["net1", "net2", "net3"]);
    end_scene();

    // A pod that is older than multus has no record, but has an address.
    offline.ok("DEL", "web");
    assert_eq!(rig.trace(), "DEL eth0");
    rig.write("on.DEL.eth0", "fail 7 unwell");
    offline.fails("DEL", "web", 7, &["cluster", "unwell"]);
    rig.sh("rm on.*");
    offline.ok("DEL", "web");
    end_scene();

    // A second ADD neither overwrites the first one's record nor harms its interfaces.
    rig.ok("ADD", "web");
    rig.sh("ip -n rig link add eth0 type bridge; : >calls");
    rig.fails("ADD", "web", 7, &["eth0 already exists"]);
    rig.sh("ip -n rig link delete eth0");
    rig.ok("ADD", "web");
    assert!(rig.trace().starts_with("DEL net3, DEL net2, DEL net1, DEL eth0, ADD eth0"));
    offline.ok("DEL", "web");
    end_scene();

    // A full disk fails before any delegate runs.
    rig.sh("mount -t tmpfs -o size=4k full state; head -c 4096 /dev/zero >state/.ballast");
    let full = rig.host.run(&rig.command("ADD", "web"));
    let left = rig.sh("rm state/.ballast; find state -type f ! -name .turns.lock; umount state");
    assert!(
        full.stdout.contains(r#""code":5"#) && full.stdout.contains("No space left"),
        "{}",
        full.stdout
    );
    assert_eq!((&*left, &*rig.trace()), ("", ""));

    // A pod that is replaced during ADD does not get the old one's status.
    let kubectl =
        format!("kubectl --kubeconfig {} --cache-dir $work/cache", rig.sh("echo $KUBECONFIG"));
    rig.write("pod.json", idle_pod("web", ""));
    rig.write(
        "on.ADD.net3",
        format!("{kubectl} replace --force --validate=false -f $work/pod.json >&2"),
    );
    rig.fails("ADD", "web", 3, &["cannot write network-status", "the pod has been replaced"]);
    assert!(rig.trace().ends_with("ADD net3, DEL net3, DEL net2, DEL net1, DEL eth0"));
    assert!(!lab.get("pod/web")["metadata"]["annotations"].to_string().contains("network-status"));
    end_scene();
}
