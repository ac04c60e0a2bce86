//! One call of the CNI plugin.

use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ferrule_cni::Verb;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde_json::Value;

use super::node::Node;
use super::programs::Programs;
use crate::process::{Process, contents, last_words, memory_file};

/// The VF's name in a pod.
pub(crate) const IFNAME: &str = "net1";

/// What ADD and DEL are both given.
pub(crate) struct Attachment {
    pub container_id: String,
    pub netns: PathBuf,
    /// The VF's name in the pod.
    pub ifname: &'static str,
    pub config: Value,
    /// With one, the calls go to its multus.
    pub node: Option<Arc<Node>>,
}

/// How a call ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Reply {
    /// With its standard output.
    Success(String),
    /// With the plugin's message.
    Failure(String),
    /// It was still running at the limit.
    Killed(Duration),
}

impl Reply {
    pub(crate) fn error(&self) -> Option<String> {
        match self {
            Self::Success(_) => None,
            Self::Failure(message) => Some(message.clone()),
            Self::Killed(limit) => Some(format!("killed after {} ms", limit.as_millis())),
        }
    }
}

impl Programs {
    /// Runs `sriov` or `multus` for at most `limit`, and gives the time from its start to its exit.
    pub(crate) fn call(
        &self,
        verb: Verb,
        attachment: &Attachment,
        limit: Duration,
    ) -> Result<(Reply, Duration)> {
        let (mut stdin, stdout, stderr) = (memory_file()?, memory_file()?, memory_file()?);
        stdin.write_all(attachment.config.to_string().as_bytes())?;
        stdin.rewind()?;
        let node = attachment.node.as_deref();
        let dirs = node.map(|node| node.dir.clone()).into_iter().chain(self.cni_dirs());
        let program = if node.is_some() { &self.multus } else { &self.sriov };
        let mut command = Command::new(program.as_ref().context("the plugin is not in --bin-dir")?);
        command
            .env("CNI_COMMAND", verb.to_string())
            .env("CNI_CONTAINERID", &attachment.container_id)
            .env("CNI_NETNS", &attachment.netns)
            .env("CNI_IFNAME", node.map_or(attachment.ifname, |_| Node::IFNAME))
            .env("CNI_PATH", std::env::join_paths(dirs)?)
            .env_remove("CNI_ARGS")
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);

        let start = Instant::now();
        let mut process = match node {
            Some(node) => {
                command.env("CNI_ARGS", Node::cni_args(&attachment.container_id));
                Process::spawn_in(&mut command, &node.netns)?
            }
            None => Process::spawn(&mut command)?,
        };
        let exit = pidfd_open(Pid::from_child(&process.0), PidfdFlags::empty())?;
        let timeout = limit.try_into()?;
        retry_on_intr(|| poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&timeout)))?;
        let took = start.elapsed();
        let reply = match process.0.try_wait()? {
            None => Reply::Killed(limit),
            Some(status) if status.success() => Reply::Success(contents(&stdout)?),
            Some(status) => Reply::Failure(match cni_error(&contents(&stdout)?) {
                Some(message) => message,
                None => format!("{status}: {}", last_words(&contents(&stderr)?)),
            }),
        };
        Ok((reply, took))
    }
}

fn cni_error(stdout: &str) -> Option<String> {
    let error: Value = serde_json::from_str(stdout).ok()?;
    let text = format!("{} {}", error["msg"].as_str()?, error["details"].as_str().unwrap_or(""));
    Some(last_words(&text.replace('\n', " ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The shell stands in for `sriov`, and takes the config for its script.
    fn run(script: &str, limit: Duration) -> Reply {
        let dir = tempfile::tempdir().unwrap();
        let programs = Programs {
            dir: dir.path().into(),
            sriov: Some("/bin/sh".into()),
            sriovdp: None,
            multus: None,
        };
        std::fs::write(dir.path().join("script"), script).unwrap();
        // A JSON string is a quoted word to the shell.
        let config = format!("$(. {}/script)", dir.path().display()).into();
        let attachment = Attachment {
            container_id: "c1".into(),
            netns: "/ns".into(),
            ifname: IFNAME,
            config,
            node: None,
        };
        programs.call(Verb::Add, &attachment, limit).unwrap().0
    }

    #[test]
    fn a_plugin_that_hangs_is_killed_and_one_that_crashes_is_quoted() {
        let limit = Duration::from_millis(50);
        assert_eq!(run("sleep 60", limit), Reply::Killed(limit));
        let crash = run("echo $CNI_COMMAND $CNI_CONTAINERID >&2; kill -9 $$", limit * 1000);
        assert_eq!(crash, Reply::Failure("signal: 9 (SIGKILL): ADD c1".into()));
    }

    #[test]
    fn a_cni_error_becomes_one_line() {
        let error = r#"{"code": 999, "msg": "no\nVF", "details": "at all"}"#;
        assert_eq!(cni_error(error).as_deref(), Some("no VF at all"));
        assert_eq!(cni_error("panic: oops"), None);
    }
}
