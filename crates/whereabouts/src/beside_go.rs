//! The one race that the Go plugin does not lose safely.
//!
//! It looks for a reservation, writes its pool, and only then creates the reservation. If ours has
//! come in between, its ADD fails, and the DEL that follows deletes our
//! reservation. Its next ADD could then give our address out again. It does all that under its
//! Lease, so once the holder has changed it shows whether that has happened.

use std::net::IpAddr;
use std::time::Duration;

use ferrule_cni::Error;
use ipnet::IpNet;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::api::{Api, LEASES, POOLS, RESERVATIONS};
use crate::objects::{Claim, Named, Owner, Pool, Reservation, age, pool_name};

const LEASE: &str = "whereabouts";
/// No Go plugin has been at work for so long, even if two clocks differ by minutes.
const IDLE: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(100);
/// A holder that has not renewed for twice the Lease's default time has been killed.
const SILENCE: Duration = Duration::from_secs(3);

/// Whether an address that has just been taken is safe to use. This never takes the Lease.
pub(crate) async fn is_safe(
    api: &Api,
    space: &str,
    claim: &Claim,
    address: IpAddr,
    owner: &Owner,
) -> Result<bool, Error> {
    let lease = read_lease(api).await?;
    if lease.is_null()
        || !is_held(&lease) && age(lease["renewTime"].as_str().unwrap_or_default()) > IDLE
    {
        return Ok(true);
    }
    let around: Vec<_> = (0..)
        .map_while(|length| IpNet::new(address, length).ok())
        .map(|it| pool_name(space, "", it.trunc()))
        .collect();
    let names = api.list::<Named>(POOLS).await?.into_iter().map(|pool| pool.metadata.name);
    let rivals: Vec<_> =
        names.filter(|name| *name != claim.pool && around.contains(name)).collect();
    if !rivals.is_empty() {
        outlast_holder(api).await?;
    }
    for name in rivals {
        if api
            .get::<Pool>(POOLS, &name)
            .await?
            .is_some_and(|pool| pool.entries().any(|(it, _)| it == address))
        {
            return Ok(false);
        }
    }
    // Its DEL may have removed the entry already, and not yet the reservation.
    outlast_holder(api).await?;
    Ok(api
        .get::<Reservation>(RESERVATIONS, &claim.reservation)
        .await?
        .is_some_and(|it| it.is_of(owner)))
}

async fn outlast_holder(api: &Api) -> Result<(), Error> {
    let term = |lease: &Value| (lease["holderIdentity"].clone(), lease["acquireTime"].clone());
    let (mut last, mut renewed) = (read_lease(api).await?, Instant::now());
    while is_held(&last) && renewed.elapsed() < SILENCE {
        sleep(POLL).await;
        let lease = read_lease(api).await?;
        if term(&lease) != term(&last) {
            break;
        }
        if lease != last {
            (last, renewed) = (lease, Instant::now());
        }
    }
    Ok(())
}

/// Its `spec`, or null.
async fn read_lease(api: &Api) -> Result<Value, Error> {
    Ok(api.get::<Value>(LEASES, LEASE).await?.unwrap_or_default()["spec"].take())
}

fn is_held(lease: &Value) -> bool {
    lease["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty())
}
