//! One libFuzzer program for all targets, so that it is linked once. `FUZZ_TARGET` picks one.

#![no_main]

use std::sync::LazyLock;

type Target = fn(&[u8]) -> Option<()>;

static TARGET: LazyLock<Target> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
        "annotation" => ferrule_multus::fuzz::annotation,
        "authority" => ferrule_device_plugin::fuzz::authority,
        "checkpoint" => ferrule_fuzz::checkpoint,
        "cni-args" => ferrule_fuzz::cni_args,
        "extended-ack" => ferrule_link::fuzz::extended_ack,
        "ipam-config" => ferrule_ipam::fuzz::config,
        "json" => ferrule_fuzz::json,
        "link-reply" => ferrule_link::fuzz::link_reply,
        "multus-config" => ferrule_multus::fuzz::config,
        "multus-record" => ferrule_multus::fuzz::record,
        "names" => ferrule_fuzz::names,
        "network" => ferrule_fuzz::network,
        "pool-config" => ferrule_device_plugin::fuzz::config,
        "result" => ferrule_fuzz::result,
        "sriov-config" => ferrule_sriov::fuzz::config,
        "sriov-record" => ferrule_sriov::fuzz::record,
        "uevent" => ferrule_link::fuzz::uevent,
        "vf-list" => ferrule_link::fuzz::vf_list,
        "whereabouts-config" => ferrule_whereabouts::fuzz::config,
        other => panic!("FUZZ_TARGET is {other:?}, which is no target"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET(input);
});
