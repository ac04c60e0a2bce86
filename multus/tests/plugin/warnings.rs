//! What a pod's owner is told of a mistake.

use serde_json::json;

use crate::node::{Node, POD};
use crate::server::{Server, pod};

#[test]
fn a_delegates_warning_about_its_config_becomes_an_event() {
    let node = Node::new();
    let warn = r#"printf 'noise\nnow [warning] [config] ADD: unknown key "vlanId"\033[2J\n' >&2"#;
    node.noting("warns", warn);
    let server = Server::with_networks("a", json!({"a": {"cniVersion": "1.0.0", "type": "warns"}}));
    node.call("ADD", POD, &node.config_for(&server, json!({}))).unwrap();
    let mut events = server.events();
    events.retain(|event| !event.starts_with("AddedInterface"));
    let [event] = &events[..] else { panic!("{events:?}") };
    let expected = r#"NetworkConfig: network "ns/a" (net1): unknown key "vlanId""#;
    assert!(event.starts_with(expected) && !event.contains('\x1b'), "{event:?}");
}

#[test]
fn an_add_that_fails_at_its_last_step_announces_no_interface() {
    let node = Node::new();
    let server =
        Server::start(|request| (if request.starts_with("PUT") { 422 } else { 200 }, pod("")));
    node.call("ADD", POD, &node.config_for(&server, json!({}))).unwrap_err();
    assert_eq!(server.events(), [""; 0]);
}

#[test]
fn a_definition_in_another_namespace_is_named_unless_isolation_hides_it() {
    for is_isolated in [false, true] {
        let (node, server) = (Node::new(), Server::with_networks("a", json!({})));
        let config = node.config_for(&server, json!({"namespaceIsolation": is_isolated}));
        let message = node.call("ADD", POD, &config).unwrap_err();
        assert!(message.contains("cannot find a network-attachment-definition (a)"), "{message}");
        assert_eq!(message.ends_with("so write shared/a"), !is_isolated, "{message}");
    }
}

#[test]
fn static_ipam_without_ips_says_where_to_give_them() {
    let node = Node::new();
    node.noting("bare", r#"[ "$CNI_COMMAND" = DEL ] || exit 1"#);
    let network = json!({"cniVersion": "1.0.0", "type": "bare", "ipam": {"type": "static"}});
    let server = Server::with_networks("a", json!({"a": network}));
    let message = node.call("ADD", POD, &node.config_for(&server, json!({}))).unwrap_err();
    assert!(message.contains(r#"as in [{"name": "a", "ips": ["#), "{message}");
}

#[test]
fn status_fails_while_no_record_can_be_written() {
    let node = Node::new();
    let status =
        |dir| node.call("STATUS", "", &node.config(json!({"cniVersion": "1.1.0", "cniDir": dir})));
    status(node.path("state")).unwrap();
    // procfs has no free block.
    let message = status("/proc/self/cni".into()).unwrap_err();
    assert!(message.contains("cannot write in /proc/self/cni"), "{message}");
}
