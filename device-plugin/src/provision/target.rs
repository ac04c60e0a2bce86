//! From the policies that name a PF to what that PF should be like.

use std::collections::{BTreeMap, BTreeSet};

use super::pf::{Pf, Setup};
use super::report::{State, Verdict};
use super::steps::{Failure, Step, Target};
use crate::config::{Driver, Policy};
use crate::device::LinkType;

/// A policy that is in force on a PF, and its VFs there.
pub(super) type Group<'a> = (&'a Policy, BTreeSet<u32>);

#[derive(Default)]
pub(super) struct Merged<'a> {
    pub groups: Vec<Group<'a>>,
    /// The other policies.
    pub losers: Vec<(&'a Policy, Verdict)>,
}

/// Goes from the strongest policy to the weakest, and at equal priority by the file's order.
/// `refused` is what the card has turned down. `unusable` is the best priority among the policies
/// that may name the PF and cannot be read or judged.
pub(super) fn merge<'a>(
    mut policies: Vec<&'a Policy>,
    pf: &Pf,
    refused: &[Failure],
    unusable: Option<u8>,
) -> Merged<'a> {
    policies.sort_by_key(|policy| policy.priority);
    let mut merged = Merged::default();
    for policy in policies {
        let group = (policy, policy.vfs(&pf.nic.names));
        let failed = merged.losers.iter().filter(|(_, verdict)| verdict.state == State::Failed);
        let shadows = failed.filter(|(it, _)| !it.vfs(&pf.nic.names).is_disjoint(&group.1));
        let is_shadowed =
            shadows.map(|(it, _)| it.priority).chain(unusable).any(|it| it < policy.priority);
        let lost = obstacle(policy, pf)
            .or_else(|| refused.iter().find_map(|refused| refusal(policy, pf, refused)))
            .or_else(|| merged.groups.iter().find_map(|stronger| conflict(&group, stronger)))
            // A slip in a stronger policy must not have this one remake or rebind that one's VFs.
            .or_else(|| {
                (is_shadowed && !is_in_place(&group, pf))
                    .then(|| Verdict::of(State::Overridden, "a stronger policy has failed"))
            });
        match lost {
            Some(verdict) => merged.losers.push((policy, verdict)),
            None => merged.groups.push(group),
        }
    }
    merged
}

fn setup_of(policy: &Policy) -> Setup {
    Setup { driver: policy.driver, mtu: policy.mtu.filter(|_| policy.driver == Driver::Kernel) }
}

fn is_in_place((policy, vfs): &Group, pf: &Pf) -> bool {
    policy.num_vfs <= pf.count()
        && !has_other_mode(policy, pf)
        && vfs.iter().all(|&index| pf.vfs[index as usize].has(setup_of(policy)))
}

impl Merged<'_> {
    /// With `keep_vfs`, some of the present VFs may be a bad policy's, so they are not made fewer.
    pub(super) fn target(&self, pf: &Pf, keep_vfs: bool) -> Option<Target> {
        let policies = || self.groups.iter().map(|(policy, _)| policy);
        let keep_vfs = keep_vfs || self.losers.iter().any(|(_, it)| it.state == State::Failed);
        let count = policies().map(|policy| policy.num_vfs).max()?;
        let mut vfs = BTreeMap::new();
        for (policy, indexes) in &self.groups {
            vfs.extend(indexes.iter().map(|&index| (index, setup_of(policy))));
        }
        let is_external = policies().any(|policy| policy.externally_managed);
        Some(Target {
            count: if is_external {
                pf.count()
            } else if keep_vfs {
                count.max(pf.count())
            } else {
                count
            },
            switchdev: policies().find_map(|policy| policy.switchdev),
            mtu: policies().filter_map(|policy| policy.mtu).max(),
            is_external,
            vfs,
        })
    }
}

/// Why the PF cannot do what the policy asks. All of this is known before anything is written.
fn obstacle(policy: &Policy, pf: &Pf) -> Option<Verdict> {
    let fail = |reason: String, fix: &str| Some(Verdict::failed(reason, fix));
    let (wanted, most) = (policy.num_vfs, pf.nic.total_vfs);
    let Some(link) = pf.link else {
        return fail("the PF has no netdev on the host".into(), "bind the PF to its kernel driver");
    };
    if wanted > most {
        let fix = "lower numVfs, or turn SR-IOV on and raise the limit in the firmware of the server and the card";
        return fail(format!("numVfs is {wanted}, and the card allows {most}"), fix);
    }
    if policy.driver == Driver::Vfio && !pf.has_iommu {
        let fix = "turn on VT-d, AMD-Vi or the SMMU in the firmware, add intel_iommu=on iommu=pt to the kernel's command line, and reboot";
        return fail("vfio-pci needs an IOMMU, and none is on".into(), fix);
    }
    if let Some((mtu, most)) = policy.mtu.zip(link.max_mtu).filter(|(mtu, most)| mtu > most) {
        return fail(format!("mtu is {mtu}, and the card allows {most}"), "lower mtu");
    }
    if policy.link_type.is_some_and(|kind| link.kind != Some(kind)) {
        let actual = if link.kind == Some(LinkType::Infiniband) { "ib" } else { "eth" };
        let fix = "correct linkType, or set the port's LINK_TYPE in the card's firmware";
        return fail(format!("the port's link type is {actual}"), fix);
    }
    if policy.grants.rdma && !pf.has_rdma {
        return fail(
            "the PF has no RDMA device".into(),
            "load its RDMA driver, such as mlx5_ib or irdma",
        );
    }
    if policy.switchdev == Some(true) && pf.switchdev.is_none() {
        return fail("the PF's driver has no switchdev mode".into(), "remove eSwitchMode");
    }
    if has_other_mode(policy, pf) && pf.has_subfunctions {
        return fail(
            "another eSwitchMode would destroy the PF's subfunctions".into(),
            "remove eSwitchMode, or the subfunctions",
        );
    }
    let lacks = [
        (pf.count() < wanted, format!("has {} of {wanted} VFs", pf.count())),
        (policy.mtu.is_some_and(|mtu| link.mtu < mtu), format!("has an MTU of {}", link.mtu)),
        (has_other_mode(policy, pf), "is in the other eSwitchMode".into()),
    ];
    let (_, lack) = lacks.iter().find(|(is_so, _)| *is_so && policy.externally_managed)?;
    fail(format!("the PF {lack}"), "set the PF up, or remove externallyManaged")
}

fn has_other_mode(policy: &Policy, pf: &Pf) -> bool {
    policy.switchdev.zip(pf.switchdev).is_some_and(|(wanted, is)| wanted != is)
}

fn refusal(policy: &Policy, pf: &Pf, refused: &Failure) -> Option<Verdict> {
    let asks_for_it = match refused.step {
        Step::Count(count) => policy.num_vfs >= count && policy.num_vfs > pf.count(),
        Step::Mtu(mtu) => policy.mtu >= Some(mtu) && pf.link.is_some_and(|link| link.mtu < mtu),
        _ => has_other_mode(policy, pf),
    };
    asks_for_it.then(|| refused.verdict())
}

fn conflict((policy, vfs): &Group, (stronger, taken): &Group) -> Option<Verdict> {
    let is_weaker = policy.priority > stronger.priority;
    let modes = policy.switchdev.zip(stronger.switchdev);
    let (clash, fix) = match vfs.intersection(taken).next() {
        Some(index) => (
            format!("has VF {index}"),
            "give them ranges that do not overlap, such as ens1f0#0-3, or different priorities",
        ),
        None if is_weaker && policy.pool.resource == stronger.pool.resource => {
            ("gives that pool this PF".into(), "")
        }
        None if modes.is_some_and(|(a, b)| a != b) => {
            ("has the other eSwitchMode".into(), "give both the same")
        }
        None if policy.externally_managed != stronger.externally_managed => {
            ("differs in externallyManaged".into(), "give both the same")
        }
        None => return None,
    };
    let reason = format!("policies[{}] {clash}", stronger.index);
    Some(if is_weaker {
        Verdict::of(State::Overridden, reason)
    } else {
        Verdict::failed(reason, fix)
    })
}
