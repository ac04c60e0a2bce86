//! The objects of `whereabouts.cni.cncf.io/v1alpha1`, and their names.
//!
//! The server drops fields that their schemas lack, so what Ferrule adds is in annotations.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use ipnet::IpNet;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::range::{Range, address_in, number};

/// On a reservation: the node that may free it.
pub(crate) const NODE: &str = "ferrule/node";
/// On a reservation: that node's boot.
pub(crate) const BOOT: &str = "ferrule/boot";
/// On a reservation: its entry, as `pool/offset`.
pub(crate) const ENTRY: &str = "ferrule/entry";
/// On a reservation: the StatefulSet for as long as which the address is kept.
pub(crate) const STATEFUL_SET: &str = "ferrule/statefulset";
/// On a pool: how many addresses the network that used it last may give out.
pub(crate) const SIZE: &str = "ferrule/size";
/// On a pool, followed by an offset: when that address was freed, in Unix milliseconds.
pub(crate) const FREED: &str = "ferrule/freed.";
/// In place of a container: the address waits for its pod to come back.
pub(crate) const KEPT: &str = "kept";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    pub resource_version: String,
    pub creation_timestamp: String,
    pub annotations: BTreeMap<String, String>,
    pub managed_fields: Option<IgnoredAny>,
}

/// Any object, of which only the name matters.
#[derive(Debug, Deserialize)]
pub(crate) struct Named {
    pub metadata: Metadata,
}

/// An IPPool.
#[derive(Debug, Deserialize)]
pub(crate) struct Pool {
    pub metadata: Metadata,
    pub spec: PoolSpec,
}

#[derive(Debug, Deserialize)]
pub(crate) struct PoolSpec {
    pub range: IpNet,
    /// By the address's decimal offset.
    pub allocations: BTreeMap<String, Owner>,
}

/// Who has an address. It is a pool's entry, and with another key for `id` a reservation's `spec`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Owner {
    /// The container. Go leaves it out of a reservation.
    #[serde(alias = "containerid")]
    pub id: String,
    /// `namespace/name`.
    pub podref: String,
    /// Go left it out before v0.8.0.
    pub ifname: String,
}

/// An OverlappingRangeIPReservation.
#[derive(Debug, Deserialize)]
pub(crate) struct Reservation {
    pub metadata: Metadata,
    pub spec: Owner,
}

/// A NodeSlicePool.
#[derive(Debug, Deserialize)]
pub(crate) struct Slices {
    pub metadata: Metadata,
    pub spec: SlicesSpec,
    #[serde(default)]
    pub status: SlicesStatus,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SlicesSpec {
    pub range: IpNet,
    pub slice_size: String,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct SlicesStatus {
    pub allocations: Vec<Slice>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Slice {
    /// Empty while it is free.
    pub node_name: String,
    pub slice_range: IpNet,
}

/// The pool that a network takes one address from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PoolId {
    pub name: String,
    /// The `network_name` in which an address is unique across pools. None if it need not be.
    pub space: Option<String>,
}

/// Where one address is written down.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub pool: String,
    /// The entry's key.
    pub offset: String,
    pub reservation: String,
}

impl Owner {
    /// As a reservation has it.
    pub(crate) fn as_spec(&self) -> Value {
        json!({"containerid": self.id, "podref": self.podref, "ifname": self.ifname})
    }

    pub(crate) fn is_same_attachment(&self, other: &Self) -> bool {
        self.id == other.id && self.has_ifname_of(other)
    }

    /// Whether both are one interface of one pod, or of pods of one name.
    pub(crate) fn is_same_pod(&self, other: &Self) -> bool {
        self.podref == other.podref && self.has_ifname_of(other)
    }

    fn has_ifname_of(&self, other: &Self) -> bool {
        self.ifname == other.ifname || self.ifname.is_empty()
    }
}

impl Pool {
    pub(crate) fn entries(&self) -> impl Iterator<Item = (IpAddr, &Owner)> {
        self.spec
            .allocations
            .iter()
            .filter_map(|(offset, owner)| Some((self.address(offset)?, owner)))
    }

    /// The addresses that have been freed, each with its time.
    pub(crate) fn freed(&self) -> impl Iterator<Item = (Duration, IpAddr)> {
        self.metadata.annotations.iter().filter_map(|(key, time)| {
            Some((
                Duration::from_millis(time.parse().ok()?),
                self.address(key.strip_prefix(FREED)?)?,
            ))
        })
    }

    pub(crate) fn address(&self, offset: &str) -> Option<IpAddr> {
        address_in(
            self.spec.range,
            number(self.spec.range.addr()).checked_add(offset.parse().ok()?)?,
        )
    }

    pub(crate) fn offset(&self, address: IpAddr) -> String {
        number(address).wrapping_sub(number(self.spec.range.addr())).to_string()
    }

    pub(crate) fn size(&self) -> u128 {
        let noted = self.metadata.annotations.get(SIZE).and_then(|size| size.parse().ok());
        noted.unwrap_or_else(|| Range::whole(self.spec.range).usable.count())
    }

    /// About how long its entries are in JSON.
    pub(crate) fn bytes(&self) -> usize {
        const PUNCTUATION: usize = r#""":{"id":"","podref":"","ifname":""},"#.len();
        let entry = |(offset, it): (&String, &Owner)| {
            PUNCTUATION + offset.len() + it.id.len() + it.podref.len() + it.ifname.len()
        };
        self.spec.allocations.iter().map(entry).sum()
    }
}

impl Reservation {
    /// Go's names only the pod.
    pub(crate) fn is_of(&self, owner: &Owner) -> bool {
        if self.spec.id.is_empty() {
            self.spec.is_same_pod(owner)
        } else {
            self.spec.is_same_attachment(owner)
        }
    }

    pub(crate) fn note(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str).filter(|text| !text.is_empty())
    }

    /// None for one that Go wrote.
    pub(crate) fn claim(&self) -> Option<Claim> {
        let (pool, offset) = self.note(ENTRY)?.split_once('/')?;
        Some(Claim {
            pool: pool.into(),
            offset: offset.into(),
            reservation: self.metadata.name.clone(),
        })
    }
}

impl PoolId {
    pub(crate) fn claim(&self, pool: &Pool, address: IpAddr) -> Claim {
        let offset = pool.offset(address);
        let reservation = match &self.space {
            Some(space) => reservation_name(space, address),
            // Go makes none here. This one is for its notes, and stands in no other pool's way.
            None => format!("{}.{offset}", self.name),
        };
        Claim { pool: self.name.clone(), offset, reservation }
    }

    /// The address that a reservation keeps this pool from giving out.
    pub(crate) fn reserved_by(&self, pool: &Pool, reservation: &str) -> Option<IpAddr> {
        let address = match self.space.as_deref() {
            Some(space) => {
                let text = if space.is_empty() {
                    reservation
                } else {
                    reservation.get(space.len() + 1..)?
                };
                text.replace('-', ":").parse().ok()?
            }
            None => pool.address(reservation.rsplit_once('.')?.1)?,
        };
        (pool.spec.range.contains(&address) && self.claim(pool, address).reservation == reservation)
            .then_some(address)
    }
}

impl Claim {
    /// Whether the Go plugin knows its reservation.
    pub(crate) fn is_shared(&self) -> bool {
        self.reservation != format!("{}.{}", self.pool, self.offset)
    }
}

/// `node` is empty unless `subnet` is that node's slice.
pub(crate) fn pool_name(network_name: &str, node: &str, subnet: IpNet) -> String {
    joined([network_name, node, &subnet.to_string().replace([':', '/'], "-")])
}

pub(crate) fn reservation_name(network_name: &str, address: IpAddr) -> String {
    let text = address.to_string().replace(':', "-");
    // A name cannot end in a dash.
    joined([network_name, &text]) + if text.ends_with('-') { "0" } else { "" }
}

fn joined<const N: usize>(parts: [&str; N]) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("-")
}

pub(crate) fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// How long ago one of the API's times was. Zero if it is none, or is still to come.
pub(crate) fn age(time: &str) -> Duration {
    let time = time.parse::<jiff::Timestamp>().ok();
    time.and_then(|time| SystemTime::from(time).elapsed().ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_offsets_are_gos() {
        for (space, range, address, expected) in [
            (Some(""), "10.0.0.0/16", "10.0.1.2", "10.0.0.0-16 258 10.0.1.2"),
            (Some("red"), "fd00::/64", "fd00::1:0", "red-fd00---64 65536 red-fd00--1-0"),
            (Some(""), "fd00::/48", "fd00:0:0:1::", "fd00---48 18446744073709551616 fd00-0-0-1--0"),
            (None, "10.0.0.0/24", "10.0.0.7", "10.0.0.0-24 7 10.0.0.0-24.7"),
        ] {
            let pool = json!({"metadata": {}, "spec": {"range": range, "allocations": {}}});
            let (pool, address): (Pool, _) =
                (serde_json::from_value(pool).unwrap(), address.parse().unwrap());
            let name = pool_name(space.unwrap_or_default(), "", pool.spec.range);
            let id = PoolId { name, space: space.map(Into::into) };
            let claim = id.claim(&pool, address);
            assert_eq!(format!("{} {} {}", claim.pool, claim.offset, claim.reservation), expected);
            assert_eq!(
                (pool.address(&claim.offset), claim.is_shared()),
                (Some(address), space.is_some())
            );
            assert_eq!(id.reserved_by(&pool, &claim.reservation), Some(address));
            assert_eq!(id.reserved_by(&pool, &format!("tan-{}", claim.reservation)), None);
        }
    }
}
