//! Ranges of addresses, and the order in which they are handed out.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ferrule_cni::Error;
use ipnet::IpNet;

use crate::error::invalid;

/// Consecutive addresses of one subnet, both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Range {
    pub subnet: IpNet,
    pub gateway: IpAddr,
    pub first: IpAddr,
    pub last: IpAddr,
}

fn number(ip: IpAddr) -> u128 {
    match ip {
        IpAddr::V4(ip) => ip.to_bits().into(),
        IpAddr::V6(ip) => ip.to_bits(),
    }
}

/// The address of `subnet`'s family with this number.
fn address(subnet: IpNet, number: u128) -> IpAddr {
    match (subnet, u32::try_from(number)) {
        (IpNet::V4(_), Ok(number)) => Ipv4Addr::from_bits(number).into(),
        _ => Ipv6Addr::from_bits(number).into(),
    }
}

impl Range {
    /// Checks a range and fills in host-local's defaults.
    pub(crate) fn new(
        subnet: IpNet,
        first: Option<IpAddr>,
        last: Option<IpAddr>,
        gateway: Option<IpAddr>,
    ) -> Result<Self, Error> {
        if subnet.prefix_len() + 2 > subnet.max_prefix_len() {
            return Err(invalid(format_args!("subnet {subnet} is too small to allocate from")));
        }
        if subnet != subnet.trunc() {
            return Err(invalid(format_args!(
                "subnet {subnet} has host bits set; write {}",
                subnet.trunc()
            )));
        }
        let lowest = address(subnet, number(subnet.network()) + 1);
        let highest =
            address(subnet, number(subnet.broadcast()) - u128::from(subnet.addr().is_ipv4()));
        let [first, last, gateway] = [(first, lowest), (last, highest), (gateway, lowest)]
            .map(|(given, default)| given.map_or(default, |ip| ip.to_canonical()));
        for (key, ip) in [("rangeStart", first), ("rangeEnd", last)] {
            if !subnet.contains(&ip) {
                return Err(invalid(format_args!("{key} {ip} is not in subnet {subnet}")));
            }
        }
        if first > last {
            return Err(invalid(format_args!("rangeStart {first} is after rangeEnd {last}")));
        }
        Ok(Self { subnet, gateway, first, last })
    }

    pub(crate) fn contains(&self, ip: IpAddr) -> bool {
        (self.first..=self.last).contains(&ip)
    }

    /// Number `index` of `count` equal parts. What does not divide is left over at the end.
    pub(crate) fn slice(&self, index: usize, count: usize) -> Result<Self, Error> {
        let size = (number(self.last) - number(self.first)).saturating_add(1) / count as u128;
        if size == 0 {
            return Err(invalid(format_args!("range {self} is too small for {count} slices")));
        }
        let first = number(self.first) + size * index as u128;
        Ok(Self {
            first: address(self.subnet, first),
            last: address(self.subnet, first + (size - 1)),
            ..*self
        })
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

/// Ranges of one family, from which an attachment gets one address.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct RangeSet(Vec<Range>);

impl RangeSet {
    pub(crate) fn new(ranges: Vec<Range>) -> Result<Self, Error> {
        match ranges.first() {
            None => Err(invalid("empty range set")),
            Some(head)
                if ranges.iter().any(|range| range.first.is_ipv4() != head.first.is_ipv4()) =>
            {
                Err(invalid(
                    "mixed address families; give each family a list of its own in \"ranges\"",
                ))
            }
            Some(_) => Ok(Self(ranges)),
        }
    }

    pub(crate) fn ranges(&self) -> &[Range] {
        &self.0
    }

    pub(crate) fn is_ipv4(&self) -> bool {
        self.0.iter().all(|range| range.first.is_ipv4())
    }

    pub(crate) fn range_of(&self, ip: IpAddr) -> Option<&Range> {
        self.0.iter().find(|range| range.contains(ip))
    }

    /// Every address but the gateways, once, starting after `previous`. So a freed address rests
    /// for as long as possible, which gives neighbours time to forget it.
    pub(crate) fn after<'a>(
        &'a self,
        previous: Option<IpAddr>,
    ) -> impl Iterator<Item = (&'a Range, IpAddr)> {
        let whole = |range: &'a Range| (range, number(range.first), number(range.last));
        let mut spans: Vec<(&Range, u128, u128)> = self.0.iter().map(whole).collect();
        if let Some(previous) = previous
            && let Some(at) = self.0.iter().position(|range| range.contains(previous))
        {
            let ((range, first, last), previous) = (spans[at], number(previous));
            spans[at].2 = previous;
            spans.rotate_left(at + 1);
            if (first..last).contains(&previous) {
                spans.insert(0, (range, previous + 1, last));
            }
        }
        spans
            .into_iter()
            .flat_map(|(range, first, last)| {
                (first..=last).map(move |n| (range, address(range.subnet, n)))
            })
            .filter(|&(range, ip)| ip != range.gateway)
    }
}

impl fmt::Display for RangeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Range::to_string).collect::<Vec<_>>().join(","))
    }
}

/// Two of the labelled ranges that share an address, if any do.
pub(crate) fn overlap<'a, T: Copy>(
    ranges: impl Iterator<Item = (T, &'a Range)>,
) -> Option<[(T, &'a Range); 2]> {
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort_by_key(|(_, range)| range.first);
    ranges.array_windows().find(|[(_, lower), (_, upper)]| lower.last >= upper.first).copied()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Any range and gateway in a subnet of 16 addresses.
    fn range_in(subnet: &str) -> impl Strategy<Value = Range> + use<> {
        let subnet: IpNet = subnet.parse().unwrap();
        proptest::array::uniform3(0..16u128).prop_map(move |offsets| {
            let [a, b, gateway] = offsets.map(|n| address(subnet, number(subnet.network()) + n));
            Range::new(subnet, Some(a.min(b)), Some(a.max(b)), Some(gateway)).unwrap()
        })
    }

    /// Two ranges of one family, of which one may reach the family's last address.
    fn set() -> impl Strategy<Value = RangeSet> {
        prop_oneof![
            ["10.0.1.0/28", "255.255.255.240/28"].map(range_in),
            ["ffff:ffff:ffff:ffff:ffff:ffff:ffff:fff0/124", "fd00::/124"].map(range_in),
        ]
        .prop_map(|ranges| RangeSet::new(ranges.into()).unwrap())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 500,
            rng_seed: RngSeed::Fixed(3),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_walk_is_a_rotation_of_all_addresses_but_the_gateways(set in set(), at: Index) {
            let every = |&Range { subnet, gateway, first, last }: &Range| {
                (number(first)..=number(last)).map(move |n| (address(subnet, n), gateway))
            };
            let mut expected: Vec<_> = set.0.iter().flat_map(every).collect();
            let at = at.index(expected.len());
            let (previous, _) = expected[at];
            expected.rotate_left(at + 1);
            expected.retain(|(ip, gateway)| ip != gateway);
            let walk = set.after(Some(previous)).map(|(range, ip)| (ip, range.gateway));
            prop_assert_eq!(Vec::from_iter(walk), expected);
        }

        #[test]
        fn slices_are_equal_inside_their_range_and_apart(
            subnet in select(&["10.0.0.0/22", "0.0.0.0/0", "fd00::/64", "::/0"][..]),
            count in 1..300usize,
        ) {
            let range = Range::new(subnet.parse().unwrap(), None, None, None).unwrap();
            let slices: Vec<_> = (0..count).map(|at| range.slice(at, count).unwrap()).collect();
            let size = |slice: &Range| number(slice.last) - number(slice.first);
            for slice in &slices {
                prop_assert!(range.contains(slice.first) && range.contains(slice.last));
                prop_assert_eq!(size(slice), size(&slices[0]));
            }
            prop_assert_eq!(overlap(slices.iter().enumerate()), None);
            prop_assert!(overlap(slices.iter().chain([&range]).enumerate()).is_some());
        }
    }
}
