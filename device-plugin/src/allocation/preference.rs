//! Which of the free devices a container had best get.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ferrule_pci::PciAddress;

use crate::config::AllocationPolicy;
use crate::plan::{Assignment, Listing};

#[derive(Debug, Clone, Copy)]
struct Candidate<'a> {
    id: &'a str,
    pf: PciAddress,
    numa_node: Option<u32>,
    /// The kubelet demands that it be chosen.
    required: bool,
}

#[derive(Default)]
struct Port<'a> {
    numa_node: Option<u32>,
    /// The lowest id is last.
    free: Vec<&'a str>,
    chosen: usize,
}

/// The `size` devices that the pool's policy prefers, or none if it has no policy.
pub(crate) fn prefer(
    listing: &Listing,
    available: &[String],
    required: &[String],
    size: usize,
) -> Vec<String> {
    let Some(policy) = listing.values().next().and_then(|assignment| assignment.pool.policy) else {
        return Vec::new();
    };
    let ids: BTreeSet<_> = available.iter().chain(required).collect();
    let required: BTreeSet<_> = required.iter().collect();
    let candidate = |id: &String| {
        let assignment @ Assignment { device, fault, .. } = listing.get(id)?;
        let required = required.contains(id);
        (required || fault.is_none()).then(|| Candidate {
            id: &device.id,
            pf: device.pf_address(),
            numa_node: assignment.numa_node(),
            required,
        })
    };
    let candidates: Vec<_> = ids.into_iter().filter_map(candidate).collect();
    choose(policy, &candidates, size).into_iter().map(str::to_owned).collect()
}

/// Chooses `size` of the candidates, the required ones among them. Where the policy leaves a
/// choice, they share a NUMA node; where the kubelet insists on one, it offers no others.
fn choose<'a>(policy: AllocationPolicy, candidates: &[Candidate<'a>], size: usize) -> Vec<&'a str> {
    let mut chosen = Vec::new();
    let mut ports = BTreeMap::<PciAddress, Port>::new();
    for candidate in candidates {
        let port = ports.entry(candidate.pf).or_default();
        port.numa_node = candidate.numa_node;
        if candidate.required {
            port.chosen += 1;
            chosen.push(candidate.id);
        } else {
            port.free.push(candidate.id);
        }
    }
    let mut ports: Vec<_> = ports.into_values().collect();
    ports.iter_mut().for_each(|port| port.free.sort_unstable_by_key(|&id| Reverse(id)));

    while chosen.len() < size
        && let Some(best) = next_port(policy, &ports, size - chosen.len())
    {
        ports[best].chosen += 1;
        chosen.extend(ports[best].free.pop());
    }
    chosen
}

fn next_port(policy: AllocationPolicy, ports: &[Port], wanted: usize) -> Option<usize> {
    // For each NUMA node: whether it is new to this container, and how much of the request it could meet.
    let mut nodes = BTreeMap::new();
    for port in ports {
        let (is_new, supply) = nodes.entry(port.numa_node).or_insert((true, 0));
        *is_new &= port.chosen == 0;
        let most = if policy == AllocationPolicy::Spread { 1 } else { usize::MAX };
        *supply = wanted.min(*supply + port.free.len().min(most));
    }
    let locality = |port: &Port| {
        let (is_new, supply) = nodes[&port.numa_node];
        (is_new, Reverse(supply))
    };
    let open = ports.iter().enumerate().filter(|(_, port)| !port.free.is_empty());
    let best = match policy {
        AllocationPolicy::Spread => {
            open.min_by_key(|(_, port)| (port.chosen, locality(port), Reverse(port.free.len())))
        }
        AllocationPolicy::Pack => open.min_by_key(|(_, port)| {
            let shortfall = wanted.saturating_sub(port.free.len());
            (port.chosen == 0, locality(port), shortfall, port.free.len())
        }),
    };
    best.map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use proptest::bool::weighted;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    /// An id's first letter is its PF. PFs from `x` on are on NUMA node 1; a `!` makes it required.
    fn pick(policy: AllocationPolicy, ids: &str, size: usize) -> String {
        let candidate = |id| {
            let pf = str::as_bytes(id)[0];
            Candidate {
                id,
                pf: format!("{pf:02x}:00.0").parse().unwrap(),
                numa_node: Some(u32::from(pf >= b'x')),
                required: id.ends_with('!'),
            }
        };
        choose(policy, &ids.split_whitespace().map(candidate).collect::<Vec<_>>(), size).join(" ")
    }

    #[test]
    fn spread_takes_different_pfs_on_one_numa_node_if_it_can() {
        assert_eq!(pick(AllocationPolicy::Spread, "a1 a0 a2 b0", 2), "a0 b0");
        assert_eq!(pick(AllocationPolicy::Spread, "a0 a1 a2 x0 y0", 2), "x0 y0");
        assert_eq!(pick(AllocationPolicy::Spread, "a0 a1 x0", 2), "a0 x0");
        assert_eq!(pick(AllocationPolicy::Spread, "a0 a1! b0 x0 x1", 2), "a1! b0");
        assert_eq!(pick(AllocationPolicy::Spread, "a0 b0 b1", 1), "b0");
    }

    #[test]
    fn pack_takes_the_fullest_pf_that_will_do() {
        assert_eq!(pick(AllocationPolicy::Pack, "a0 a1 a2 b0 b1 c0", 2), "b0 b1");
        assert_eq!(pick(AllocationPolicy::Pack, "a0 a1! a2 b0", 2), "a1! a0");
        assert_eq!(pick(AllocationPolicy::Pack, "a0 a1 a2 x0 x1 y0 y1", 4), "x0 x1 y0 y1");
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(2000))]

        #[test]
        fn any_choice_is_complete_distinct_and_keeps_what_is_required(
            devices in vec((select(&['a', 'b', 'x', 'y'][..]), weighted(1.0 / 6.0)), 12),
            optional in 0..=14_usize,
        ) {
            let id = |(n, &(pf, required))| format!("{pf}{n}{} ", if required { "!" } else { "" });
            let ids: String = devices.iter().enumerate().map(id).collect();
            let required = ids.matches('!').count();
            let size = required + optional;
            let pfs = |ids: &str| ids.matches(char::is_alphabetic).collect::<BTreeSet<_>>().len();
            for policy in [AllocationPolicy::Pack, AllocationPolicy::Spread] {
                let picked = pick(policy, &ids, size);
                let distinct: BTreeSet<_> = picked.split_whitespace().collect();
                prop_assert_eq!(distinct.len(), size.min(12));
                prop_assert_eq!(picked.matches('!').count(), required);
                if policy == AllocationPolicy::Spread && required == 0 {
                    prop_assert_eq!(pfs(&picked), size.min(pfs(&ids)));
                }
            }
        }
    }
}
