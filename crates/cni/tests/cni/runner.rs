use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use ferrule_cni::{Args, Call, Code, Error, Network, Verb};
use serde_json::{Value, json};
use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(60);

/// A folder of shell scripts, each of which runs in it.
fn plugins(scripts: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, script) in scripts {
        let path = dir.path().join(name);
        fs::write(&path, format!("#!/bin/sh\ncd \"${{0%/*}}\"\n{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    dir
}

async fn with_call<T>(
    dir: &TempDir,
    timeout: Duration,
    run: impl AsyncFnOnce(&Call<'_>) -> T,
) -> T {
    run(&Call { attachment: None, args: &Args::default(), path: &[dir.path().into()], timeout })
        .await
}

async fn run(dir: &TempDir, timeout: Duration) -> Result<Vec<u8>, Error> {
    with_call(dir, timeout, async |call| {
        call.run(Verb::Add, "p", &json!({"pad": "x".repeat(200_000)})).await
    })
    .await
}

async fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIMEOUT);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[tokio::test]
async fn a_failure_is_one_line_with_the_plugins_code() {
    for (script, code, message) in [
        (r#"printf %s '{"code": 11, "msg": "a\nb", "details": "c"}'; exit 1"#, 11, "p ADD: a b; c"),
        (
            r#"echo '{"cniVersion": "1.0.0", "code": 7, "msg": "but exits 0"}'"#,
            7,
            "p ADD: but exits 0",
        ),
        ("echo oops; exit 2", 999, "p ADD: exit status: 2: oops"),
        ("kill -KILL $$", 999, "p ADD: signal: 9 (SIGKILL): no message"),
    ] {
        assert_eq!(
            run(&plugins(&[("p", script)]), TIMEOUT).await,
            Err(Error::new(Code(code), message))
        );
    }
    let hung = run(&plugins(&[("p", "sleep 100")]), Duration::from_millis(50)).await;
    assert_eq!(
        hung,
        Err(Error::new(Code::TRY_AGAIN, "p ADD: no answer in 50ms, so it was killed"))
    );
    let flood = run(&plugins(&[("p", "head -c 5000000 /dev/zero")]), TIMEOUT).await.unwrap();
    assert_eq!(flood.len(), ferrule_json::MAX_BYTES + 1);
}

#[tokio::test]
async fn an_abandoned_plugins_descendants_die_and_a_finished_ones_live() {
    let dir = plugins(&[("p", "sleep 100 & echo $! >new; mv new child; wait")]);
    let child = dir.path().join("child");
    tokio::select! {
        outcome = run(&dir, TIMEOUT) => panic!("{outcome:?}"),
        () = until(|| child.exists()) => {}
    }
    // A zombie has no descriptors.
    let stdout = format!("/proc/{}/fd/1", fs::read_to_string(child).unwrap().trim());
    until(|| !Path::new(&stdout).exists()).await;

    let daemon = "(for i in $(seq 6000); do [ -e go ] && break; sleep 0.01; done; touch alive) >/dev/null 2>&1 &";
    let dir = plugins(&[("p", daemon)]);
    run(&dir, TIMEOUT).await.unwrap();
    fs::write(dir.path().join("go"), "").unwrap();
    until(|| dir.path().join("alive").exists()).await;
}

#[tokio::test]
async fn a_binary_that_is_being_installed_is_waited_for() {
    let dir = plugins(&[("p", "echo done")]);
    let writer = fs::File::options().append(true).open(dir.path().join("p")).unwrap();
    let (output, ()) = tokio::join!(biased; run(&dir, TIMEOUT), async { drop(writer) });
    assert_eq!(output.unwrap(), b"done\n");
}

#[tokio::test]
async fn a_list_chains_results_and_its_del_goes_on_after_a_failure() {
    let log = "cat >>log; echo >>log";
    let first = format!(r#"{log}; echo '{{"ip4": {{"ip": "10.0.0.2/24"}}}}'"#);
    let dir =
        plugins(&[("a", &first), ("b", &format!("{log}; echo '{{}}'; [ $CNI_COMMAND = ADD ]"))]);
    let config = json!({"cniVersion": "0.3.1", "cniVersions": ["0.4.0", "9.0.0"], "name": "n", "plugins": [
        {"type": "a", "Name": "own"}, {"type": "b", "capabilities": {"mac": true, "ips": false}},
    ]});
    let network = Network::from_json(&config).unwrap();
    assert_eq!(Network::from_json(&network.to_json()).unwrap().plugins, network.plugins);
    let capabilities = json!({"mac": "m", "ips": []}).as_object().unwrap().clone();
    with_call(&dir, TIMEOUT, async |call| {
        network.add(call, &capabilities).await.unwrap();
        network.gc(call, &[]).await.unwrap();
        network.status(call).await.unwrap();
        assert!(
            network
                .del(call, &capabilities, None)
                .await
                .unwrap_err()
                .to_string()
                .starts_with("b DEL")
        );
    })
    .await;
    let log = fs::read_to_string(dir.path().join("log")).unwrap();
    let [add_a, add_b, del_b, del_a] =
        &log.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>()[..]
    else {
        panic!("{log}")
    };
    assert_eq!(*add_a, json!({"cniVersion": "0.4.0", "name": "n", "type": "a"}));
    assert_eq!(add_b["prevResult"]["ips"], json!([{"version": "4", "address": "10.0.0.2/24"}]));
    assert_eq!((&del_b["runtimeConfig"], del_a), (&json!({"mac": "m"}), add_a));
}

#[tokio::test]
async fn a_lists_del_says_try_again_if_any_of_its_plugins_does() {
    let failing = |code| format!(r#"echo '{{"code": {code}, "msg": "no"}}'; exit 1"#);
    let dir = plugins(&[("busy", &failing(11)), ("bad", &failing(7)), ("odd", &failing(100))]);
    for (types, code) in [(["busy", "bad"], 11), (["bad", "busy"], 11), (["bad", "odd"], 100)] {
        let list = json!({"name": "n", "plugins": types.map(|plugin| json!({"type": plugin}))});
        let network = Network::from_json(&list).unwrap();
        let del = async |call: &Call<'_>| network.del(call, &Default::default(), None).await;
        let message = format!("{} DEL: no; {} DEL: no", types[1], types[0]);
        assert_eq!(with_call(&dir, TIMEOUT, del).await, Err(Error::new(Code(code), message)));
    }
}

#[tokio::test]
async fn the_error_of_a_plugin_that_says_much_keeps_its_first_and_last_lines() {
    let script = "exec >&2; echo first; seq 20000; echo the cause; exit 1";
    let message = run(&plugins(&[("p", script)]), TIMEOUT).await.unwrap_err().to_string();
    assert!(message.contains(": first 1 2") && message.ends_with("20000 the cause"), "{message}");
}

#[tokio::test]
async fn an_answer_counts_though_a_child_keeps_the_pipes_or_writes_it_late() {
    let waits = "for i in $(seq 6000); do [ -e p ] || break; sleep 0.01; done";
    for script in [format!("echo '{{}}'; ({waits}) <&0 &"), "(sleep 0.3; echo '{}') &".into()] {
        assert_eq!(run(&plugins(&[("p", &script)]), TIMEOUT / 2).await.unwrap(), b"{}\n");
    }
}
