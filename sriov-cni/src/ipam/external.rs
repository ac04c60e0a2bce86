//! Addresses from another plugin, such as whereabouts or dhcp.

use std::path::PathBuf;
use std::time::Duration;

use ferrule_cni::{AddResult, Args, Attachment, Call, Request, Verb, find_plugin};
use ferrule_whereabouts::Whereabouts;
use serde_json::Value;

use crate::config::ipam::{IpamType, check_plugin};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::store::record::{Delegate, Origin, Record, Stage};

/// The runtimes give a whole sandbox four minutes, and a DHCP client needs a few retries.
const DEADLINE: Duration = Duration::from_secs(120);
/// How long one pod's call waits for the release of another pod's address.
const OTHER_PODS_DEADLINE: Duration = Duration::from_secs(5);

/// Asks `plugin` for addresses. The record says at each moment whether it may hold one.
pub(crate) async fn lease(
    cx: &Context<'_>,
    plugin: &str,
    request: &Request,
    attachment: &Attachment,
    record: &mut Record,
) -> Result<AddResult> {
    let mut note = |stage| {
        record.set_stage(stage);
        cx.store.save(record)
    };
    note(Stage::Asked)?;
    let output = forward(Verb::Add, plugin, request, Some(attachment)).await;
    match output.and_then(|output| read_result(plugin, &output)) {
        Ok(result) => note(Stage::Leased).map(|()| result),
        Err(error) if error.is_transient() => Err(error),
        Err(error) => Err(error.after(note(Stage::Refused))),
    }
}

/// Passes the request on to `plugin`, and returns what that printed.
pub(crate) async fn forward(
    verb: Verb,
    plugin: &str,
    request: &Request,
    attachment: Option<&Attachment>,
) -> Result<Vec<u8>> {
    check_plugin(plugin, &request.path)?;
    let call = Call { attachment, args: &request.args, path: &request.path, timeout: DEADLINE };
    run(call, verb, plugin, &request.config).await.map_err(|error| Error::from(error).about("ipam"))
}

/// Whether the plugin's answer to CHECK means anything.
pub(crate) fn answers_check(plugin: &str, path: &[PathBuf]) -> bool {
    ferrule_cni::answers_check(plugin) || is_built_in(plugin, path)
}

/// Ferrule's own whereabouts needs no process. A node that has the Go one goes on running that.
fn is_built_in(plugin: &str, path: &[PathBuf]) -> bool {
    plugin == ferrule_whereabouts::TYPE
        && find_plugin(plugin, path).is_ok_and(|binary| ferrule_whereabouts::is_ours(&binary))
}

async fn run(
    call: Call<'_>,
    verb: Verb,
    plugin: &str,
    config: &Value,
) -> std::result::Result<Vec<u8>, ferrule_cni::Error> {
    if is_built_in(plugin, call.path) {
        // On the heap, so that a network with another IPAM does not pay for its size.
        return Box::pin(call.serve(&Whereabouts::default(), verb, config)).await;
    }
    call.run(verb, plugin, config).await
}

fn read_result(plugin: &str, output: &[u8]) -> Result<AddResult> {
    match AddResult::from_slice(output) {
        Ok(result) if !result.ips.is_empty() => Ok(result),
        Ok(_) => Err(Error::Broken(format!("ipam: {plugin} returned no address"))),
        Err(error) => Err(Error::from(error).about(format_args!("ipam: {plugin}"))),
    }
}

/// Sends DEL with what ADD was sent, since the network's definition may have changed or gone.
pub(crate) async fn release(
    cx: &Context<'_>,
    record: &Record,
    attachment: &Attachment,
) -> Result<()> {
    let IpamType::External(plugin) = &record.ipam else { return Ok(()) };
    let delegate = match &record.origin {
        Origin::Ferrule(details) => details.delegate.clone(),
        Origin::Go { .. } => Some(stand_in(cx, plugin, record)?),
    };
    let Some(Delegate { config, args, path, stage }) = delegate else { return Ok(()) };
    let mut path = [cx.cni_path, &path].concat();
    path.dedup();
    if stage == Stage::Planned || check_plugin(plugin, &path).is_err() {
        return Ok(());
    }
    let timeout = match cx.attachment {
        Some(own) if !record.is_of(own) => OTHER_PODS_DEADLINE,
        _ => DEADLINE,
    };
    let call = Call { attachment: Some(attachment), args: &args, path: &path, timeout };
    let released = run(call, Verb::Del, plugin, &config).await;
    match released.map_err(|error| Error::from(error).about("ipam")) {
        // A plugin that refused ADD often refuses DEL for the same reason, such as a bad
        // config. A record kept for that would block the pod's deletion.
        Err(error) if stage == Stage::Refused && !error.is_transient() => {
            cx.log.warning(error);
            Ok(())
        }
        released => released.map(drop),
    }
}

/// The call being served, in place of the one that Go did not record. If it is about another
/// attachment, all that names that one is left out, or the plugin might free the wrong address.
fn stand_in(cx: &Context, plugin: &str, record: &Record) -> Result<Delegate> {
    let Some(request) = cx.request_for(record) else {
        return Err(Error::NotYet(format!(
            "ipam: the Go plugin recorded no config for {plugin}, so only DEL can release the address"
        )));
    };
    let (mut config, mut args) = (request.config.clone(), request.args.clone());
    if cx.attachment_of(record).is_none()
        && let Some(config) = config.as_object_mut()
    {
        args = Args::default();
        for key in ["args", "runtimeConfig", "prevResult", "deviceID", "pciBusID"] {
            ferrule_json::remove(config, key);
        }
        config.extend(record.device_id.map(|id| ("deviceID".to_owned(), id.to_string().into())));
    }
    Ok(Delegate { config, args, path: Vec::new(), stage: Stage::Leased })
}
