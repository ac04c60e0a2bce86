//! Networks that are files on the node.

use serde_json::json;

use crate::node::Node;

#[test]
fn a_list_goes_on_with_its_folder_unless_it_loads_only_inlined_plugins() {
    let node = Node::new();
    for name in ["inline", "first", "second"] {
        node.noting(name, "");
    }
    node.write("conf/net/20.conf", json!({"type": "second"}));
    node.write("conf/net/10.conf", json!({"type": "first"}));
    let config = node.config(json!({"clusterNetwork": node.path("conf/a.conflist")}));
    let all = "ADD inline, ADD first, ADD second, DEL second, DEL first, DEL inline";
    for (only_inlined, calls) in
        [(json!(null), all), (json!(false), all), (json!(true), "ADD inline, DEL inline")]
    {
        let list = json!({"cniVersion": "1.1.0", "name": "net", "plugins": [{"type": "inline"}],
            "loadOnlyInlinedPlugins": only_inlined});
        node.write("conf/a.conflist", list);
        node.call("ADD", "", &config).unwrap();
        node.call("DEL", "", &config).unwrap();
        assert_eq!(node.calls(), calls);
    }
}
