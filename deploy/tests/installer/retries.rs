//! The installer finishes a DEL that failed, when no runtime tries again.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::node::{Node, PRIMARY, flannel, install};

#[test]
fn it_undoes_the_sandbox_whose_del_failed_and_leaves_the_others() {
    let node = Node::new();
    node.write(PRIMARY, flannel("0.3.1"));
    node.write("bin/note", "#!/bin/sh\necho $CNI_COMMAND $CNI_CONTAINERID >>calls");
    fs::set_permissions(node.path("bin/note"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir_all(node.path("multus/.ended")).unwrap();
    let config = BASE64_STANDARD.encode(r#"{"name": "n", "type": "note"}"#);
    for sandbox in ["multus/ended", "multus/running"] {
        node.write(sandbox, json!([{"Bytes": config}]));
    }
    let mark = File::create(node.path("multus/.ended/ended")).unwrap();
    mark.set_modified(SystemTime::UNIX_EPOCH).unwrap();

    let installer = node.start(&install(r#"--retry-dels --multus-config={"cniDir":"multus"}"#));
    installer.says("finished the DEL of sandbox ended");
    assert_eq!(node.read("calls"), "DEL ended\n");
    assert!(!node.path("multus/ended").exists() && node.path("multus/running").exists());
}
