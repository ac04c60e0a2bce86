//! Files whose presence says that the cluster network's agent has started.

use std::path::Path;
use std::time::Duration;

use ferrule_cni::{Code, Error, Network};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::config::Config;
use crate::error::Result;

const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Indicator<'a> {
    path: &'a Path,
    what: &'static str,
    hint: &'static str,
}

impl<'a> Indicator<'a> {
    pub(crate) fn configured(config: &'a Config) -> Option<Self> {
        let hint = "check that the default network is ready on this node";
        Some(Self { path: config.readiness_file.as_deref()?, what: "readinessindicatorfile", hint })
    }

    /// The flannel plugin fails without this file, does not say who writes it, and ignores STATUS.
    pub(crate) fn of_flannel(network: &'a Network) -> Option<Self> {
        let (flannel, _) =
            network.plugins.iter().zip(network.types()).find(|&(_, plugin)| plugin == "flannel")?;
        let path = ferrule_json::get(flannel, "subnetFile").and_then(Value::as_str);
        let path = Path::new(path.unwrap_or("/run/flannel/subnet.env"));
        Some(Self {
            path,
            what: "flannel's subnet file",
            hint: "check that flanneld is running on this node",
        })
    }

    /// Fails if the file is not there within `timeout`.
    pub(crate) async fn wait(&self, timeout: Duration) -> Result<()> {
        let Self { path, what, hint } = self;
        let deadline = Instant::now() + timeout;
        while !path.exists() {
            if Instant::now() >= deadline {
                let message = format_args!("still waiting for {what} @ {}; {hint}", path.display());
                return Err(Error::new(Code::TRY_AGAIN, message));
            }
            sleep(POLL).await;
        }
        Ok(())
    }
}
