//! A service account's token that expires and is rotated, against the real API server.

use ferrule_lab::{Lab, binaries, quote};
use serde_json::json;

use crate::release::{deploy, findings};

/// The API server issues no token for less than ten minutes, so this signs one with the lab's own
/// key. With the server's minute of leeway, it is good for ten more seconds.
const SHORT_TOKEN: &str = r#"
    encode() { basenc --base64url -w0 | tr -d =; }
    uid=$(kubectl -n kube-system get serviceaccount ferrule -o jsonpath='{.metadata.uid}')
    claims=$(jq -nc --arg uid "$uid" --arg issuer https://kubernetes.default.svc '(now | floor) as $now | {
        iss: $issuer, aud: [$issuer], sub: "system:serviceaccount:kube-system:ferrule",
        iat: ($now - 650), nbf: ($now - 650), exp: ($now - 50),
        "kubernetes.io": {namespace: "kube-system", serviceaccount: {name: "ferrule", uid: $uid}}}')
    text=$(printf '{"alg":"ES256"}' | encode).$(printf %s "$claims" | encode)
    signature=$(printf %s "$text" | openssl dgst -sha256 -sign "$LAB_RUN/share/pki/service-accounts.key" |
        openssl asn1parse -inform DER | awk -F: '/INTEGER/ { printf "%64s", $NF }' | tr ' ' 0 | basenc -d --base16 | encode)
    printf %s "$text.$signature""#;

/// Publishes the token on standard input as the kubelet does, by swapping one link.
const ROTATE: &str = r#"
    cd /run/work/account; new=$(mktemp -d ..XXXX)
    cat >"$new/token"; cp "$LAB_RUN/share/pki/ca.crt" "$new"
    ln -s "$new" ..next; mv -T ..next ..data"#;

#[test]
#[ignore = "needs the lab: make test-slow"]
fn pods_start_again_once_an_expired_token_is_rotated() {
    let lab = Lab::api();
    let control = lab.control();
    control.sh(&format!(
        "helm template ferrule {} -n kube-system --kube-version 1.34.0 -s templates/rbac.yaml | kubectl apply -f -
         kubectl run waiting --image none
         cd /run/work; mkdir account conf bin; ln -s ..data/token ..data/ca.crt account; ip netns add pod",
        deploy("chart")
    ));
    control.write("/run/work/bin/primary", "#!/bin/sh\necho '{\"cniVersion\": \"0.4.0\"}'");
    let primary = json!({"cniVersion": "0.4.0", "name": "primary", "type": "primary"});
    control.write("/run/work/conf/10-primary.conf", &primary.to_string());
    control.sh_with(ROTATE, &control.sh(SHORT_TOKEN));

    let folders = "--cni-conf-dir /run/work/conf --cni-bin-dir /run/work/bin --sriov-state-dir /run/work/sriov";
    let ferrule = quote(&binaries().join("ferrule").to_string_lossy());
    let settings = json!({"cniDir": "/run/work/multus", "apiTimeout": 2});
    control.sh(&format!(
        "chmod +x /run/work/bin/primary
         {ferrule} install {folders} --service-account-dir /run/work/account --api-server https://192.0.2.1 \
             --multus-config '{settings}' >/run/work/log 2>&1 &"
    ));
    control.until("test -e /run/work/conf/00-multus.conf");
    let add = "CNI_COMMAND=ADD CNI_CONTAINERID=c$RANDOM CNI_NETNS=/run/netns/pod CNI_IFNAME=eth0 \
        CNI_PATH=/run/work/bin CNI_ARGS='K8S_POD_NAMESPACE=default;K8S_POD_NAME=waiting' \
        /run/work/bin/multus </run/work/conf/00-multus.conf";
    let token =
        || findings(&control.json(&format!("{ferrule} doctor {folders} -o json || true")), "token");
    control.sh(add);

    let refusal = control.until(&format!("if {add}; then false; fi"));
    assert!(refusal.contains("Unauthorized"), "{refusal}");
    assert!(token()[0].contains("has expired"));

    control.sh_with(ROTATE, &lab.kubectl("-n kube-system create token ferrule"));
    control.sh(add);
    assert_eq!(token(), [""; 0]);
}
