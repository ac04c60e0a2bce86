//! The checks that drive iperf3 and testpmd. The nodes have neither, so `HWTESTS_TOOLS` names a tar
//! archive of Debian 13's `usr/bin/iperf3`, `usr/bin/dpdk-testpmd` and their libraries.

use ferrule_lab::{Lab, Node};

/// Puts the tools on a node for one test, and says whether there are any.
pub(crate) fn lend(lab: &Lab, node: &Node) -> bool {
    let Some(archive) = std::env::var_os("HWTESTS_TOOLS") else {
        println!("HWTESTS_TOOLS is not set, so only the lack of the tools is tested");
        return false;
    };
    // The links dangle once the lab has emptied /tmp.
    node.sh(&format!(
        "tar -C / --skip-old-files -xf {}
         mv /usr/bin/{{iperf3,dpdk-testpmd}} /tmp; ln -sf /tmp/{{iperf3,dpdk-testpmd}} /usr/local/sbin",
        lab.send(archive.as_ref())
    ));
    true
}

mod slow {
    use super::*;
    use crate::{OURS, Run};

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn throughput_and_vfio_dpdk_pass_or_name_the_missing_package() {
        let lab = Lab::vm();
        let node = lab.node();
        node.sh("modprobe vfio-pci");
        let has_tools = lend(&lab, node);
        let run = Run::new(node, OURS, "--peer eth1 --quick --only throughput,vfio-dpdk");
        if !has_tools {
            for (id, package) in [("throughput", "package iperf3"), ("vfio-dpdk", "package dpdk")] {
                assert!(run.check(id)["reason"].to_string().contains(package), "{id}");
            }
            return;
        }
        assert_eq!(run.verdicts(), [("throughput", "pass"), ("vfio-dpdk", "pass")].into());
        assert_eq!(run.check("throughput")["throughput"].as_array().unwrap().len(), 14);

        node.write("/tmp/faulty/sriov", &format!("#!/bin/sh\njq 'del(.vlan)' | {OURS}/sriov\n"));
        node.sh("chmod +x /tmp/faulty/sriov");
        let flags = "--peer eth1 --quick --settle-ms 10000 --only vfio-dpdk";
        let broken = Run::new(node, "/tmp/faulty", flags).broken("vfio-dpdk");
        assert!(broken.iter().any(|text| text.contains("testpmd answers")), "{broken:#?}");
    }
}
