//! Undoing a claim from its record alone, since the claim itself may be gone.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use ferrule_cni::files;
use ferrule_kubelet::{ClaimedDevice, Rebinding};
use ferrule_pci::{Error, Sysfs};
use tokio::task::spawn_blocking;

use super::binding::{bind, is_served_by};
use super::driver::Driver;
use crate::allocation::ClaimSpec;

pub(super) async fn unprepare(driver: &Driver, uid: &str) -> Result<()> {
    let _turn = driver.turn(uid).await?;
    undo(driver, uid).await
}

/// For a caller that has the claim's turn. The record goes last, so that a failure is retried.
/// A claim that has none is a success.
pub(super) async fn undo(driver: &Driver, uid: &str) -> Result<()> {
    let devices = match driver.store.record(uid) {
        // A retry would not mend it, and the pod could never end.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
            driver.log().error(format_args!("{error}; a driver that it changed stays"));
            Vec::new()
        }
        record => record?.map(|record| record.devices).unwrap_or_default(),
    };
    let sysfs = Sysfs::new(&driver.registrar.allocator.sysfs_root);
    let restore_all = move || {
        let each = devices.iter().map(|it| {
            restore(&sysfs, it).with_context(|| format!("cannot give {} its driver back", it.id))
        });
        // One failure must not keep the others from being put back.
        each.reduce(Result::and).unwrap_or(Ok(()))
    };
    spawn_blocking(restore_all).await??;
    ClaimSpec::new(&driver.settings.cdi_dir, uid).save()?;
    files::remove(&driver.store.record_path(uid))?;
    driver.ask_for_rescan();
    Ok(())
}

/// A reboot, or someone else, may have given it a third driver, which stays.
fn restore(sysfs: &Sysfs, device: &ClaimedDevice) -> Result<()> {
    let Some(Rebinding { from, to }) = &device.rebinding else { return Ok(()) };
    let function = match sysfs.function(device.id.parse()?) {
        Err(Error::NoDevice { .. }) => return Ok(()),
        function => function?,
    };
    match function.driver()? {
        Some(present) if !is_served_by(to, &present) => Ok(()),
        _ => bind(sysfs, &function, from),
    }
}
