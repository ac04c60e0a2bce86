//! Reports that leave the lab.

mod slow {
    use ferrule_lab::Lab;

    use crate::{OURS, OUT, Run};

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn a_redacted_run_with_a_waiver_passes_and_names_no_machine() {
        let lab = Lab::vm();
        let node = lab.node();
        node.write("/tmp/waivers", "spoofchk [dropped when on]: QEMU has no such filter.\n");
        // The emulated card has no serial number, so sysfs is made to show a capability with one.
        node.discard_after_test();
        node.sh(r"{ head -c 256 /dev/zero; printf '\3\0\1\0ABCDEFGH'; } >/tmp/config
                  mount --bind /tmp/config /sys/class/net/pf0/device/config");
        let note = format!("--note 'Slot 1 of {}.'", node.name());
        let flags = "--peer eth1 --quick --only announce,spoofchk --waivers /tmp/waivers --redact";
        let run = Run::new(node, OURS, &format!("{flags} {note}"));
        assert_eq!((run.status, run.verdicts()["spoofchk"]), (0, "fail"));
        assert_eq!(run.report["rig"]["serial_number"], "[redacted]");
        assert_eq!(run.report["notes"][0], "Slot 1 of [redacted].");

        let frames = node.sh(&format!("for f in {OUT}/pcap/*; do tcpdump -envv -r $f; done"));
        assert!(frames.contains("[icmp6 sum ok] ICMP6, neighbor advertisement"), "{frames}");
        let bytes = node.sh(&format!("cat {OUT}/pcap/* | od -An -v -tx1 | tr -d '\\n' | tr ' ' :"));
        let text = node.sh(&format!("cat {OUT}/*.*"));
        let secrets = node
            .sh("cat /sys/class/net/{eth1,pf0*}/address /proc/cmdline; hostname; echo 48-47-46-45");
        for secret in secrets.lines() {
            assert!(!text.contains(secret) && !bytes.contains(secret), "{secret}");
        }
    }
}
