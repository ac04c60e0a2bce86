//! `ferrule status`: which pod has which VF.

mod addresses;
mod cluster;
mod node;
mod row;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;

use self::addresses::Addresses;
use self::row::{HEADER, Row};
use crate::all_nodes::AllNodes;
use crate::node::NodeArgs;
use crate::output::{Format, print, print_json, table};

#[derive(Debug, Args)]
pub(crate) struct Status {
    /// How to print it
    #[arg(short, long, default_value = "table")]
    output: Format,
    /// Instead, show the ranges of whereabouts and who has each address
    #[arg(long)]
    addresses: bool,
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
        if self.addresses {
            return self.show_addresses().await.map(|()| ExitCode::SUCCESS);
        }
        if self.cluster.is_asked() {
            let answers = self.cluster.ask(self.kubeconfig.as_deref(), &["status"]).await?;
            return cluster::show(answers, self.output);
        }
        let node = self.node.open()?;
        let rows = node::rows(&node).await?;
        match self.output {
            Format::Json => print_json(&rows)?,
            Format::Table if rows.is_empty() => print("This node has no VF.")?,
            Format::Table => print(&table(HEADER, rows.iter().map(Row::line))?)?,
        }
        if let Some(kubeconfig) =
            node.paths.whereabouts_kubeconfig().filter(|_| self.output == Format::Table)
        {
            match Addresses::read(&kubeconfig).await {
                Ok(addresses) => print(&format!("\n{}", addresses.ranges()?))?,
                Err(error) => eprintln!("cannot read the ranges of whereabouts: {error}"),
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn show_addresses(self) -> Result<()> {
        let addresses: Addresses = if self.cluster.is_asked() {
            self.cluster.ask_any(self.kubeconfig.as_deref(), &["status", "--addresses"]).await?
        } else {
            let kubeconfig = self.node.open()?.paths.whereabouts_kubeconfig();
            Addresses::read(&kubeconfig.context(
                "Ferrule's whereabouts is not on this node; set the chart's whereabouts.enabled",
            )?)
            .await?
        };
        Ok(match self.output {
            Format::Json => print_json(&addresses),
            Format::Table => print(&format!("{}\n\n{}", addresses.ranges()?, addresses.holders()?)),
        }?)
    }
}
