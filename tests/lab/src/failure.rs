//! What a failure leaves its reader: the cause, the last lines of the logs, and what to try.

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use std::{io, panic, thread};

use crate::host::{Host, quote};
use crate::node::Node;
use crate::{console, layout, step};

const LAST_LINES: usize = 8;
const ANSWER_LIMIT: Duration = Duration::from_secs(30);

const ON_NODE: &str = "ip -d address; ip route; ip netns; find /var/lib/cni /etc/cni -type f
                       tail -n 200 /var/log/pods/*/*/*.log; journalctl --no-pager -n 3000";
const ON_CONTROL: &str = r#"cp "$LAB_RUN"/logs/* .; kubectl --request-timeout 5s describe pods -A >pods.txt
                            kubectl --request-timeout 5s events -A --types Warning"#;

/// Runs a command of the lab. The helpers that it shares with the tests fail by panicking, which
/// here becomes a plain message and an exit status.
pub(crate) fn plainly(command: impl FnOnce() -> ExitCode + panic::UnwindSafe) -> ExitCode {
    panic::set_hook(Box::new(|failure| {
        let cause = failure.payload_as_str().unwrap_or("no reason was given").trim_end();
        match step::awaited() {
            Some(what) => eprintln!("\nFAILED while waiting for {what}.\n{cause}"),
            None => eprintln!("\nFAILED: {cause}"),
        }
    }));
    panic::catch_unwind(command).unwrap_or(ExitCode::FAILURE)
}

/// Saves the logs, since the next test wipes them, and shows how they end.
pub(crate) fn explain(nodes: &[Node]) {
    let test = thread::current().name().unwrap_or("unnamed").replace("::", ".");
    let folder = layout::cache().join("failures").join(test);
    match save(nodes, &folder) {
        Ok(()) => eprintln!("\nThe whole logs are in {}.", folder.display()),
        Err(error) => eprintln!("\nThe logs could not be saved in {}: {error}.", folder.display()),
    }
    eprintln!(
        "What to try: end other heavy work and run the command again. On a slow machine, LAB_WAIT=600 \
         gives each command and wait ten minutes. `make lab-up` and `dist/lab shell` let you look around."
    );
}

fn save(nodes: &[Node], folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let ask = |host: &Host, script: &str| {
        let output = host.within(ANSWER_LIMIT).submit(&format!("set +e; {script}"), "").ok()?;
        fs::write(folder.join(format!("{}.txt", host.name())), &output.stdout).ok()?;
        Some(output)
    };
    for node in nodes {
        match ask(node, ON_NODE) {
            Some(end) => show_end(&format!("{}'s journal", node.name()), &end.stdout),
            None => {
                for log in ["console", "qemu"] {
                    let heading = format!("{}'s {log} log", node.name());
                    show_end(&heading, &console::read(&node.log(log)));
                }
            }
        }
    }
    let on_control = format!("cd {} && {{ {ON_CONTROL}; }}", quote(&folder.to_string_lossy()));
    match ask(&Host::control(), &on_control) {
        Some(end) if end.ok() => show_end("the cluster's warnings", &end.stdout),
        _ => {
            for log in ["kube-apiserver", "supervisor"] {
                let text = console::read(&layout::logs().join(format!("{log}.log")));
                show_end(&format!("the log of {log}"), &text);
            }
        }
    }
    Ok(())
}

fn show_end(heading: &str, text: &str) {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    if !lines.is_empty() {
        eprintln!("\nThe end of {heading}:");
    }
    for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
        eprintln!("    {line:.200}");
    }
}
