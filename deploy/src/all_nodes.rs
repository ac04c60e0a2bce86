//! `--all-nodes`: runs a command in Ferrule's pod on every node, from a workstation.
//!
//! It goes through `kubectl`, so that it works with whatever logins and proxies the user's does.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::process::Command;

/// The name under which `kubectl ferrule` finds this program.
const PLUGIN_NAME: &str = "kubectl-ferrule";
const PODS: &str =
    r#"--output=jsonpath={range .items[*]}{.metadata.name} {.spec.nodeName}{"\n"}{end}"#;
/// Each takes a `kubectl` process.
const AT_ONCE: usize = 64;

#[derive(Debug, Args)]
#[command(next_help_heading = "The whole cluster")]
pub(crate) struct AllNodes {
    /// Ask every node, through kubectl. `kubectl ferrule` always does
    #[arg(short = 'A', long)]
    all_nodes: bool,
    /// The namespace of Ferrule's pods
    #[arg(short, long, default_value = "kube-system", value_name = "NAME")]
    namespace: String,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// How long a node may take to answer
    #[arg(long, default_value = "60", value_name = "SECONDS")]
    timeout: u16,
}

pub(crate) struct Answers<T> {
    /// With each node's name, in order.
    pub answered: Vec<(String, T)>,
    pub silent: Vec<Silent>,
}

#[derive(Serialize)]
pub(crate) struct Silent {
    pub node: String,
    pub error: String,
}

impl AllNodes {
    pub(crate) fn is_asked(&self) -> bool {
        let program = std::env::args_os().next().unwrap_or_default();
        self.all_nodes || Path::new(&program).ends_with(PLUGIN_NAME)
    }

    /// Runs `ferrule` with these arguments and `--output=json` on each node, side by side.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        kubeconfig: Option<&Path>,
        arguments: &[&str],
    ) -> Result<Answers<T>> {
        let pods = self.pods(kubeconfig).await?;
        let asks = pods.lines().map(|line| self.ask_one(kubeconfig, line, arguments));
        let mut all: Vec<_> = stream::iter(asks).buffer_unordered(AT_ONCE).collect().await;
        // During an upgrade a node can have two pods.
        all.sort_by_key(|(node, answer)| (node.clone(), answer.is_err()));
        all.dedup_by(|(a, _), (b, _)| a == b);

        let mut answers = Answers { answered: Vec::new(), silent: Vec::new() };
        for (node, answer) in all {
            match answer {
                Ok(answer) => answers.answered.push((node, answer)),
                Err(error) => answers.silent.push(Silent { node, error: format!("{error:#}") }),
            }
        }
        Ok(answers)
    }

    /// The first answer, to a question that every node answers alike.
    pub(crate) async fn ask_any<T: DeserializeOwned>(
        &self,
        kubeconfig: Option<&Path>,
        arguments: &[&str],
    ) -> Result<T> {
        let pods = self.pods(kubeconfig).await?;
        let mut answers =
            stream::iter(pods.lines().map(|line| self.ask_one(kubeconfig, line, arguments)))
                .buffer_unordered(2);
        let mut last = Err(anyhow!("no node was asked"));
        while last.is_err()
            && let Some((_, answer)) = answers.next().await
        {
            last = answer;
        }
        last
    }

    /// A line for each, with its name and its node's.
    async fn pods(&self, kubeconfig: Option<&Path>) -> Result<String> {
        let list = ["get", "pods", "--selector=app.kubernetes.io/name=ferrule", PODS];
        let pods = self.kubectl(kubeconfig, &list).await.context("cannot list Ferrule's pods")?;
        let namespace = &self.namespace;
        ensure!(
            !pods.is_empty(),
            "the namespace {namespace} has no pod of Ferrule's; give --namespace"
        );
        Ok(pods)
    }

    async fn ask_one<T: DeserializeOwned>(
        &self,
        kubeconfig: Option<&Path>,
        line: &str,
        arguments: &[&str],
    ) -> (String, Result<T>) {
        let (pod, node) = line.split_once(' ').unwrap_or((line, ""));
        let exec = ["exec", pod, "--container=installer", "--", "ferrule"];
        let reply =
            self.kubectl(kubeconfig, &[&exec, arguments, &["--output=json"]].concat()).await;
        let answer = reply.and_then(|reply| Ok(serde_json::from_str(&reply)?));
        (if node.is_empty() { format!("pod/{pod}") } else { node.into() }, answer)
    }

    /// Gives what it prints. `doctor` prints its findings and then fails, so only failure with no output is an error.
    async fn kubectl(&self, kubeconfig: Option<&Path>, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new("kubectl");
        command.arg(format!("--namespace={}", self.namespace));
        command.args(self.context.iter().map(|name| format!("--context={name}")));
        command.args(kubeconfig.iter().flat_map(|file| [Path::new("--kubeconfig"), file]));
        let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(Duration::from_secs(self.timeout.into()), output).await;
        let output = output.map_err(|_| anyhow!("no answer in {} s", self.timeout))?;
        let output = output.context("cannot run kubectl, which must be on PATH")?;
        if !output.status.success() && output.stdout.is_empty() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            bail!(
                "{}",
                complaint
                    .lines()
                    .rfind(|line| !line.starts_with("command terminated"))
                    .unwrap_or("kubectl failed")
            );
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
