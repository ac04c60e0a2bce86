//! A set of numbers that may be too large to list.

/// Inclusive spans, in order and apart.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Spans(Vec<(u128, u128)>);

impl Spans {
    pub(crate) fn new(first: u128, last: u128) -> Self {
        Self(Vec::from_iter((first <= last).then_some((first, last))))
    }

    pub(crate) fn remove(&mut self, first: u128, last: u128) {
        let from = self.0.partition_point(|span| span.1 < first);
        let to = self.0.partition_point(|span| span.0 <= last);
        if from < to {
            let (low, high) = (self.0[from].0, self.0[to - 1].1);
            let below = (low < first).then(|| (low, first - 1));
            let above = (high > last).then(|| (last + 1, high));
            self.0.splice(from..to, below.into_iter().chain(above));
        }
    }

    pub(crate) fn within(&self, first: u128, last: u128) -> Self {
        let cut = self.0.iter().map(|span| (span.0.max(first), span.1.min(last)));
        Self(cut.filter(|(low, high)| low <= high).collect())
    }

    pub(crate) fn contains(&self, number: u128) -> bool {
        self.0
            .get(self.0.partition_point(|span| span.1 < number))
            .is_some_and(|span| span.0 <= number)
    }

    pub(crate) fn count(&self) -> u128 {
        self.0
            .iter()
            .fold(0, |sum: u128, (low, high)| sum.saturating_add(high - low).saturating_add(1))
    }

    /// The member that has `rank` smaller ones.
    pub(crate) fn nth(&self, mut rank: u128) -> Option<u128> {
        for &(low, high) in &self.0 {
            if rank <= high - low {
                return Some(low + rank);
            }
            rank -= high - low + 1;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn spans_behave_as_a_set_at_either_end(
            base in prop_oneof![Just(0), Just(u128::MAX - 63)],
            cuts in vec((0..64_u128, 0..6_u128), 0..20),
        ) {
            let (mut spans, mut set) = (Spans::new(base, base + 63), BTreeSet::from_iter(base..=base + 63));
            for (first, length) in cuts {
                let cut = base + first..=base + (first + length).min(63);
                spans.remove(*cut.start(), *cut.end());
                set.retain(|number| !cut.contains(number));
            }
            prop_assert_eq!(&BTreeSet::from_iter((0..).map_while(|rank| spans.nth(rank))), &set);
            prop_assert!((base..=base + 63).all(|number| spans.contains(number) == set.contains(&number)));
            prop_assert_eq!(spans.within(base + 9, base + 40).count(), set.range(base + 9..=base + 40).count() as u128);
        }
    }
}
