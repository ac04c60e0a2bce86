//! `ferrule job`: one piece of the agent's work. The agent runs it as a [child](crate::node::child),
//! with the job on its input and the outcome on its output.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;

use anyhow::Result;
use clap::Args;
use ferrule_cni::{Code, Error, Request, dispatch};
use ferrule_multus::{Config, Delegation, Multus};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::node::{Node, NodeArgs};
use crate::output::print;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    /// A runtime's call to multus.
    Cni(Call),
    /// A controller's call for one network, with what the pod asks of it.
    Delegate(Call, Value),
    /// Follow the annotation of the pod that these `CNI_ARGS` name.
    Follow(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub env: BTreeMap<String, String>,
    pub config: Value,
}

/// What the plugin would have printed: the result of an ADD, or the CNI error.
pub(crate) type Outcome = Result<Option<Value>, Value>;

#[derive(Debug, Args)]
pub(crate) struct RunJob {
    #[command(flatten)]
    node: NodeArgs,
}

impl RunJob {
    pub(crate) async fn run(self) -> Result<()> {
        ferrule_k8s::use_built_in_resolvers();
        let job: Job = serde_json::from_reader(io::stdin().lock())?;
        let outcome = match self.node.open() {
            Ok(node) => job.run(&node).await,
            Err(error) => Err(Error::new(Code::INTERNAL, format_args!("{error:#}"))),
        };
        let outcome: Outcome = outcome.map_err(|error| json!(error));
        Ok(print(&json!(outcome).to_string())?)
    }
}

impl Job {
    async fn run(self, node: &Node) -> Result<Option<Value>, Error> {
        match self {
            Self::Cni(call) => call.to(&Multus).await,
            Self::Delegate(call, attributes) => {
                call.to(&Delegation::new(multus(node)?, attributes)).await
            }
            Self::Follow(args) => {
                let args = args.parse().map_err(|error| Error::new(Code::INTERNAL, error))?;
                Multus.follow_annotation(&Request { args, ..multus(node)? }).await.map(|()| None)
            }
        }
    }
}

impl Call {
    async fn to(&self, plugin: &impl ferrule_cni::Plugin) -> Result<Option<Value>, Error> {
        let variable = |name: &str| self.env.get(name).map(OsString::from);
        dispatch(plugin, variable, self.config.to_string().as_bytes()).await
    }
}

/// The node's multus config, as a runtime would send it.
fn multus(node: &Node) -> Result<Request, Error> {
    let config = node
        .config_file
        .as_ref()
        .and_then(|file| file.network.configs().nth(Config::position_in(&file.network)?));
    let dir = node.paths.cni_conf_dir.display();
    let missing = || Error::new(Code::TRY_AGAIN, format_args!("{dir} has no multus config yet"));
    Ok(Request { path: node.plugin_dirs(), ..Request::from_config(config.ok_or_else(missing)?)? })
}
