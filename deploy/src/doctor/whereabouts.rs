//! Duplicates, leaks and objects that disagree, among the addresses of whereabouts.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use ferrule_cni::Request;
use ferrule_k8s::PodSummary;
use ferrule_whereabouts::{Fault, Networks, Survey, TYPE, Whereabouts};

use super::addresses::reported;
use super::networks::KnownNetwork;
use super::report::{Finding, Findings};

/// A deleted namespace can leave thousands, which must not bury the other checks.
const MAX_FINDINGS: usize = 32;

pub(super) struct Audit {
    kubeconfig: PathBuf,
    /// From before the pods were listed.
    before: Result<Survey>,
    networks: Networks,
}

impl Audit {
    pub(super) async fn begin(kubeconfig: PathBuf) -> Self {
        let before = Survey::take(&kubeconfig).await.map_err(Into::into);
        Self { kubeconfig, before, networks: Networks::default() }
    }

    pub(super) fn add(&mut self, known: &KnownNetwork) {
        for plugin in known.plugins().filter(|plugin| plugin.ipam() == TYPE) {
            if let Ok(request) = Request::from_config(plugin.0) {
                self.networks
                    .add_network(known.definition.as_ref().unwrap_or(&known.origin), &request);
            }
        }
    }

    pub(super) fn visit(&mut self, pod: &PodSummary) {
        let addresses = if pod.is_running { reported(pod) } else { Vec::new() };
        self.networks
            .add_pod(&pod.to_string(), addresses.iter().map(|(network, ip)| (&**network, *ip)));
    }

    /// Only what was so both before and after the pods were listed counts.
    pub(super) async fn finish(self) -> Findings {
        let before: HashSet<_> = self.before?.faults(&self.networks).into_iter().collect();
        let survey = Survey::take(&self.kubeconfig).await?;
        let mut faults = survey.faults(&self.networks);
        faults.retain(|fault| before.contains(fault));
        faults.sort_by_key(|fault| !fault.is_dangerous);
        let more = faults.len().saturating_sub(MAX_FINDINGS);
        let finding = |Fault { is_dangerous, message, fix, .. }| match is_dangerous {
            true => Finding::problem(message, fix),
            false => Finding::warning(message, fix),
        };
        let mut findings: Vec<_> = faults.into_iter().take(MAX_FINDINGS).map(finding).collect();
        findings.extend(
            (more > 0)
                .then(|| Finding::warning(format!("there are {more} more"), "mend these first")),
        );
        for range in survey.ranges().into_iter().filter(|range| range.used >= range.size) {
            findings.push(Finding::warning(
                format!("all {} addresses of {} are taken", range.size, range.pool),
                "widen the range",
            ));
        }
        let owed = Whereabouts::default().releases_owed();
        findings.extend((owed > 0).then(|| {
            Finding::warning(
                format!("this node has yet to release the addresses of {owed} attachments"),
                "read the installer's log",
            )
        }));
        Ok(findings)
    }
}
