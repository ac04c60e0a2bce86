//! The caller's side of the protocol: running one plugin.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::lifeline::Lifeline;
use crate::{Args, Attachment, Code, Error, Invalid, Verb};

/// How much of a plugin's stderr is kept.
const MAX_STDERR: usize = 64 << 10;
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
        Error::new(Code::INVALID_CONFIG, message)
    })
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
        let binary = find_plugin(plugin, self.path)?;
        let input = config.to_string();
        let outcome =
            match tokio::time::timeout(self.timeout, self.execute(verb, &binary, input.as_bytes()))
                .await
            {
                Err(_) => Err(Error::new(
                    Code::TRY_AGAIN,
                    format_args!("no answer in {:?}, so it was killed", self.timeout),
                )),
                Ok(Err(error)) => Err(Error::new(
                    Code::IO,
                    format_args!("cannot run {}: {error}", binary.display()),
                )),
                Ok(Ok((status, stdout, _))) if status.success() => Ok(stdout),
                Ok(Ok((status, stdout, stderr))) => Err(failure(status, &stdout, &stderr)),
            };
        outcome.map_err(|error| error.context(format_args!("{plugin} {verb}")))
    }

    async fn execute(
        &self,
        verb: Verb,
        binary: &Path,
        input: &[u8],
    ) -> io::Result<(ExitStatus, Vec<u8>, Vec<u8>)> {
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
        let (mut child, lifeline) = spawn(&mut command).await?;

        let stdin = child.stdin.take();
        let feed = async {
            // A plugin may exit without reading, and its answer then says more than EPIPE would.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(input).await;
            }
        };
        // One byte over the limit, so that the parser refuses the text as too large.
        let stdout = drain(child.stdout.take(), ferrule_json::MAX_BYTES + 1);
        let stderr = drain(child.stderr.take(), MAX_STDERR);
        let ((), stdout, stderr, status) = tokio::join!(feed, stdout, stderr, child.wait());
        let (status, stdout, stderr) = (status?, stdout?, stderr?);
        lifeline.release()?;
        let _ = io::stderr().write_all(&stderr);
        Ok((status, stdout, stderr))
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

/// Keeps the first `limit` bytes and discards the rest, so that the writer never blocks.
async fn drain(pipe: Option<impl AsyncRead + Unpin>, limit: usize) -> io::Result<Vec<u8>> {
    let mut kept = Vec::new();
    if let Some(mut pipe) = pipe {
        (&mut pipe).take(limit as u64).read_to_end(&mut kept).await?;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    }
    Ok(kept)
}

fn failure(status: ExitStatus, stdout: &[u8], stderr: &[u8]) -> Error {
    #[derive(Deserialize)]
    struct Reported {
        code: Option<Code>,
        msg: String,
        #[serde(default)]
        details: String,
    }
    match ferrule_json::from_slice(stdout) {
        Ok(Reported { code, msg, details }) => {
            let error = Error::new(code.filter(|code| code.0 != 0).unwrap_or(Code::INTERNAL), msg);
            if details.is_empty() { error } else { error.and(details) }
        }
        Err(_) => {
            let said = [stderr, stdout].into_iter().find(|text| !text.trim_ascii().is_empty());
            let said = String::from_utf8_lossy(said.unwrap_or(b"no message"));
            Error::new(Code::INTERNAL, format_args!("{status}: {said}"))
        }
    }
}
