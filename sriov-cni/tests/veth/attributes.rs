//! What a workload changes on its link, and a name that the kernel does not take.

use std::os::fd::{FromRawFd, OwnedFd};
use std::process::Command;

use ferrule_cni::dispatch;
use ferrule_link::Netns;

use crate::host::Host;

/// Pins an XDP program that drops every frame, in a new bpffs at `dir`.
#[expect(unsafe_code, reason = "bpf(2) has no safe wrapper among our dependencies")]
fn pin_dropper(dir: &str) -> OwnedFd {
    const LOAD: u32 = 5;
    const PIN: u32 = 6;
    const XDP: u64 = 6;
    // r0 = XDP_DROP; exit
    let code: [[u8; 8]; 2] = [[0xb7, 0, 0, 0, 1, 0, 0, 0], [0x95, 0, 0, 0, 0, 0, 0, 0]];
    // SAFETY: each `bpf_attr` is as long as is said, and what it points to outlives the call.
    let bpf = |command: u32, words: &[u64]| unsafe {
        libc::syscall(libc::SYS_bpf, command, words.as_ptr(), size_of_val(words))
    };
    let fd = bpf(LOAD, &[XDP | 2 << 32, code.as_ptr() as u64, c"Apache-2.0".as_ptr() as u64]);
    assert!(fd >= 0, "{}", std::io::Error::last_os_error());
    rustix::mount::mount("bpf", dir, "bpf", rustix::mount::MountFlags::empty(), None).unwrap();
    let path = format!("{dir}/drop\0");
    assert_eq!(bpf(PIN, &[path.as_ptr() as u64, fd.cast_unsigned()]), 0);
    // SAFETY: the kernel has just given us this descriptor.
    unsafe { OwnedFd::from_raw_fd(fd.try_into().unwrap()) }
}

#[test]
fn all_that_a_workload_changed_on_its_link_is_put_back() {
    let host = Host::new();
    let ip = |netns: &Netns, words: &str| {
        let output =
            netns.run(|| Command::new("ip").args(words.split(' ')).output()).unwrap().unwrap();
        assert!(output.status.success(), "{words}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let state = || {
        (ip(&host.netns, "-details link show a"), host.netlink.attributes(&host.link("a")).unwrap())
    };
    let (before, config) = (state(), host.config("a"));
    host.call("ADD", "a", &config).unwrap();

    let pod = Netns::open(host.path("a")).unwrap();
    ip(
        &pod,
        "link set net1 arp off multicast off dynamic on txqueuelen 7 group 3 mode dormant gso_max_segs 9",
    );
    let pins = tempfile::tempdir().unwrap();
    let _program = pin_dropper(pins.path().to_str().unwrap());
    ip(&pod, &format!("link set net1 xdpgeneric pinned {}/drop", pins.path().display()));
    rustix::mount::unmount(pins.path(), rustix::mount::UnmountFlags::DETACH).unwrap();

    host.call("DEL", "a", &config).unwrap();
    assert_eq!(state(), before);
}

#[test]
fn a_name_that_the_kernel_refuses_after_the_move_fails_add_and_the_link_comes_home() {
    let host = Host::new();
    let call = |verb: &'static str| {
        let env = |name: &str| match name {
            "CNI_COMMAND" => Some(verb.into()),
            "CNI_IFNAME" => Some("voilà".into()),
            "CNI_NETNS" => Some(host.path("a").into()),
            "CNI_CONTAINERID" | "CNI_PATH" => Some("a".into()),
            _ => None,
        };
        host.run(async || dispatch(&host.sriov, env, host.config("a").to_string().as_bytes()).await)
    };
    let error = call("ADD").unwrap_err().to_string();
    assert!(error.ends_with("choose an interface name in ASCII"), "{error}");
    host.assert_clean();
    call("DEL").unwrap();
}
