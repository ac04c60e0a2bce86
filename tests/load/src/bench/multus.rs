//! multus with do-nothing delegates: a cluster network, and one network from the pod's annotation.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::api_floor;
use super::programs::{Programs, memory};
use super::table::{OURS, Table};
use crate::call::{Call, Daemon, await_that, shell};

const WORK: &str = "/run/work";
const NETNS: &str = "/run/netns/bench";
const BURST: usize = 100;
const ROUNDS: usize = 200;
const BURSTS: usize = 5;
/// Both daemons send events after ADD has returned, which must not slow the next subject.
const AFTERMATH: Duration = Duration::from_millis(50);
const AGENT: &str = "Ferrule with its agent";
const THICK: &str = "Go thick";

struct Subject {
    name: &'static str,
    plugin: PathBuf,
    config: Value,
    daemon: Option<Daemon>,
}

pub(super) fn measure(programs: &Programs, table: &mut Table) -> Result<()> {
    let kubeconfig = Path::new(&env::var("LAB_RUN")?).join("share/pki/multus.kubeconfig");
    let uids = set_stage()?;
    let subjects = subjects(programs, &kubeconfig)?;
    let floor = api_floor::Floor::new(&kubeconfig)?;

    for round in 0..ROUNDS {
        let work = "multus ADD + DEL";
        for subject in &subjects {
            let time = subject.call(round % BURST, &uids).cycle()?;
            add_time(table, work, subject.name, time);
            if subject.daemon.is_some() {
                thread::sleep(AFTERMATH);
            }
        }
        table.add_time(work, "floor: its API requests alone", floor.requests(round)?);
        table.add_time(work, "floor: its six processes alone", processes()?);
    }
    for round in 0..ROUNDS / 10 {
        for subject in subjects.iter().filter(|subject| subject.daemon.is_none()) {
            table.add_memory(
                "multus peak RSS",
                subject.name,
                peak_rss(subject.call(round, &uids))?,
            );
        }
    }
    for _ in 0..BURSTS {
        for subject in &subjects {
            let calls: Vec<_> = (0..BURST).map(|pod| subject.call(pod, &uids)).collect();
            burst(subject.name, &calls, table)?;
            table.add_memory("100 calls in flight, PSS", subject.name, in_flight(subject, &calls)?);
            if let Some(Daemon(daemon)) = &subject.daemon {
                let name = if subject.name == AGENT { OURS } else { subject.name };
                table.add_memory("The daemon's idle RSS", name, memory(daemon.id(), "Rss:")?);
            }
        }
    }
    Ok(())
}

/// The agent's times go in a group of their own, so that they get ratios too.
fn add_time(table: &mut Table, work: &str, subject: &str, time: Duration) {
    if subject != AGENT {
        table.add_time(work, subject, time);
    }
    let name = match subject {
        AGENT => OURS,
        OURS => "Ferrule with no agent",
        THICK => THICK,
        _ => return,
    };
    table.add_time(&format!("{work}, agent up"), name, time);
}

/// ADD and DEL each start multus and two delegates. Here all three do nothing.
fn processes() -> Result<Duration> {
    let noop = Call::new(format!("{WORK}/bin/noop").into(), cluster_network(), "floor", NETNS);
    (0..3).map(|_| noop.cycle()).sum()
}

fn cluster_network() -> Value {
    json!({"cniVersion": "1.0.0", "name": "cluster", "type": "noop"})
}

/// Makes the namespace, the delegate, the NAD and pods that no scheduler takes; gives the pods' UIDs.
fn set_stage() -> Result<Vec<String>> {
    shell(&format!("ip netns add bench; mkdir {WORK}/bin"))?;
    fs::copy(env::current_exe()?.with_file_name("noop"), format!("{WORK}/bin/noop"))?;
    let pods = (0..BURST).map(|pod| {
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": format!("bench-{pod}"), "annotations": {"k8s.v1.cni.cncf.io/networks": "second"}},
            "spec": {"schedulerName": "none", "containers": [{"name": "main", "image": ferrule_lab::IMAGE}]},
        })
    });
    let nad = ferrule_lab::nad("second", None, &json!({"cniVersion": "1.0.0", "type": "noop"}));
    let items: Vec<_> = pods.chain([nad]).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    fs::write(format!("{WORK}/objects.json"), list.to_string())?;
    let create =
        format!(r#"kubectl create -f {WORK}/objects.json -o 'jsonpath={{.metadata.uid}} '"#);
    Ok(shell(&create)?.split_whitespace().map(String::from).collect())
}

fn subjects(programs: &Programs, kubeconfig: &Path) -> Result<Vec<Subject>> {
    let thin = |name, plugin| {
        let config = json!({
            "cniVersion": "1.0.0",
            "name": "multus",
            "type": "multus",
            "kubeconfig": kubeconfig,
            "cniDir": format!("{WORK}/{name}"),
            "binDir": format!("{WORK}/bin"),
            "delegates": [cluster_network()],
        });
        Subject { name, plugin, config, daemon: None }
    };
    let mut subjects = vec![thin(OURS, programs.ours.join("multus"))];
    lend_service_account(kubeconfig)?;
    let agent = Path::new(WORK).join("multus-daemon");
    symlink(programs.ours.join("ferrule"), &agent)?;
    subjects.push(thick(AGENT, &agent, programs.ours.join("multus"))?);
    subjects.extend(programs.peer("multus").map(|plugin| thin("Go thin", plugin)));
    if let Some((daemon, shim)) = programs.peer("multus-daemon").zip(programs.peer("multus-shim")) {
        subjects.push(thick(THICK, &daemon, shim)?);
    }
    Ok(subjects)
}

/// Its fixed path lies in the lab's own `/run`.
fn lend_service_account(kubeconfig: &Path) -> Result<()> {
    let pki = kubeconfig.parent().context("no folder")?;
    let secrets = Path::new("/run/secrets/kubernetes.io/serviceaccount");
    fs::create_dir_all(secrets)?;
    fs::copy(pki.join("ca.crt"), secrets.join("ca.crt"))?;
    let tokens = fs::read_to_string(pki.join("tokens.csv"))?;
    let token = tokens.lines().find_map(|line| Some(line.split_once(",multus,")?.0));
    Ok(fs::write(secrets.join("token"), token.context("no token for multus")?)?)
}

/// Starts a daemon as thick multus's DaemonSet would.
fn thick(name: &'static str, daemon: &Path, plugin: PathBuf) -> Result<Subject> {
    let home = format!("{WORK}/{}", name.replace(' ', "-"));
    fs::create_dir_all(format!("{home}/net.d"))?;
    fs::write(format!("{home}/net.d/10-cluster.conf"), cluster_network().to_string())?;
    let settings = json!({
        "cniVersion": "1.0.0",
        "socketDir": format!("{home}/socket/"),
        "daemonSocketDir": format!("{home}/socket/"),
        "cniDir": format!("{home}/state"),
        "binDir": format!("{WORK}/bin"),
        "cniConfigDir": format!("{home}/net.d"),
        "multusAutoconfigDir": format!("{home}/net.d"),
        "multusConfigFile": "auto",
    });
    fs::write(format!("{home}/daemon.json"), settings.to_string())?;
    let log = format!("{home}/daemon.log");
    let daemon = Command::new(daemon)
        .args(["-config", &format!("{home}/daemon.json")])
        .envs([("KUBERNETES_SERVICE_HOST", "192.0.2.1"), ("KUBERNETES_SERVICE_PORT", "443")])
        // Go's exits if it cannot name its user.
        .env("USER", "root")
        .stdout(Stdio::null())
        .stderr(File::create(&log)?)
        .spawn()?;
    let daemon = Some(Daemon(daemon));
    let mut config = Value::Null;
    await_that("a daemon to write its config", || {
        let read = |end| fs::read(format!("{home}/net.d/00-multus.{end}"));
        let text = read("conf").or_else(|_| read("conflist")).unwrap_or_default();
        config = serde_json::from_slice(&text).unwrap_or_default();
        Ok(config.is_object())
    })
    .with_context(|| format!("{name}: {}", fs::read_to_string(&log).unwrap_or_default()))?;
    // A runtime gives a list's plugin the list's name and version.
    if let Some(mut plugin) = config.pointer("/plugins/0").cloned() {
        ["name", "cniVersion"].into_iter().for_each(|key| plugin[key] = config[key].take());
        config = plugin;
    }
    Ok(Subject { name, plugin, config, daemon })
}

impl Subject {
    fn call(&self, pod: usize, uids: &[String]) -> Call {
        let (container, uid) = (format!("sandbox-{pod}"), &uids[pod]);
        Call {
            interface: "eth0",
            path: format!("{WORK}/bin").into(),
            args: format!(
                "IgnoreUnknown=1;K8S_POD_NAMESPACE=default;K8S_POD_NAME=bench-{pod};\
                 K8S_POD_INFRA_CONTAINER_ID={container};K8S_POD_UID={uid}"
            ),
            ..Call::new(self.plugin.clone(), self.config.clone(), &container, NETNS)
        }
    }
}

/// Of an ADD, in KiB. GNU time measures it, since a child inherits the peak of a larger parent.
fn peak_rss(call: Call) -> Result<f64> {
    let report = format!("{WORK}/rss");
    let wrapper = ["time", "-f", "%M", "-o", &report].map(String::from).into();
    Call { wrapper, ..call.clone() }.run("ADD")?;
    call.run("DEL")?;
    Ok(fs::read_to_string(report)?.trim().parse()?)
}

fn burst(subject: &str, calls: &[Call], table: &mut Table) -> Result<()> {
    let start = Instant::now();
    let failures: u32 = thread::scope(|scope| {
        let threads: Vec<_> = calls.iter().map(|call| scope.spawn(|| call.run("ADD"))).collect();
        threads.into_iter().map(|thread| u32::from(!matches!(thread.join(), Ok(Ok(_))))).sum()
    });
    add_time(table, "100 ADDs at once", subject, start.elapsed());
    table.add("100 ADDs at once, failures", subject, failures.into());
    calls.iter().try_for_each(|call| call.run("DEL").map(drop))
}

/// The summed PSS, in KiB, of all calls (and the daemon) while each waits for its first delegate.
fn in_flight(subject: &Subject, calls: &[Call]) -> Result<f64> {
    let bin = Path::new(WORK).join("bin");
    fs::create_dir(bin.join("waiting"))?;
    let gate = File::create(bin.join("gate"))?;
    gate.lock()?;
    let mut children = Vec::new();
    // One by one, since Go's thin plugin fails most calls of a burst.
    for call in calls {
        children.push(call.start("ADD")?);
        await_that("a delegate to start", || {
            Ok(bin.join("waiting").join(&call.container).exists())
        })?;
    }
    let pids = children.iter().chain(subject.daemon.iter().map(|daemon| &daemon.0)).map(Child::id);
    let total = pids.map(|pid| memory(pid, "Pss:")).sum();

    fs::remove_file(bin.join("gate"))?;
    drop(gate);
    for (child, call) in children.into_iter().zip(calls) {
        child.wait_with_output()?;
        call.run("DEL")?;
    }
    fs::remove_dir_all(bin.join("waiting"))?;
    total
}
