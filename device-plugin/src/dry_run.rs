//! `--dry-run`: what a start would offer, and why the rest would not be.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Write};

use anyhow::{Result, ensure};
use ferrule_cni::log::Log;
use serde::Serialize;
use tabwriter::TabWriter;

use crate::allocation::InfoFiles;
use crate::config::{Config, ConfigFile, Standing};
use crate::device::Device;
use crate::flags::{Flags, Format};
use crate::kubelet::read_holders;
use crate::node::Node;
use crate::plan::{Plan, PoolCounts, Verdict, WaitReason, plan};
use crate::provision::{self, Provisioner, State};

const PCI_NAMES: &str = include_str!(concat!(env!("OUT_DIR"), "/pci-names.txt"));

#[derive(Serialize)]
struct Report<'a> {
    pools: Vec<PoolRow<'a>>,
    devices: Vec<DeviceRow<'a>>,
    policies: &'a [provision::Report],
    errors: &'a [String],
    warnings: &'a [String],
}

#[derive(Serialize)]
struct PoolRow<'a> {
    resource: &'a str,
    healthy: u64,
    unhealthy: u64,
    waiting: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DeviceRow<'a> {
    id: &'a str,
    device_type: String,
    vendor: String,
    device: String,
    name: String,
    driver: Option<&'a str>,
    pf: Option<String>,
    index: Option<u32>,
    numa_node: Option<u32>,
    resource: Option<&'a str>,
    state: &'static str,
    reason: Option<String>,
}

/// Prints the report, then fails if a pool or a policy is bad, so that a pipeline can check a config.
pub(crate) async fn run(flags: &Flags, format: Format, log: &Log) -> Result<()> {
    let config = &ConfigFile::load(&flags.config_file, &flags.resource_prefix, log)?.config;
    let mut provisioner = Provisioner::new(&flags.sysfs_root, flags.node_labels.as_deref());
    provisioner.survey(config).await?;
    let devices = Node::new(&flags.sysfs_root, &flags.device_info_dir).devices(config, log).await?;
    let info_files = InfoFiles::open(&flags.device_info_dir)?;
    let holders = read_holders(&flags.kubelet_dirs()[0], !config.policies.is_empty()).await;
    let first = provisioner.decide(config, &holders, &Plan::default());
    provisioner.rehearse(&first);
    let decision = provisioner.decide(config, &holders, &Plan::default());
    let served = &config.served(decision.pools);
    let plan = plan(served, &devices, &holders, &decision.changes, &Plan::default(), &|device| {
        info_files.previous_pools(served, device)
    });

    let names: HashMap<_, _> = PCI_NAMES.lines().filter_map(|line| line.split_once(' ')).collect();
    let counts = plan.counts(served);
    let pools = served.pools.iter().map(|pool| {
        let PoolCounts { healthy, unhealthy, waiting } = counts[&pool.resource];
        PoolRow { resource: &pool.resource, healthy, unhealthy, waiting }
    });
    let report = Report {
        pools: pools.collect(),
        devices: devices
            .iter()
            .map(|device| DeviceRow::new(device, served, &plan, &names))
            .collect(),
        policies: &decision.reports,
        errors: &config.errors,
        warnings: &config.warnings,
    };
    match report.write(format, io::stdout()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    ensure!(config.errors.is_empty(), "not every pool in {} is valid", flags.config_file.display());
    let has_failed = |report: &provision::Report| report.verdict.state == State::Failed;
    ensure!(
        !decision.reports.iter().any(has_failed),
        "not every policy can be applied on this node"
    );
    Ok(())
}

impl<'a> DeviceRow<'a> {
    fn new(
        device: &'a Device,
        config: &Config,
        plan: &'a Plan,
        names: &HashMap<&str, &str>,
    ) -> Self {
        let (vendor, model) = (format!("{:04x}", device.vendor), format!("{:04x}", device.model));
        let name = names.get(&*format!("{vendor}:{model}")).map(|name| name.to_string());
        let (state, resource, reason) = match plan.verdict(&device.id) {
            Some(Verdict::Healthy(resource)) => ("healthy", Some(resource), None),
            Some(Verdict::Unhealthy(resource, fault)) => {
                ("unhealthy", Some(resource), Some(fault.to_string()))
            }
            Some(Verdict::Waiting(resource, reason)) => {
                ("waiting", Some(resource), Some(reason.to_string()))
            }
            None if plan.changing.contains(&device.id) && !device.has_vfs => {
                ("excluded", None, Some(WaitReason::Changing.to_string()))
            }
            None => ("excluded", None, Some(exclusion(config, device))),
        };
        Self {
            id: &device.id,
            device_type: device.kind.to_string(),
            name: name
                .unwrap_or_else(|| format!("{} device", names.get(&*vendor).unwrap_or(&"Unknown"))),
            vendor,
            device: model,
            driver: device.wiring.driver.as_deref(),
            pf: device
                .port
                .as_ref()
                .map(|port| port.name.clone().unwrap_or_else(|| port.address.to_string())),
            index: device.index,
            numa_node: device.numa_node,
            resource,
            state,
            reason,
        }
    }
}

/// What each pool of the device's type has against it.
fn exclusion(config: &Config, device: &Device) -> String {
    if device.has_vfs {
        return "it is a PF with VFs".into();
    }
    let pools = config.pools.iter().filter(|pool| pool.kind == device.kind);
    let reasons = pools.map(|pool| {
        let keys: Vec<_> = pool
            .selectors
            .iter()
            .filter_map(|selector| selector.rejection(device, Standing::Stranger))
            .collect();
        format!("{}: {}", pool.resource, keys.join(", "))
    });
    let reasons = reasons.collect::<Vec<_>>().join("; ");
    if reasons.is_empty() { format!("no pool has deviceType {}", device.kind) } else { reasons }
}

impl Report<'_> {
    fn write(&self, format: Format, mut out: impl Write) -> io::Result<()> {
        match format {
            Format::Table => self.write_tables(TabWriter::new(out)),
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(self)?),
        }
    }

    fn write_tables(&self, mut out: TabWriter<impl Write>) -> io::Result<()> {
        writeln!(out, "DEVICE\tIDS\tNAME\tDRIVER\tPF\tPOOL")?;
        for row @ DeviceRow { id, vendor, device, name, state, .. } in &self.devices {
            let driver = row.driver.unwrap_or("-");
            let pf = match (&row.pf, row.index) {
                (Some(pf), Some(index)) => format!("{pf}#{index}"),
                _ => "-".into(),
            };
            let pool = match (row.resource, &row.reason) {
                (resource, None) => resource.unwrap_or_default().to_owned(),
                (Some(resource), Some(reason)) => format!("{resource} ({state}: {reason})"),
                (None, Some(reason)) => format!("none ({reason})"),
            };
            writeln!(out, "{id}\t{vendor}:{device}\t{name}\t{driver}\t{pf}\t{pool}")?;
        }
        writeln!(out, "\nPOOL\tHEALTHY\tUNHEALTHY\tWAITING")?;
        for PoolRow { resource, healthy, unhealthy, waiting } in &self.pools {
            writeln!(out, "{resource}\t{healthy}\t{unhealthy}\t{waiting}")?;
        }
        if !self.policies.is_empty() {
            writeln!(out, "\nPOLICY\tPOOL\tPF\tSTATE\tDETAIL")?;
        }
        for report @ provision::Report { policy, resource, pf, verdict, .. } in self.policies {
            let (pf, state, detail) =
                (pf.as_deref().unwrap_or("-"), verdict.state, report.detail());
            let fix =
                if state == State::Failed { format!("; {}", verdict.fix) } else { String::new() };
            writeln!(out, "{policy}\t{resource}\t{pf}\t{state}\t{detail}{fix}")?;
        }
        out.flush()
    }
}
