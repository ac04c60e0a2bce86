//! Giving a device the driver that a claim asks for, or its own again. It blocks until that is done.

use anyhow::{Context, Result, ensure};
use ferrule_pci::{Function, Sysfs, is_userspace_driver};

use crate::device::Usage;
use crate::node::current_usage;

/// Stands for the driver that the kernel would choose.
const DEFAULT_DRIVER: &str = "default";

pub(super) fn is_served_by(wanted: &str, driver: &str) -> bool {
    wanted == driver || wanted == DEFAULT_DRIVER && !is_userspace_driver(driver)
}

pub(super) fn bind(sysfs: &Sysfs, function: &Function, to: &str) -> Result<()> {
    if function.driver()?.is_some_and(|present| is_served_by(to, &present)) {
        return Ok(());
    }
    let usage = current_usage(sysfs, function)?;
    ensure!(usage == Usage::Idle, "{usage}");
    if to == DEFAULT_DRIVER {
        function.bind_default()?;
        return function.driver()?.map(drop).context("no driver that is loaded takes it");
    }
    ferrule_link::request_module(to);
    Ok(function.bind(to)?)
}
