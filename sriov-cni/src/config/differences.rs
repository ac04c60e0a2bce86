//! Configs that the Go plugin accepts, but that mean something else here.

use ferrule_cni::{Error, Request};
use ferrule_json::get;
use serde_json::Value;

use crate::config::Config;

/// One line for each way in which a config of type `sriov` acts otherwise than under the Go plugin.
/// What only this plugin accepts is not listed, since no working cluster has it.
pub fn go_differences(config: &Value) -> Vec<String> {
    let Some(keys) = config.as_object() else { return Vec::new() };
    let read = || Ok::<_, Error>(Config::read(&Request::from_config(config.clone())?)?);
    let options = match read() {
        Ok(config) => config.options,
        Err(error) => return vec![format!("Ferrule refuses this config: {error}")],
    };
    let mut lines = Vec::new();
    for (key, meaning) in [("spoofchk", options.spoofchk), ("trust", options.trust)] {
        if let Some(word) = get(keys, key)
            .and_then(Value::as_str)
            .filter(|&word| word != "on" && meaning == Some(true))
        {
            lines.push(format!(
                "\"{key}\": {word:?} is off to Go and on to Ferrule; write \"on\" or \"off\""
            ));
        }
    }
    if let Some(mtu) = options.mtu {
        lines.push(format!(
            "\"mtu\": {mtu} is ignored by Go and set by Ferrule; remove it to keep the VF's own MTU"
        ));
    }
    let routes = get(keys, "ipam").and_then(|ipam| get(ipam.as_object()?, "routes")?.as_array());
    for key in ["mtu", "advmss"] {
        let has_key = |route: &Value| {
            route.as_object().and_then(|route| get(route, key)).is_some_and(|value| value != 0)
        };
        if routes.is_some_and(|routes| routes.iter().any(has_key)) {
            lines.push(format!("a route's \"{key}\" is ignored by Go and set by Ferrule"));
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_changes_of_meaning_are_listed() {
        let same = json!({"vlan": 7, "trust": "on", "spoofchk": "OFF", "mtu": 0, "ipam": {"routes": [{"dst": "::/0"}]}});
        assert_eq!(go_differences(&same), [""; 0]);
        let changed = json!({"Trust": "ON", "spoofchk": "true", "mtu": 9000, "ipam": {"routes": [{"advmss": 1200}]}});
        let lines = go_differences(&changed);
        let starts = [
            "\"spoofchk\": \"true\" is off",
            "\"trust\": \"ON\" is off",
            "\"mtu\": 9000",
            "a route's \"advmss\"",
        ];
        assert!(
            lines.len() == 4
                && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start)),
            "{lines:#?}"
        );
        assert!(
            go_differences(&json!({"trust": "enabled"}))[0].contains("refuses this config: trust:")
        );
    }
}
