//! Certificates that kubectl accepts, and some that it does not, against OpenSSL's server.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use ferrule_k8s::{Client, Error};
use serde_json::{Value, json};

/// `own` is signed by itself and is a CA. `client` has no extension, which makes it version 1.
const MAKE: &str = r#"
    key="-newkey ec -nodes -pkeyopt ec_paramgen_curve"
    self() { openssl req -x509 $key:$2 -subj /CN=$1 -keyout $1.key -out $1.crt -addext subjectAltName=IP:$3; }
    signed() {
        openssl req $key:P-256 -subj /CN=$1 -keyout $1.key |
            openssl x509 -req -CA $2.crt -CAkey $2.key -days $3 -out $1.crt ${4:+-extfile $4}
    }
    self own P-256 127.0.0.1; self other P-256 127.0.0.1; self misnamed P-256 192.0.2.1; self wide P-521 127.0.0.1
    echo subjectAltName=IP:127.0.0.1 >leaf.ext
    signed leaf own 1 leaf.ext; signed client own 1; signed under-wide wide 1 leaf.ext
    signed expired own 0 leaf.ext; sleep 1.1
"#;

/// What keeps the client from an answer, if anything does.
async fn refusal(dir: &Path, server: &str, authority: &str, user: Value) -> Option<String> {
    let demand = if user.is_null() { "" } else { "-Verify 1 -verify_return_error -CAfile own.crt" };
    let flags = format!(
        "-accept 127.0.0.1:0 -naccept 1 -www -cert {server}.crt -key {server}.key {demand}"
    );
    let mut openssl = Command::new("timeout")
        .args(["60", "openssl", "s_server"])
        .args(flags.split_whitespace())
        .current_dir(dir)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(openssl.stdout.take().unwrap()).lines().map_while(Result::ok);
    let url = lines.find_map(|line| Some(format!("https://{}", line.strip_prefix("ACCEPT ")?)));
    let cluster =
        json!({"server": url.unwrap(), "certificate-authority": format!("{authority}.crt")});
    let kubeconfig = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    });
    std::fs::write(dir.join("kubeconfig"), kubeconfig.to_string()).unwrap();
    let client = Client::from_kubeconfig(&dir.join("kubeconfig")).unwrap();
    let error = client.pod("ns", "pod").await.unwrap_err();
    drop(client);
    tokio::task::spawn_blocking(move || openssl.wait()).await.unwrap().unwrap();
    // The server's answer is a web page.
    (!matches!(error, Error::Undecodable(_))).then(|| error.to_string())
}

#[tokio::test]
async fn what_go_accepts_is_accepted_and_the_server_is_still_verified() {
    let dir = tempfile::tempdir().unwrap();
    let made = Command::new("sh").args(["-ec", MAKE]).current_dir(&dir).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    let version_1 = json!({"client-certificate": "client.crt", "client-key": "client.key"});
    for (server, authority, user, expected) in [
        ("leaf", "own", Value::Null, None),
        ("leaf", "own", version_1, None),
        ("own", "own", Value::Null, None),
        ("leaf", "leaf", Value::Null, None),
        ("leaf", "other", Value::Null, Some("UnknownIssuer")),
        ("other", "own", Value::Null, Some("invalid peer certificate")),
        ("misnamed", "misnamed", Value::Null, Some("not valid for name")),
        ("expired", "expired", Value::Null, Some("expired")),
        ("wide", "wide", Value::Null, Some("P-521")),
        ("under-wide", "wide", Value::Null, Some("P-521")),
    ] {
        match (refusal(dir.path(), server, authority, user).await, expected) {
            (None, None) => {}
            (Some(cause), Some(expected)) if cause.contains(expected) => {}
            (found, _) => panic!("{server} under {authority}: {found:?}"),
        }
    }
}
