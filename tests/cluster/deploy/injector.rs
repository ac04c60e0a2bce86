//! The requests that the chart's admission policy adds, on the real API server.

use ferrule_lab::{IMAGE, Lab, nad};
use serde_json::{Value, json};

use crate::release::deploy;

const NETWORKS: &str = "k8s.v1.cni.cncf.io/networks";

fn pod(networks: &str, limits: &[Value]) -> Value {
    let container = |(at, limits)| json!({"name": format!("c{at}"), "image": IMAGE, "resources": {"limits": limits}});
    let containers: Value = limits.iter().enumerate().map(container).collect();
    let metadata = json!({"name": "a", "namespace": "tenant", "annotations": {NETWORKS: networks}});
    let spec = json!({"containers": containers, "automountServiceAccountToken": false});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// Each container's limits, which its requests must equal.
#[track_caller]
fn limits(pod: &Value) -> Value {
    let of = |container: &Value| {
        assert_eq!(container["resources"]["limits"], container["resources"]["requests"]);
        container["resources"]["limits"].clone()
    };
    pod["spec"]["containers"].as_array().unwrap().iter().map(of).collect()
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_pod_gets_the_requests_that_its_networks_need() {
    let lab = Lab::api();
    let control = lab.control();
    lab.admit_multus();
    let render = format!(
        "helm template ferrule {} --kube-version 1.34.0 --set injector.enabled=true",
        deploy("chart")
    );
    assert!(control.run(&render).stderr.contains("--feature-gates=MutatingAdmissionPolicy=true"));
    let namespace =
        |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let network = |namespace: &str, name, resource| {
        let mut network = nad(name, resource, &json!({"type": "sriov"}));
        network["metadata"]["namespace"] = namespace.into();
        network
    };
    lab.apply(&[
        namespace("tenant"),
        namespace("private"),
        network("tenant", "red", Some("x.io/a")),
        network("tenant", "redder", Some("x.io/a")),
        network("tenant", "blue", Some("x.io/b")),
        network("tenant", "plain", None),
        network("default", "red", Some("x.io/b")),
        network("kube-system", "red", Some("x.io/b")),
        network("private", "red", Some("x.io/b")),
    ]);
    // The pod's own namespace is bound twice here.
    control.sh(&format!(
        "{render} --set 'injector.sharedNamespaces={{default,tenant}}' -s templates/injector.yaml \
             --set 'dra.enabled=true,pools[0].resourcePrefix=x.io,pools[0].resourceName=a,pools[0].allocator=dra,pools[0].selectors.drivers[0]=a' \
             --api-versions admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy | kubectl apply -f -"
    ));
    let create = "kubectl create --dry-run=server --validate=false -o json -f -";
    let admit = |pod: &Value| -> Value {
        serde_json::from_str(&control.sh_with(create, &pod.to_string())).unwrap()
    };
    let none = [Value::Null];
    control.write("/run/work/pod", &pod("red,kube-system/red", &none).to_string());
    control.until(&format!(
        "{create} </run/work/pod | jq -e '.spec.containers[0].resources.limits | length == 2'"
    ));

    let (a, b) =
        (|n: u32| json!({"x.io/a": n.to_string()}), |n: u32| json!({"x.io/b": n.to_string()}));
    for (networks, expected) in [
        ("red", a(1)),
        (" red@x , tenant/red@y,redder,plain,", a(3)),
        ("default/red", b(1)),
        ("red,blue,default/red", json!({"x.io/a": "1", "x.io/b": "2"})),
        (
            "[{\"name\": \"red\"},\n {\"ips\": [\"name\"], \"Name\": \"red\", \"namespace\": \"\"}]",
            a(2),
        ),
        (
            r#"[{"cni-args": {"name": "blue", "k": {"namespace": "}"}}, "namespace": "default", "name": "red"}]"#,
            b(1),
        ),
        (r#"[{"name": "plain", "cni-args": {"name": "red"}}]"#, Value::Null),
        (r#"[{"name": "red"}, {"name": "red""#, Value::Null),
        (r#"[{"name": "red", "cni-args": {"a": {"b": {"c": {"d": 1}}}}}]"#, Value::Null),
        ("plain", Value::Null),
        ("private/red", Value::Null),
        ("reddest", Value::Null),
    ] {
        let admitted = admit(&pod(networks, &none));
        assert_eq!(limits(&admitted), json!([expected]), "{networks}");
        assert_eq!(admitted["spec"]["volumes"].is_null(), expected.is_null(), "{networks}");
    }
    let many =
        json!(vec![json!({"name": "red", "interface": "data0", "ips": ["192.0.2.1/24"]}); 16]);
    assert_eq!(limits(&admit(&pod(&many.to_string(), &none))), json!([a(16)]));

    for (had, expected) in [
        ([a(1), a(1)], [a(1), a(1)]),
        ([a(5), Value::Null], [a(5), Value::Null]),
        ([Value::Null, a(1)], [Value::Null, a(2)]),
    ] {
        let admitted = admit(&pod("red,redder", &had));
        assert_eq!(limits(&admitted), json!(expected));
        assert_eq!(
            admitted["spec"]["containers"][1]["volumeMounts"][0]["mountPath"],
            "/etc/podnetinfo"
        );
        assert_eq!(admit(&admitted)["spec"], admitted["spec"], "a copy of the pod gets no more");
    }
    let mut claiming = pod("red,blue", &none);
    claiming["spec"]["resourceClaims"] = json!([{"name": "vf", "resourceClaimName": "vf"}]);
    assert_eq!(limits(&admit(&claiming)), json!([b(1)]), "its claims stand for the DRA pool");
    let mut other = pod("", &none);
    other["metadata"]["annotations"] = json!({"v1.multus-cni.io/default-network": "red"});
    assert_eq!(limits(&admit(&other)), json!([b(1)]));
    other["metadata"]["annotations"].take();
    let untouched = admit(&other);
    assert!(
        untouched["metadata"]["annotations"].is_null() && untouched["spec"]["volumes"].is_null()
    );
    assert_eq!(limits(&untouched), json!(none));
}
