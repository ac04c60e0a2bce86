//! How a running pod's annotation differs from its record.

use ferrule_cni::IfName;

use super::dialect2018;
use super::inputs::Inputs;
use crate::delegate::{Delegate, numbered_ifname};
use crate::selection::Selection;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Change {
    /// The entries that have no delegate, each with its interface set.
    pub(crate) add: Vec<Selection>,
    /// The interfaces of the delegates that have no entry.
    pub(crate) remove: Vec<IfName>,
    /// Those of the delegates whose entry now asks for another MAC, address or device.
    pub(crate) edited: Vec<IfName>,
}

impl Change {
    /// `is_link` says whether the pod has an interface of a name, whoever made it.
    pub(crate) fn between(
        inputs: Inputs<'_>,
        delegates: &[Delegate],
        selections: Vec<Selection>,
        is_link: impl Fn(&IfName) -> bool,
    ) -> Self {
        let mut change = Self::default();
        let is_selectable =
            |it: &&Delegate| !it.marks.configured && (it.name.contains('/') || it.marks.adopted);
        let mut unclaimed: Vec<_> = delegates.iter().skip(1).filter(is_selectable).collect();
        // Entries that name their interface choose first, and then those that have an exact match.
        let misfit = |delegate: &Delegate, selection: &Selection| {
            let is_given = is_named_elsewhere(inputs, delegates, delegate);
            (selection.interface.is_none(), is_given, was_edited(delegate, selection))
        };
        let mut pairs = Vec::new();
        for (index, selection) in selections.iter().enumerate() {
            let fitting = unclaimed.iter().copied().filter(|it| stands_for(it, selection));
            pairs.extend(fitting.map(|delegate| (misfit(delegate, selection), index, delegate)));
        }
        pairs.sort_by_key(|&(misfit, ..)| misfit);
        let mut is_new = vec![true; selections.len()];
        for ((.., is_edited), index, delegate) in pairs {
            let place = unclaimed.iter().position(|it| it.ifname == delegate.ifname);
            if let Some(place) = place.filter(|_| is_new[index]) {
                unclaimed.remove(place);
                is_new[index] = false;
                change.edited.extend(is_edited.then(|| delegate.ifname.clone()));
            }
        }
        unclaimed.retain(|delegate| !is_named_elsewhere(inputs, delegates, delegate));
        change.remove = unclaimed.into_iter().map(|delegate| delegate.ifname.clone()).collect();

        let named = selections.iter().filter_map(|selection| selection.interface.as_ref());
        let taken: Vec<_> = delegates.iter().map(|it| &it.ifname).chain(named).collect();
        let mut free =
            (1..).map(numbered_ifname).filter(|name| !taken.contains(&name) && !is_link(name));
        for (selection, _) in selections.iter().zip(is_new).filter(|(_, is_new)| *is_new) {
            let mut selection = selection.clone();
            selection.interface = selection.interface.or_else(|| free.next());
            change.add.push(selection);
        }
        change
    }
}

/// Whether the pod's owner may take the network away: multus's config has not given it.
pub(crate) fn is_removable(inputs: Inputs<'_>, all: &[Delegate], delegate: &Delegate) -> bool {
    let inline = inputs.config.delegates.iter().filter_map(|config| config["name"].as_str());
    all.first() != Some(delegate)
        && !delegate.marks.configured
        && !is_named_elsewhere(inputs, all, delegate)
        && !{ inline }.any(|name| name == delegate.name)
}

/// Go's records, and older ones of ours, do not mark what the config gave. That came first.
fn is_named_elsewhere(inputs: Inputs<'_>, all: &[Delegate], delegate: &Delegate) -> bool {
    let config = inputs.config;
    let gets_defaults = inputs.pod.is_none_or(|pod| !config.is_system_namespace(pod.namespace()));
    let defaults = config.default_networks.iter().filter(|_| gets_defaults);
    let mut given: Vec<_> =
        defaults.map(|name| Selection::of(config.multus_namespace(), name)).collect();
    if dialect2018::is_active(config) {
        given.extend(dialect2018::selections(inputs).unwrap_or_default());
    }
    given.iter().any(|selection| selection.to_string() == delegate.name)
        && all.iter().skip(1).find(|first| first.name == delegate.name) == Some(delegate)
}

fn stands_for(delegate: &Delegate, selection: &Selection) -> bool {
    let number = delegate.ifname.as_str().strip_prefix("net");
    delegate.is_of(selection)
        && match &selection.interface {
            Some(name) => *name == delegate.ifname,
            None => number.is_some_and(|number| number.parse::<usize>().is_ok()),
        }
}

/// The capabilities have these under the annotation's own keys.
fn was_edited(delegate: &Delegate, now: &Selection) -> bool {
    let recorded = delegate.capabilities.clone().map(Into::into);
    let then = recorded.and_then(|it| ferrule_json::from_value::<Selection>(&it).ok());
    then.is_some_and(|then| {
        let is_other_device = now.device_id.is_some() && now.device_id != then.device_id;
        then.mac != now.mac || then.ips() != now.ips() || is_other_device
    })
}

#[cfg(test)]
mod tests {
    use ferrule_cni::{Network, Request};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::config::Config;
    use crate::plan::Wanted;
    use crate::selection::parse_networks;

    /// `attached` follows the cluster network, and is in the form of an annotation.
    fn change(attached: &str, annotation: &str) -> Change {
        let config = json!({"multusNamespace": "ns", "defaultNetworks": ["given"]});
        let (request, config) = (Request::from_config(json!({})), Config::read(&config));
        let (request, config) = (&request.unwrap(), &config.unwrap());
        let delegate = |selection: Selection| {
            let network = Network::from_json(&json!({"type": "t"})).unwrap();
            let ifname = selection.interface.clone().unwrap();
            let ips: Vec<_> = selection.ips().iter().map(ToString::to_string).collect();
            let capabilities = json!({"ips": ips}).as_object().cloned();
            Delegate {
                capabilities,
                ..Wanted { selection, ..Wanted::new(network) }.to_delegate(ifname)
            }
        };
        let attached = if attached.starts_with('{') { &format!("[{attached}]") } else { attached };
        let attached = ["cluster@eth0", attached].map(|text| parse_networks(text, "ns").unwrap());
        let delegates: Vec<_> = attached.into_iter().flatten().map(delegate).collect();
        let inputs = Inputs { request, config, path: &[], pod: None, api: None };
        let selections = parse_networks(annotation, "ns").unwrap();
        Change::between(inputs, &delegates, selections, |name| name.as_str() == "net3")
    }

    fn short(selection: &Selection) -> String {
        format!("{}@{}", selection.name, selection.interface.as_ref().unwrap())
    }

    #[test]
    fn entries_keep_their_interfaces_and_new_ones_get_free_names() {
        for (attached, annotation, expected) in [
            ("a@net1,b@net2", "b,a", ""),
            ("a@net1,b@net2", "b", "-net1"),
            ("a@net1,b@net2", "c,a,b,a", "+c@net4 +a@net5"),
            ("a@net1,a@net2", "a,a@net1", ""),
            ("a@x,a@net2", "a", "-x"),
            ("", "a,b@net1", "+a@net2 +b@net1"),
            ("given@net1,given@net2", "", "-net2"),
            ("given@net1,given@net2", "given", ""),
            (
                r#"{"name": "a", "interface": "net1", "ips": ["192.0.2.1"]}, {"name": "a", "interface": "net2", "ips": ["192.0.2.2"]}"#,
                r#"[{"name": "a", "ips": ["192.0.2.2"]}]"#,
                "-net1",
            ),
            ("a@net1", "cluster", "+cluster@net2 -net1"),
        ] {
            let Change { add, remove, .. } = change(attached, annotation);
            let added = add.iter().map(|selection| format!("+{}", short(selection)));
            let all: Vec<_> = added.chain(remove.iter().map(|name| format!("-{name}"))).collect();
            assert_eq!(all.join(" "), expected, "{attached} to {annotation}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn after_each_edit_the_pod_matches_its_annotation(
            edits in prop::collection::vec(prop::collection::vec(("[abc]", any::<bool>()), 0..5), 1..5),
        ) {
            let mut attached: Vec<String> = Vec::new();
            for entries in edits {
                let entry = |(at, (name, is_named)): (usize, &(String, bool))| match is_named {
                    true => format!("{name}@{name}{at}"),
                    false => name.clone(),
                };
                let annotation = entries.iter().enumerate().map(entry).collect::<Vec<_>>().join(",");
                let Change { add, remove, .. } = change(&attached.join(","), &annotation);
                attached.retain(|it| !remove.iter().any(|name| it.ends_with(&format!("@{name}"))));
                attached.extend(add.iter().map(short));
                prop_assert_eq!(attached.len(), entries.len());
                prop_assert_eq!(change(&attached.join(","), &annotation), Change::default());
            }
        }
    }
}
