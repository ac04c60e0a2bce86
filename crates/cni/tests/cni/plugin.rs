use ferrule_cni::{AddResult, Attachment, Code, Error, Plugin, Request, ValidAttachment, dispatch};
use serde_json::{Value, json};

/// Fails with code 100 and a message that tells what it was given.
struct Echo;

fn echo(text: String) -> Result<(), Error> {
    Err(Error::new(Code(100), text))
}

impl Plugin for Echo {
    const ABOUT: &str = "echo";

    async fn add(&self, _: &Request, _: &Attachment) -> Result<AddResult, Error> {
        AddResult::from_json(&json!({"ips": [{"address": "10.0.0.2/24"}]}))
    }

    async fn del(&self, request: &Request, attachment: &Attachment) -> Result<(), Error> {
        echo(format!("del {:?} [{}]", attachment.netns, request.args))
    }

    async fn check(&self, request: &Request, _: &Attachment) -> Result<(), Error> {
        echo(format!(
            "check {:?} {:?}",
            request.path,
            request.prev_result()?.map(|result| result.ips.len())
        ))
    }

    async fn gc(&self, _: &Request, valid: &[ValidAttachment]) -> Result<(), Error> {
        echo(format!("gc {}", valid.len()))
    }

    async fn status(&self, _: &Request) -> Result<(), Error> {
        Ok(())
    }
}

/// `changes` is `NAME=value` for the variables that differ from a good call's.
async fn call(verb: &str, changes: &[&str], config: &str) -> Result<Option<Value>, Error> {
    let command = format!("CNI_COMMAND={verb}");
    let usual = [
        &command,
        "CNI_CONTAINERID=c",
        "CNI_IFNAME=eth0",
        "CNI_NETNS=/n",
        "CNI_PATH=/a:/b",
        "CNI_ARGS=A=1",
    ];
    let env = |name: &str| {
        changes.iter().chain(&usual).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    };
    dispatch(&Echo, |name| env(name).map(Into::into), config.as_bytes()).await
}

#[tokio::test]
async fn a_config_with_no_name_or_version_gets_the_oldest_result() {
    let expected = json!({"cniVersion": "0.1.0", "ip4": {"ip": "10.0.0.2/24"}, "dns": {}});
    assert_eq!(call("ADD", &[], "{}").await, Ok(Some(expected)));
    assert_eq!(call("STATUS", &[], r#"{"CNIVERSION": "1.1.0"}"#).await, Ok(None));
    let versions = call("VERSION", &[], "").await.unwrap().unwrap();
    assert_eq!(
        versions["supportedVersions"],
        json!(["0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"])
    );
}

#[tokio::test]
async fn each_call_reaches_its_verb_or_fails_with_the_specifications_code() {
    let gc = |rest: &str| format!(r#"{{"cniVersion": "1.1.0"{rest}}}"#);
    let cases: &[(&str, &[&str], &str, u32, &str)] = &[
        ("DEL", &[], "{}", 100, r#"del Some("/n") [A=1]"#),
        ("DEL", &["CNI_NETNS=", "CNI_ARGS=junk"], "{}", 100, "del None []"),
        (
            "CHECK",
            &[],
            r#"{"cniVersion": "0.4.0", "prevResult": {}}"#,
            100,
            r#"check ["/a", "/b"] Some(0)"#,
        ),
        ("GC", &[], &gc(r#", "cni.dev/valid-attachments": null"#), 100, "gc 0"),
        (
            "GC",
            &[],
            &gc(r#", "cni.dev/attachments": [{"containerID": "c", "ifname": "e"}]"#),
            100,
            "gc 1",
        ),
        ("GC", &[], &gc(""), 7, "GC needs"),
        ("GC", &[], r#"{"cniVersion": "1.0.0"}"#, 1, "does not allow GC"),
        ("CHECK", &[], r#"{"cniVersion": "0.3.1"}"#, 1, "does not allow CHECK"),
        ("ADD", &[], r#"{"cniVersion": "0.5.0"}"#, 1, "incompatible CNI versions"),
        ("ADD", &[], r#"{"name": "../x"}"#, 7, "invalid network name"),
        ("ADD", &[], "{", 6, "line 1 column 1"),
        ("ADD", &[], "null", 6, "not a JSON object"),
        ("ADD", &["CNI_NETNS="], "{}", 4, "CNI_NETNS is missing"),
        ("ADD", &["CNI_CONTAINERID=../x"], "{}", 4, "invalid container ID"),
        ("ADD", &["CNI_IFNAME=a/b"], "{}", 4, "invalid interface name"),
        ("ADD", &["CNI_ARGS=junk"], "{}", 4, "write KEY=VALUE"),
        ("ADD", &["CNI_NETNS=/proc/self/ns/net"], "{}", 8, "own network namespace"),
        ("add", &[], "{}", 4, "invalid verb"),
    ];
    for (verb, changes, config, code, part) in cases {
        let error = call(verb, changes, config).await.unwrap_err();
        assert!(
            error.code() == Code(*code) && error.to_string().contains(part),
            "{part}: {error:?}"
        );
    }
}
