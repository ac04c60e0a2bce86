//! testpmd, iperf3 and rping, which only slow tests need and which are fetched for the first of them.

use std::path::PathBuf;
use std::process::Command;

use crate::lab::Lab;
use crate::layout;

impl Lab {
    /// The folder that has them as `files.tar`, and as the image `lab.test/nic-tools:1` in `image.tar`.
    pub fn nic_tools() -> PathBuf {
        let mut provision = Command::new(layout::sources().join("provision/provision.sh"));
        let status = provision.arg(layout::cache()).arg("nic-tools").status();
        assert!(
            status.is_ok_and(|status| status.success()),
            "cannot fetch testpmd, iperf3 and rping"
        );
        layout::cache().join("nic-tools")
    }

    /// Installs them on this test's nodes, for this test alone.
    pub fn lend_nic_tools(&self) {
        let archive = self.send(&Self::nic_tools().join("files.tar"));
        self.on_each_node(|node| {
            node.discard_after_test();
            // The shared folder is slow in small reads.
            node.sh(&format!(
                "dd bs=4M status=none if={archive} | tar -C / --skip-old-files -x
                 ln -s /opt/nic-tools/* /usr/local/bin"
            ));
        });
    }
}
