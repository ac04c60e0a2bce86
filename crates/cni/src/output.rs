//! What a plugin printed, and whether that is a success.

use std::io;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Child;
use tokio::sync::Notify;

use crate::overlap::SIGN;
use crate::{Code, Error};

/// How much is kept of the start of stderr, and of its end.
const STDERR_PART: usize = 32 << 10;
/// How long a plugin's children get to close its pipes after it has ended.
const GRACE: Duration = Duration::from_millis(100);

pub(crate) struct Output {
    status: ExitStatus,
    stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

/// The error object of the specification.
#[derive(Deserialize)]
struct Reported {
    code: Option<Code>,
    msg: String,
    #[serde(default)]
    details: String,
}

impl Output {
    /// Reads until the plugin has ended. A daemon that it leaves behind may keep the pipes open for ever.
    ///
    /// `waiting` is notified if the plugin says that only waiting remains.
    pub(crate) async fn collect(
        child: &mut Child,
        expects_result: bool,
        waiting: Option<&Notify>,
    ) -> io::Result<Self> {
        let (mut out, mut err) = (child.stdout.take(), child.stderr.take());
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        // One byte over the limit, so that the parser refuses the text as too large.
        let limit = ferrule_json::MAX_BYTES + 1;
        let status = {
            let mut read = pin!(async {
                let errors = drain(&mut err, &mut stderr, STDERR_PART, STDERR_PART);
                let result = async {
                    if let Some((waiting, out)) = waiting.zip(out.as_mut()) {
                        out.take(SIGN.len() as u64).read_to_end(&mut stdout).await?;
                        if stdout == SIGN {
                            stdout.clear();
                            waiting.notify_one();
                        }
                    }
                    drain(&mut out, &mut stdout, limit, 0).await
                };
                tokio::try_join!(result, errors)
            });
            tokio::select! {
                closed = &mut read => closed.and(child.wait().await)?,
                status = child.wait() => {
                    tokio::time::timeout(GRACE, read).await.ok().transpose()?;
                    status?
                }
            }
        };
        // A wrapper script may leave it to a child, such as `tee`, to pass the result on.
        if expects_result && status.success() && stdout.is_empty() {
            drain(&mut out, &mut stdout, limit, 0).await?;
        }
        Ok(Self { status, stdout, stderr })
    }

    /// Stdout, unless the plugin failed. One that prints an error has failed, whatever its exit status.
    pub(crate) fn into_result(self) -> Result<Vec<u8>, Error> {
        let Self { status, stdout, stderr } = self;
        let reported = ferrule_json::from_slice::<Reported>(&stdout).ok();
        let code = reported.as_ref().and_then(|error| error.code).filter(|code| code.0 != 0);
        if status.success() && code.is_none() {
            return Ok(stdout);
        }
        let Some(Reported { msg, details, .. }) = reported else {
            let said = [&stderr, &stdout].into_iter().find(|text| !text.trim_ascii().is_empty());
            let said = said.map_or("no message".into(), |text| String::from_utf8_lossy(text));
            return Err(Error::new(Code::INTERNAL, format_args!("{status}: {said}")));
        };
        let error = Error::new(code.unwrap_or(Code::INTERNAL), msg);
        Err(if details.is_empty() { error } else { error.and(details) })
    }
}

/// Keeps the first `head` bytes and the last `tail`. It reads all, so that the writer never blocks.
async fn drain(
    pipe: &mut Option<impl AsyncRead + Unpin>,
    kept: &mut Vec<u8>,
    head: usize,
    tail: usize,
) -> io::Result<()> {
    let Some(pipe) = pipe else { return Ok(()) };
    loop {
        kept.reserve(4096);
        if pipe.read_buf(kept).await? == 0 {
            return Ok(());
        }
        if kept.len() > head + tail {
            kept.drain(head..kept.len() - tail);
        }
    }
}
