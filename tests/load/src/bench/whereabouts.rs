//! Cluster-wide addresses: many ADDs at once, and one ADD and DEL in pools of growing size.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::programs::Programs;
use super::table::{OURS, Table};
use crate::call::{Call, shell};

const AT_ONCE: usize = 200;
const BURSTS: usize = 3;
const ROUNDS: usize = 10;
const SIZES: [usize; 3] = [10, 1_000, 5_000];
const KUBECTL: &str = "kubectl --namespace kube-system";

struct Bench {
    /// On a real disk, as a node's records are.
    dir: PathBuf,
    serial: usize,
}

pub(super) fn measure(programs: &Programs, table: &mut Table) -> Result<()> {
    let mut bench =
        Bench { dir: Path::new(&env::var("LAB_RUN")?).join("share/scratch"), serial: 0 };
    let subjects = programs.both("whereabouts");
    // Ferrule has the chart's credential. Go needs other rights, and has the administrator's.
    let credentials = [bench.dir.join("whereabouts.kubeconfig"), env::var("KUBECONFIG")?.into()];
    for ((_, plugin), kubeconfig) in subjects.iter().zip(credentials) {
        let flat = json!({"kubernetes": {"kubeconfig": kubeconfig}});
        fs::write(bench.flat_file(plugin), flat.to_string())?;
    }
    for _ in 0..BURSTS {
        for (subject, plugin) in &subjects {
            bench.burst(plugin, 20, subject, table)?;
        }
        // Only Ferrule's calls know which node they are on.
        bench.burst(&subjects[0].1, 1, "Ferrule, all on one node", table)?;
        bench.burst(&subjects[0].1, AT_ONCE, "Ferrule, each on its own node", table)?;
    }
    for size in SIZES {
        // Each has a pool of its own, since Ferrule's writes would make Go's faster.
        for (subject, plugin) in &subjects {
            bench.clear()?;
            bench.fill(size)?;
            for _ in 0..ROUNDS {
                let time = bench.call(plugin, 0, "198.18.0.0/16").cycle()?;
                table.add_time(&format!("whereabouts ADD + DEL, {size} taken"), subject, time);
            }
            let left = shell(&format!(
                "{KUBECTL} get ippool 198.18.0.0-16 -o json | jq '.spec.allocations | length'"
            ))?;
            ensure!(left == size.to_string(), "{subject} left {left} entries of {size}");
        }
    }
    Ok(())
}

impl Bench {
    fn flat_file(&self, plugin: &Path) -> PathBuf {
        self.dir.join(plugin.to_string_lossy().replace('/', "_"))
    }

    fn call(&mut self, plugin: &Path, node: usize, range: &str) -> Call {
        self.serial += 1;
        let ipam = json!({"type": "whereabouts", "range": range, "configuration_path": self.flat_file(plugin)});
        let config = json!({"cniVersion": "1.0.0", "name": "bench", "ipam": ipam});
        let mut call =
            Call::new(plugin.into(), config, &format!("{:064x}", self.serial), "/run/netns/none");
        call.args = format!("K8S_POD_NAMESPACE=default;K8S_POD_NAME=pod{}", self.serial);
        let state = format!("FERRULE_WHEREABOUTS_STATE_DIR={}/node{node}", self.dir.display());
        call.wrapper = ["env", "CNI_NETNS_OVERRIDE=1", &state].map(Into::into).into();
        call
    }

    fn burst(
        &mut self,
        plugin: &Path,
        nodes: usize,
        subject: &str,
        table: &mut Table,
    ) -> Result<()> {
        self.clear()?;
        let calls: Vec<_> =
            (0..AT_ONCE).map(|pod| self.call(plugin, pod % nodes, "198.18.0.0/22")).collect();
        let start = Instant::now();
        let running = calls.iter().map(|call| call.start("ADD")).collect::<Result<Vec<_>>>()?;
        let outputs = running
            .into_iter()
            .map(|child| child.wait_with_output())
            .collect::<Result<Vec<_>, _>>()?;
        table.add_time(&format!("{AT_ONCE} whereabouts ADDs at once"), subject, start.elapsed());
        let address = |output: &std::process::Output| {
            Some(serde_json::from_slice::<Value>(&output.stdout).ok()?["ips"].get(0)?.to_string())
        };
        let bad = AT_ONCE - outputs.iter().filter_map(address).collect::<HashSet<_>>().len();
        table.add("Of those, the ADDs that failed or share an address", subject, bad as f64);
        ensure!(bad == 0 || !subject.starts_with(OURS), "{bad} ADDs failed or share an address");
        Ok(())
    }

    fn clear(&self) -> Result<()> {
        let all = "/apis/whereabouts.cni.cncf.io/v1alpha1/namespaces/kube-system";
        shell(&format!(
            "for kind in ippools overlappingrangeipreservations; do kubectl delete --raw {all}/$kind; done
             {KUBECTL} delete lease whereabouts --ignore-not-found; rm -rf '{}'/node*",
            self.dir.display()
        ))
        .map(drop)
    }

    fn fill(&self, size: usize) -> Result<()> {
        let entry = |offset| {
            (
                format!("{offset}"),
                json!({"id": format!("f{offset:063x}"), "podref": format!("default/old{offset}"), "ifname": "net1"}),
            )
        };
        let spec = json!({"range": "198.18.0.0/16", "allocations": (1..=size).map(entry).collect::<Map<_, _>>()});
        let pool = json!({"apiVersion": "whereabouts.cni.cncf.io/v1alpha1", "kind": "IPPool", "metadata": {"name": "198.18.0.0-16"}, "spec": spec});
        fs::write("/run/work/pool", pool.to_string())?;
        shell(&format!("{KUBECTL} create --validate=false -f /run/work/pool")).map(drop)
    }
}
