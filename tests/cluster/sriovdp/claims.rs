//! The DRA driver on modelled VFs, with the real API server. The test plays the kubelet.

use ferrule_kubelet::dra::dra_plugin_client::DraPluginClient;
use ferrule_kubelet::dra::{Claim, Claims};
use ferrule_kubelet::plugin_registration::RegistrationStatus;
use ferrule_kubelet::plugin_registration::registration_client::RegistrationClient;
use ferrule_kubelet::{DRA_DRIVER, connect};
use ferrule_lab::{Lab, binaries, quote, wait_for};
use ferrule_pci::fake::Tree;
use serde_json::{Value, json};

#[test]
#[ignore = "needs the lab: make test"]
fn slices_follow_the_pool_and_no_vf_is_given_twice() {
    let lab = Lab::api();
    let control = lab.control();
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name);
    let tree = Tree::new(path("sys"));
    let pf = tree.function("10:00.0", 0x8086, 0x1592).driver("ice").netdev("pf");
    for number in 0..70 {
        let vf = tree.function(&format!("11:{:02x}.{}", number / 8, number % 8), 0x8086, 0x1889);
        vf.vf_of(&pf).driver("iavf").netdev(&format!("v{number}"));
    }
    let sh = |script: &str| control.sh(&format!("cd {}; {script}", dir.path().display()));
    let configure = |allocator| {
        let pool = json!({"resourceName": "a", "allocator": allocator, "selectors": {}});
        sh(&format!(
            "echo {} >draft; mv draft pools",
            quote(&json!({"resourceList": [pool]}).to_string())
        ));
    };
    let start = || {
        sh(&format!(
            "mkdir -p device-plugins plugins_registry
             {} -config-file pools -sysfs-root sys -kubelet-dir . -device-info-dir info -cdi-dir cdi \
                 -node-name model -kubeconfig $KUBECONFIG >>log 2>&1 &
             echo $! >pid",
            quote(&binaries().join("sriovdp").to_string_lossy())
        ))
    };
    let published = |sizes: &str| {
        control.until(&format!("kubectl get resourceslices -o json | jq -e '[.items[].spec.devices | length] == {sizes}'"))
    };
    lab.apply(&[json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "model"}})]);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let socket = path(&format!("plugins_registry/{DRA_DRIVER}-reg.sock"));
    let dial = || wait_for("the driver's socket", || runtime.block_on(connect(&socket)).ok());
    configure("dra");
    start();
    let mut watcher = RegistrationClient::new(dial());
    assert_eq!(sh("sleep 1; kubectl get resourceslices -o name"), "", "it is not yet registered");
    let accepted = RegistrationStatus { plugin_registered: true, error: String::new() };
    runtime.block_on(watcher.notify_registration_status(accepted)).unwrap();
    published("[64, 6]");
    let first = &lab.get("resourceslices")["items"][0]["spec"]["devices"][1];
    assert_eq!(first["name"], "0000-11-00-1");
    assert_eq!(first["attributes"]["resource.kubernetes.io/pcieRoot"]["string"], "pci0000:00");
    lab.kubectl("delete resourceslices --all");
    published("[64, 6]");

    // With no pod, nothing takes these allocations back.
    let allocate = |name: &str, device: &str| {
        let requests = json!([{"name": "vf", "exactly": {"deviceClassName": "any"}}]);
        lab.apply(&[json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim",
            "metadata": {"name": name}, "spec": {"devices": {"requests": requests}}})]);
        let result =
            json!({"request": "vf", "driver": DRA_DRIVER, "pool": "model", "device": device});
        let status = json!({"status": {"allocation": {"devices": {"results": [result]}}}});
        let patch = format!(
            "patch resourceclaim {name} --subresource status --type merge -p {}",
            quote(&status.to_string())
        );
        let uid = lab.kubectl(&format!("{patch} -o jsonpath={{.metadata.uid}}"));
        Claim { namespace: "default".into(), uid, name: name.into() }
    };
    let kubelet = || DraPluginClient::new(dial());
    let prepare = |claims: &[&Claim]| -> Vec<String> {
        let asked = Claims { claims: claims.iter().copied().cloned().collect() };
        let reply = runtime.block_on(kubelet().node_prepare_resources(asked)).unwrap().into_inner();
        claims.iter().map(|claim| reply.claims[&claim.uid].error.clone()).collect()
    };
    let unprepare = |claim: &Claim| {
        let asked = Claims { claims: vec![claim.clone()] };
        let reply =
            runtime.block_on(kubelet().node_unprepare_resources(asked)).unwrap().into_inner();
        assert_eq!(reply.claims[&claim.uid].error, "");
    };
    let [held, rival, late] = [("held", 0), ("rival", 0), ("late", 1)]
        .map(|(name, vf)| allocate(name, &format!("0000-11-00-{vf}")));
    let path_like = Claim { uid: "../x".into(), ..held.clone() };
    let errors = prepare(&[&held, &rival, &path_like]);
    assert!(
        errors[0].is_empty() && errors[1].contains("another claim") && errors[2].contains("no UID"),
        "{errors:?}"
    );
    let spec: Value = sh("cat cdi/*").parse().unwrap();
    assert!(
        spec["devices"][0]["containerEdits"]["env"]
            .as_array()
            .unwrap()
            .contains(&json!("PCIDEVICE_INTEL_COM_A=0000:11:00.0"))
    );

    // A kubelet that has lost its state prepares a claim of the same name, and never ends the old one.
    lab.kubectl("delete resourceclaim held");
    let held = allocate("held", "0000-11-00-0");
    assert_eq!(prepare(&[&held]), [""]);
    assert_eq!(sh("ls cdi"), format!("{DRA_DRIVER}-vf_{}.json", held.uid));

    // It is killed, and starts with the pool given back to the device plugin.
    sh("kill -KILL $(<pid); rm cdi/* plugins_registry/*");
    configure("devicePlugin");
    start();
    published("[]");
    let offered = |count: usize| {
        wait_for(&format!("{count} devices for the kubelet"), || {
            sh("grep -o 'listed: .*' log | tail -1 || true")
                .eq(&format!("listed: {count}"))
                .then_some(())
        })
    };
    offered(68);
    assert_eq!(prepare(&[&held, &late]), ["", ""]);
    assert_eq!(sh("ls cdi | wc -l"), "2");
    let too_late = allocate("too-late", "0000-11-00-2");
    assert!(prepare(&[&too_late])[0].contains("no DRA pool"));

    lab.kubectl("delete resourceclaims --all");
    [&held, &held, &rival, &late].into_iter().for_each(unprepare);
    offered(70);
    // The kubelet unprepares a refused claim too, so the driver must still be there.
    unprepare(&too_late);
    wait_for("the driver to end", || {
        sh("ls cdi plugins/*/claims plugins_registry | grep sriovnetwork.*[nk]$ || true")
            .is_empty()
            .then_some(())
    });
    sh("kill $(<pid)");
    lab.kubectl("delete node model");
}
