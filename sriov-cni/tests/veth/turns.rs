//! Calls that overlap, and configs that would have a call wait for itself.

use std::fs;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use ferrule_cni::Code;
use ferrule_pci::fake::Tree;
use serde_json::json;

use crate::host::Host;

/// Long enough for a call that did not wait to have ended.
const A_WHILE: Duration = Duration::from_millis(300);

#[test]
fn add_waits_a_bounded_time_for_the_last_pods_del_and_never_takes_its_device() {
    let host = Host::new();
    Tree::new(host.path("sys")).function("01:10.0", 0x8086, 0x10ca).driver("vfio-pci");
    let mut config = host.config("a");
    config["deviceID"] = "0000:01:10.0".into();
    host.call("ADD", "a", &config).unwrap();

    config["releaseTimeout"] = 1.into();
    let start = Instant::now();
    let error = host.call("ADD", "b", &config).unwrap_err();
    assert!(error.code() == Code::TRY_AGAIN && error.to_string().contains("allocated to pod ns/a"));
    assert!(start.elapsed() >= Duration::from_secs(1));

    config.as_object_mut().unwrap().remove("releaseTimeout");
    scope(|scope| {
        let add = scope.spawn(|| host.call("ADD", "b", &config));
        sleep(A_WHILE);
        assert!(!add.is_finished());
        host.call("DEL", "a", &config).unwrap();
        add.join().unwrap().unwrap();
    });
    host.call("DEL", "b", &config).unwrap();
    host.assert_clean();
}

#[test]
fn del_waits_for_an_add_that_has_not_got_its_device_yet() {
    let host = Host::new();
    Tree::new(host.path("sys")).function("01:10.0", 0x8086, 0x10ca).driver("vfio-pci");
    let mut config = host.config("a");
    (config["deviceID"], config["releaseTimeout"]) = ("0000:01:10.0".into(), 60.into());
    host.call("ADD", "a", &config).unwrap();
    // An open file description's lock shows with its inode.
    let turns = fs::metadata(host.path("state/.turns.lock")).unwrap();
    let inode = format!(":{} ", std::os::unix::fs::MetadataExt::ino(&turns));
    scope(|scope| {
        let add = scope.spawn(|| host.call("ADD", "b", &config));
        while !fs::read_to_string("/proc/locks").unwrap().contains(&inode) && !add.is_finished() {
            sleep(Duration::from_millis(5));
        }
        let del = scope.spawn(|| host.call("DEL", "b", &config));
        sleep(A_WHILE);
        assert!(!del.is_finished());
        host.call("DEL", "a", &config).unwrap();
        add.join().unwrap().unwrap();
        del.join().unwrap().unwrap();
    });
    host.assert_clean();
}

#[test]
fn sriov_as_its_own_ipam_is_refused_and_del_succeeds() {
    let host = Host::new();
    for kind in ["sriov", "multus"] {
        let mut config = host.config("a");
        config["ipam"] = json!({"type": kind});
        let error = host.call("ADD", "a", &config).unwrap_err();
        assert!(error.to_string().contains("hands out no addresses"), "{error}");
        host.call("DEL", "a", &config).unwrap();
        host.assert_clean();
    }
}

#[test]
fn whereabouts_is_not_sent_the_check_that_it_always_fails() {
    let host = Host::new();
    host.install(
        r#"[ "$CNI_COMMAND" != CHECK ] && echo '{"ips": [{"address": "203.0.113.9/24"}]}'"#,
    );
    fs::hard_link(host.path("script"), host.path("whereabouts")).unwrap();
    for (kind, passes) in [("whereabouts", true), ("script", false)] {
        let mut config = host.config("a");
        config["ipam"] = json!({"type": kind});
        host.call("ADD", "a", &config).unwrap();
        assert_eq!(host.call("CHECK", "a", &config).is_ok(), passes, "{kind}");
        host.call("DEL", "a", &config).unwrap();
    }
}
