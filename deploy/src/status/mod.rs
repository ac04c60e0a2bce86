//! `ferrule status`: which pod has which VF.

mod cluster;
mod node;
mod row;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use self::row::{HEADER, Row};
use crate::all_nodes::AllNodes;
use crate::node::NodeArgs;
use crate::output::{Format, print, print_json, table};

#[derive(Debug, Args)]
pub(crate) struct Status {
    /// How to print it
    #[arg(short, long, default_value = "table")]
    output: Format,
    /// With --all-nodes, the kubeconfig for kubectl
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    cluster: AllNodes,
    #[command(flatten)]
    node: NodeArgs,
}

impl Status {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        if self.cluster.is_asked() {
            let answers = self.cluster.ask(self.kubeconfig.as_deref(), &["status"]).await?;
            return cluster::show(answers, self.output);
        }
        let rows = node::rows(&self.node.open()?).await?;
        match self.output {
            Format::Json => print_json(&rows)?,
            Format::Table if rows.is_empty() => print("This node has no VF.")?,
            Format::Table => print(&table(HEADER, rows.iter().map(Row::line))?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
