//! Calling a CNI plugin as a runtime does.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// One attachment's plugin, config and variables.
#[derive(Clone)]
pub(crate) struct Call {
    /// A program to run the plugin under, with its arguments; usually none.
    pub(crate) wrapper: Vec<String>,
    pub(crate) plugin: PathBuf,
    pub(crate) config: Value,
    pub(crate) container: String,
    pub(crate) netns: String,
    pub(crate) interface: &'static str,
    pub(crate) args: String,
    pub(crate) path: PathBuf,
}

impl Call {
    /// A call whose helpers lie beside the plugin.
    pub(crate) fn new(plugin: PathBuf, config: Value, container: &str, netns: &str) -> Self {
        let path = plugin.parent().map(PathBuf::from).unwrap_or_default();
        let (container, netns) = (container.into(), netns.into());
        let (wrapper, args) = Default::default();
        Self { wrapper, plugin, config, container, netns, interface: "net1", args, path }
    }

    pub(crate) fn start(&self, verb: &str) -> Result<Child> {
        let mut command = match self.wrapper.split_first() {
            Some((program, arguments)) => {
                let mut command = Command::new(program);
                command.args(arguments).arg(&self.plugin);
                command
            }
            None => Command::new(&self.plugin),
        };
        let mut child = command
            .env("CNI_COMMAND", verb)
            .env("CNI_CONTAINERID", &self.container)
            .env("CNI_NETNS", &self.netns)
            .env("CNI_IFNAME", self.interface)
            .env("CNI_ARGS", &self.args)
            .env("CNI_PATH", &self.path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot run {}", self.plugin.display()))?;
        child.stdin.take().context("no stdin")?.write_all(self.config.to_string().as_bytes())?;
        Ok(child)
    }

    /// Runs a verb that must succeed, and gives its output.
    pub(crate) fn run(&self, verb: &str) -> Result<String> {
        let output = self.start(verb)?.wait_with_output()?;
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        ensure!(output.status.success(), "{} {verb}: {}", self.plugin.display(), text.trim());
        Ok(text)
    }

    /// The time of an ADD and its DEL.
    pub(crate) fn cycle(&self) -> Result<Duration> {
        let start = Instant::now();
        self.run("ADD")?;
        self.run("DEL")?;
        Ok(start.elapsed())
    }
}

/// Runs a shell script that must succeed, and gives its output.
pub(crate) fn shell(script: &str) -> Result<String> {
    let output = Command::new("sh").args(["-ec", script]).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "failed: {script}");
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// A process that is ended when this is dropped.
pub(crate) struct Daemon(pub(crate) Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Polls every millisecond until `done`, for at most a minute.
pub(crate) fn await_that(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !done()? {
        ensure!(Instant::now() < deadline, "waited a minute for {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
