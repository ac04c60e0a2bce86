//! STATUS: whether the networks that every pod gets are ready.
//! One pod's own network must not make the node unready.

use std::time::Duration;

use ferrule_cni::{Code, Error};

use super::context::Context;
use crate::error::Result;
use crate::readiness::Indicator;

/// The runtime polls STATUS, so it gets a prompt answer.
const API_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn status(context: &Context<'_>) -> Result<()> {
    let not_available = |error| Error::new(Code::NOT_AVAILABLE, error);
    context.config.check_credential().map_err(not_available)?;
    context.store.check_writable().map_err(not_available)?;
    let all = context.common_networks(API_TIMEOUT).await.map_err(not_available)?;
    let indicators =
        [Indicator::configured(&context.config), Indicator::of_flannel(&all[0].network)];
    for indicator in indicators.into_iter().flatten() {
        indicator.wait(Duration::ZERO).await.map_err(not_available)?;
    }
    for wanted in &all {
        let status = wanted.network.status(&context.network_call()).await;
        status.map_err(|error| error.context(format_args!("network {:?}", wanted.name())))?;
    }
    Ok(())
}
