//! The caller's side of the protocol: running one plugin.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::sync::Notify;

use crate::lifeline::Lifeline;
use crate::log::config_warnings;
use crate::output::Output;
use crate::{Args, Attachment, Code, Error, Invalid, Verb, overlap};

/// The pause between attempts to run a binary that an installer still has open for writing.
const BUSY_PAUSE: Duration = Duration::from_millis(100);

/// Finds the binary of a config's `type`, which must be a bare file name.
pub fn find_plugin(plugin: &str, path: &[PathBuf]) -> Result<PathBuf, Error> {
    if plugin.is_empty() || plugin.contains('/') {
        return Err(Error::new(
            Code::INVALID_CONFIG,
            Invalid::new("plugin type", plugin, "name a file in CNI_PATH"),
        ));
    }
    let dirs = || path.iter().filter(|dir| !dir.as_os_str().is_empty());
    dirs().map(|dir| dir.join(plugin)).find(|file| file.is_file()).ok_or_else(|| {
        let dirs = dirs().map(|dir| dir.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let message = format_args!(
            "failed to find plugin {plugin:?} in path [{dirs}]; install it on this node"
        );
        // The config may be right, and a caller must not give up on it as on one that is refused.
        Error::new(Code::INTERNAL, message)
    })
}

/// Whether the plugin's answer to CHECK means anything. whereabouts fails each one, as "not implemented".
pub fn answers_check(plugin: &str) -> bool {
    plugin != "whereabouts"
}

/// Whether `binary` is the running program, under whatever name.
pub fn is_this_program(binary: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(binary).is_some_and(|theirs| Some(theirs) == identity(Path::new("/proc/self/exe")))
}

/// What a plugin is run with, besides its verb and config.
#[derive(Debug, Clone, Copy)]
pub struct Call<'a> {
    /// None for GC and STATUS.
    pub attachment: Option<&'a Attachment>,
    /// `CNI_ARGS`.
    pub args: &'a Args,
    /// Where plugins are looked for, and their `CNI_PATH`.
    pub path: &'a [PathBuf],
    /// How long one plugin may run.
    pub timeout: Duration,
}

impl Call<'_> {
    /// Runs a plugin and returns its stdout. A plugin's own error keeps its code.
    ///
    /// The plugin and its descendants are killed at the timeout, if the future is dropped, and if
    /// this process dies. Its stderr is copied to ours.
    pub async fn run(&self, verb: Verb, plugin: &str, config: &Value) -> Result<Vec<u8>, Error> {
        self.run_noting(verb, plugin, config, &mut Vec::new(), None).await
    }

    /// As [`run`](Self::run), and adds what the plugin says about its config to `warnings`.
    pub(crate) async fn run_noting(
        &self,
        verb: Verb,
        plugin: &str,
        config: &Value,
        warnings: &mut Vec<String>,
        waiting: Option<&Notify>,
    ) -> Result<Vec<u8>, Error> {
        let binary = find_plugin(plugin, self.path)?;
        let input = config.to_string();
        let run = self.execute(verb, &binary, input.as_bytes(), waiting);
        let outcome = match tokio::time::timeout(self.timeout, run).await {
            Err(_) => Err(Error::new(
                Code::TRY_AGAIN,
                format_args!("no answer in {:?}, so it was killed", self.timeout),
            )),
            Ok(Err(error)) => {
                Err(Error::new(Code::IO, format_args!("cannot run {}: {error}", binary.display())))
            }
            Ok(Ok(output)) => {
                let stderr = String::from_utf8_lossy(&output.stderr);
                warnings.extend(config_warnings(&stderr).map(str::to_owned));
                output.into_result()
            }
        };
        outcome.map_err(|error| error.context(format_args!("{plugin} {verb}")))
    }

    async fn execute(
        &self,
        verb: Verb,
        binary: &Path,
        input: &[u8],
        waiting: Option<&Notify>,
    ) -> io::Result<Output> {
        let attachment = self.attachment;
        let mut command = Command::new(binary);
        command
            .env("CNI_COMMAND", verb.as_str())
            .env(
                "CNI_CONTAINERID",
                attachment.map_or("", |attachment| attachment.container_id.as_str()),
            )
            .env("CNI_IFNAME", attachment.map_or("", |attachment| attachment.ifname.as_str()))
            .env(
                "CNI_NETNS",
                attachment
                    .and_then(|attachment| attachment.netns.as_deref())
                    .unwrap_or(Path::new("")),
            )
            .env("CNI_ARGS", self.args.to_string())
            .env("CNI_PATH", std::env::join_paths(self.path).map_err(io::Error::other)?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        match waiting {
            Some(_) => command.env(overlap::VARIABLE, "1"),
            None => command.env_remove(overlap::VARIABLE),
        };
        let (mut child, lifeline) = spawn(&mut command).await?;

        let stdin = child.stdin.take();
        let feed = async {
            // A plugin may exit without reading, and its answer then says more than EPIPE would.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(input).await;
            }
            std::future::pending().await
        };
        let output = tokio::select! {
            output = Output::collect(&mut child, verb == Verb::Add, waiting) => output?,
            never = feed => never,
        };
        lifeline.release()?;
        let _ = io::stderr().write_all(&output.stderr);
        Ok(output)
    }
}

async fn spawn(command: &mut Command) -> io::Result<(Child, Lifeline)> {
    loop {
        match Lifeline::spawn(command) {
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                tokio::time::sleep(BUSY_PAUSE).await
            }
            spawned => return spawned,
        }
    }
}
