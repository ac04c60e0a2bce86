//! Which pool offers which device: a pure function of the config, the devices, their holders and
//! its own last result.
//!
//! The kubelet counts each resource apart, so it would give one device to two pods through two
//! pools. A device therefore changes pool in steps: one plan withdraws it, and a later one offers
//! it anew once no pod is known to hold it. The scheduler, which allocates DRA pools, keeps books
//! of its own too, so a pool changes its allocator in the same steps.

mod changes;
mod holders;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use changes::Changes;
pub(crate) use holders::{Certainty, ClaimHold, Holder, Holders};

use crate::config::{Config, Grants, Pool, Standing};
use crate::device::{Carrier, Device, Kind, Usage};

/// Served with no devices in place of a waiting DRA pool's own name. Kubernetes 1.34 gives DRA no
/// plain request for a name that a device plugin has had.
const HANDOVER: &str = "ferrule/handover";

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// By device id: the pool that offers it, or that last did and may still have it in a pod.
    pub assignments: BTreeMap<String, Assignment>,
    /// By device id: the pool that selects it but may not offer it yet.
    pub waiting: BTreeMap<String, (Arc<Pool>, WaitReason)>,
    /// The devices that their pool lists only because a pod holds them.
    pub kept: BTreeSet<String>,
    /// The devices that a policy is to change, whether a pool selects them or not.
    pub changing: BTreeSet<String>,
    /// How soon a change of carrier will have lasted long enough to count.
    pub damping_ends: Option<Duration>,
}

#[derive(Debug, Clone)]
pub(crate) struct Assignment {
    pub pool: Arc<Pool>,
    pub device: Arc<Device>,
    pub grants: Grants,
    /// Whether it is in the list that its pool's allocator gets.
    pub listed: bool,
    /// Why it is listed as unhealthy.
    pub fault: Option<Fault>,
}

/// A pool's listed devices, by id.
pub(crate) type Listing = BTreeMap<String, Assignment>;

/// How one pool's devices stand.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct PoolCounts {
    pub healthy: u64,
    pub unhealthy: u64,
    pub waiting: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fault {
    Unbound,
    Busy(Usage),
    NoCarrier,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum WaitReason {
    Withdrawing,
    Changing,
    HeldThrough(String),
    /// The same, on the word of the checkpoint alone.
    RecordedThrough(String),
    /// By this claim.
    Claimed(String),
    /// It has been in this DRA pool, and a claim may have been given it.
    Offered(String),
    InUse(Usage),
    HoldersUnknown(String),
}

/// For a device, the resources that offered it before this process started.
pub(crate) type PreviousPools<'a> = &'a dyn Fn(&Device) -> Vec<String>;

pub(crate) fn plan<'a>(
    config: &'a Config,
    devices: &[Arc<Device>],
    holders: &Holders,
    changes: &Changes,
    last: &Plan,
    previous_pools: PreviousPools,
) -> Plan {
    let mut plan = Plan { kept: changes.drifted.clone(), ..Plan::default() };
    for device in devices {
        let is_changing = changes.withdraws(device);
        plan.changing.extend(is_changing.then(|| device.id.clone()));
        if device.kind == Kind::Net && changes.parents.contains(&device.address()) {
            continue;
        }
        let assignment = last.assignments.get(&device.id);
        let former = match assignment {
            Some(assignment) => vec![assignment.pool.resource.clone()],
            None => previous_pools(device),
        };
        let holding = holders.of(&device.id);
        let choose = |pool: &'a Arc<Pool>| {
            let is_member = former.contains(&pool.resource) || holding.contains(&pool.resource);
            let standing = if is_member { Standing::Member } else { Standing::Stranger };
            Some((pool, pool.select(device, standing)?))
        };
        // The scheduler goes on counting the pod, so a pool that dropped its device would lose a free one.
        let holder = holding.first().and_then(|resource| config.pool(resource));
        let is_claimed = holders.claims.contains_key(&device.id);
        let kept = holder
            .filter(|pool| choose(pool).is_none() || is_claimed && pool.is_dra)
            .and_then(|pool| Some((pool, pool.select(device, Standing::Held)?)));
        // The end of a claim needs no polling: it comes as a call.
        plan.kept.extend(kept.filter(|_| !is_claimed).map(|_| device.id.clone()));
        let choice = kept.or_else(|| config.pools.iter().find_map(choose));
        let Some((pool, selector)) = choice else { continue };

        let listed = assignment.filter(|assignment| assignment.listed);
        let reason = match listed {
            _ if is_changing => Some(WaitReason::Changing),
            Some(Assignment { pool: last, .. })
                if last.resource == pool.resource && last.is_dra == pool.is_dra =>
            {
                None
            }
            Some(_) => Some(WaitReason::Withdrawing),
            None => wait_reason(pool, device, holders, &former),
        };
        if let Some(reason) = reason {
            plan.waiting.insert(device.id.clone(), (pool.clone(), reason));
            continue;
        }
        let fault =
            fault(pool, device, holders).or_else(|| plan.carrier_fault(pool, device, listed));
        let assignment = Assignment {
            pool: pool.clone(),
            device: device.clone(),
            grants: selector.grants(),
            listed: true,
            fault,
        };
        plan.assignments.insert(device.id.clone(), assignment);
    }

    for (id, assignment) in &last.assignments {
        let may_be_held = assignment.listed
            || plan.waiting.contains_key(id)
            || holders.of(id).contains(&assignment.pool.resource)
            || matches!(holders.certainty, Certainty::Unknown(_));
        if may_be_held && !plan.assignments.contains_key(id) {
            let withdrawn = Assignment { listed: false, fault: None, ..assignment.clone() };
            plan.assignments.insert(id.clone(), withdrawn);
        }
    }
    plan
}

/// Why `pool` may not begin to offer a device that no pool lists.
fn wait_reason(
    pool: &Pool,
    device: &Device,
    holders: &Holders,
    former: &[String],
) -> Option<WaitReason> {
    if let Some(cause) = &holders.unread_claims {
        return Some(WaitReason::HoldersUnknown(cause.clone()));
    }
    let holding = holders.of(&device.id);
    let is_foreign = |resource: &&String| **resource != pool.resource;
    let other = holding.iter().find(is_foreign);
    if let Some(hold) = holders.claims.get(&device.id).filter(|_| !pool.is_dra || other.is_some()) {
        return Some(WaitReason::Claimed(hold.claim.clone()));
    }
    let offer = holders.offers.get(&device.id);
    if let Some(former) = offer.filter(|resource| !pool.is_dra || is_foreign(resource)) {
        return Some(WaitReason::Offered(former.clone()));
    }
    let is_the_kubelets = pool.is_dra && holders.by_kubelet.contains(&device.id);
    if let Some(other) = other.or(holding.first().filter(|_| is_the_kubelets)) {
        let held = if holders.checkpoint_only {
            WaitReason::RecordedThrough
        } else {
            WaitReason::HeldThrough
        };
        return Some(held(other.clone()));
    }
    // A former pool of the same name may have been the kubelet's.
    let is_back = former.contains(&pool.resource) && (!pool.is_dra || offer.is_some());
    if !holding.is_empty() || is_back {
        return None;
    }
    let moves = !former.is_empty();
    let in_use = device.usage.is_handed_out() && !pool.ignore_busy;
    match &holders.certainty {
        Certainty::Unknown(cause) if moves || in_use => {
            Some(WaitReason::HoldersUnknown(cause.clone()))
        }
        _ if moves && in_use => Some(WaitReason::InUse(device.usage.clone())),
        _ => None,
    }
}

fn fault(pool: &Pool, device: &Device, holders: &Holders) -> Option<Fault> {
    if device.wiring.driver.is_none() {
        return Some(Fault::Unbound);
    }
    let is_busy = match device.usage {
        Usage::Idle => false,
        // Naming the uplink by address is consent to take it from under its bond or bridge.
        Usage::Under(_) => !device.is_uplink,
        Usage::InNamespace | Usage::OpenThroughVfio => holders.certainty == Certainty::Recorded,
    };
    (is_busy && !pool.ignore_busy && holders.of(&device.id).is_empty())
        .then(|| Fault::Busy(device.usage.clone()))
}

impl Assignment {
    /// The NUMA node that the kubelet is told of.
    pub(crate) fn numa_node(&self) -> Option<u32> {
        self.device.numa_node.filter(|_| !self.pool.exclude_topology)
    }
}

impl Plan {
    fn carrier_fault(
        &mut self,
        pool: &Pool,
        device: &Device,
        listed: Option<&Assignment>,
    ) -> Option<Fault> {
        let (damping, Carrier { up, steady_for }) = pool.carrier_damping.zip(device.carrier)?;
        let was_up = listed.map_or(up, |assignment| assignment.fault != Some(Fault::NoCarrier));
        let left = damping.saturating_sub(steady_for);
        let is_damped = up != was_up && !left.is_zero();
        if is_damped {
            self.damping_ends = Some(self.damping_ends.map_or(left, |other| other.min(left)));
        }
        let counts_as_up = if is_damped { was_up } else { up };
        (!counts_as_up).then_some(Fault::NoCarrier)
    }

    /// The devices whose fate depends on a pod that may go away.
    pub(crate) fn unsettled(&self) -> impl Iterator<Item = &String> {
        let withdrawn =
            self.assignments.iter().filter(|(_, assignment)| !assignment.listed).map(|(id, _)| id);
        withdrawn.chain(self.waiting.keys()).chain(&self.kept).chain(&self.changing)
    }

    /// The devices that their allocators are told of.
    pub(crate) fn listed(&self) -> impl Iterator<Item = &Assignment> {
        self.assignments.values().filter(|assignment| assignment.listed)
    }

    /// By resource, the list of each pool that must be served to the kubelet.
    pub(crate) fn listings(&self) -> BTreeMap<&str, Listing> {
        let mut listings = BTreeMap::<&str, Listing>::new();
        for assignment in self.listed().filter(|assignment| !assignment.pool.is_dra) {
            let listing = listings.entry(&assignment.pool.resource).or_default();
            listing.insert(assignment.device.id.clone(), assignment.clone());
        }
        // A pool whose devices all wait is served too: only a list makes the kubelet save its state.
        for (pool, reason) in self.waiting.values() {
            let resource = match reason {
                WaitReason::HeldThrough(former) | WaitReason::RecordedThrough(former)
                    if pool.is_dra =>
                {
                    if *former == pool.resource {
                        former
                    } else {
                        HANDOVER
                    }
                }
                WaitReason::Withdrawing => continue,
                _ if pool.is_dra => continue,
                _ => &pool.resource,
            };
            listings.entry(resource).or_default();
        }
        listings
    }

    /// The counts of every pool in `config`, by resource.
    pub(crate) fn counts(&self, config: &Config) -> BTreeMap<String, PoolCounts> {
        let empty = |pool: &Arc<Pool>| (pool.resource.clone(), PoolCounts::default());
        let mut pools: BTreeMap<_, _> = config.pools.iter().map(empty).collect();
        for assignment in self.listed() {
            let counts = pools.entry(assignment.pool.resource.clone()).or_default();
            match assignment.fault {
                None => counts.healthy += 1,
                Some(_) => counts.unhealthy += 1,
            }
        }
        for (pool, _) in self.waiting.values() {
            pools.entry(pool.resource.clone()).or_default().waiting += 1;
        }
        pools
    }

    /// What became of a device, in words; `None` if no pool selects it.
    pub(crate) fn verdict(&self, id: &str) -> Option<Verdict<'_>> {
        if let Some((pool, reason)) = self.waiting.get(id) {
            return Some(Verdict::Waiting(&pool.resource, reason));
        }
        let assignment = self.assignments.get(id).filter(|assignment| assignment.listed)?;
        Some(match &assignment.fault {
            None => Verdict::Healthy(&assignment.pool.resource),
            Some(fault) => Verdict::Unhealthy(&assignment.pool.resource, fault),
        })
    }
}

/// A selected device's resource and state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict<'a> {
    Healthy(&'a str),
    Unhealthy(&'a str, &'a Fault),
    Waiting(&'a str, &'a WaitReason),
}

impl fmt::Display for Verdict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Healthy(resource) => write!(f, "is in {resource}"),
            Self::Unhealthy(resource, fault) => write!(f, "is unhealthy in {resource}: {fault}"),
            Self::Waiting(resource, reason) => write!(f, "waits to join {resource}: {reason}"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unbound => f.write_str("it has no driver"),
            Self::Busy(usage) => write!(f, "{usage}, and no pod holds it"),
            Self::NoCarrier => f.write_str("its PF has no carrier"),
        }
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Withdrawing => f.write_str("it is leaving its former pool"),
            Self::Changing => f.write_str("a policy is to change it"),
            Self::HeldThrough(resource) => write!(f, "a pod holds it through {resource}"),
            Self::RecordedThrough(resource) => write!(
                f,
                "a pod holds it through {resource}, or a deleted one did; \
                 mount the kubelet's pod-resources folder, since its checkpoint cannot tell"
            ),
            Self::Claimed(claim) => write!(f, "the claim {claim} holds it"),
            Self::Offered(resource) => {
                write!(f, "the scheduler may have given it to a claim of {resource}")
            }
            Self::InUse(usage) => usage.fmt(f),
            Self::HoldersUnknown(cause) => write!(f, "a pod may hold it: {cause}"),
        }
    }
}
