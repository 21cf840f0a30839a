//! Rounds of pairs. No host is in two pairs of one round.

use std::hash::Hash;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::Pair;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    /// So many rounds, with partners drawn at random, though the same in every run.
    Quick(usize),
    /// Each host with the next.
    Ring,
    All,
    /// New partners round after round, for so long.
    Lasting(Duration),
}

impl Pattern {
    pub fn name(self) -> &'static str {
        match self {
            Self::Quick(_) => "quick",
            Self::Ring => "ring",
            Self::All => "all",
            Self::Lasting(_) => "lasting",
        }
    }

    /// `None` if the rounds go on for ever.
    pub(crate) fn round_count(self, hosts: usize) -> Option<usize> {
        let all = hosts.next_multiple_of(2).saturating_sub(1);
        match self {
            _ if hosts < 2 => Some(0),
            Self::Quick(rounds) => Some(rounds.min(all)),
            Self::Ring => Some(all.min(2 + hosts % 2)),
            Self::All => Some(all),
            Self::Lasting(_) => None,
        }
    }

    pub(crate) fn rounds(self, hosts: usize) -> impl Iterator<Item = Vec<Pair>> {
        let mut order = Vec::from_iter(0..hosts);
        // Neighbours by name share a switch, and would leave the links above it untested.
        fastrand::Rng::with_seed(1).shuffle(&mut order);
        let numbers = 0..self.round_count(hosts).unwrap_or(usize::MAX);
        numbers.map(
            move |round| {
                if self == Self::Ring { ring(hosts, round) } else { tournament(&order, round) }
            },
        )
    }
}

fn ring(hosts: usize, round: usize) -> Vec<Pair> {
    // In an odd ring the pair that closes it has a round of its own.
    let round_of = |first: usize| if first + 1 == hosts && hosts % 2 == 1 { 2 } else { first % 2 };
    (0..hosts)
        .filter(|first| round_of(*first) == round)
        .map(|first| Pair::new(first, (first + 1) % hosts))
        .collect()
}

/// The circle method: all but one seat turn, and with an odd number that one is empty.
fn tournament(order: &[usize], round: usize) -> Vec<Pair> {
    let turning = order.len().next_multiple_of(2) - 1;
    let round = round % turning;
    let across = (1..=turning / 2)
        .map(|step| ((round + step) % turning, (round + turning - step) % turning));
    let seated = |(a, b): (usize, usize)| Some(Pair::new(*order.get(a)?, *order.get(b)?));
    across.chain([(round, turning)]).filter_map(seated).collect()
}

/// Deals pairs into at least `least` rounds, if there are so many, such that no two of a round need
/// the same thing.
pub(crate) fn pack<T: Eq + Hash>(
    pairs: &[Pair],
    least: usize,
    needs: impl Fn(Pair) -> Vec<T>,
) -> Vec<Vec<Pair>> {
    let mut rounds: Vec<(Vec<Pair>, FxHashSet<T>)> = Vec::new();
    rounds.resize_with(least.min(pairs.len()), Default::default);
    for (number, pair) in pairs.iter().enumerate() {
        let (needed, count) = (needs(*pair), rounds.len());
        let is_free = |at: &usize| !needed.iter().any(|thing| rounds[*at].1.contains(thing));
        let at = (0..count).map(|step| (number + step) % count).find(is_free).unwrap_or(count);
        rounds.resize_with(count.max(at + 1), Default::default);
        rounds[at].0.push(*pair);
        rounds[at].1.extend(needed);
    }
    rounds.into_iter().map(|(pairs, _)| pairs).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The rounds and the pairs, after checking that no host is twice in a round, nor a pair in two.
    fn count(rounds: impl IntoIterator<Item = Vec<Pair>>) -> (usize, usize) {
        let (mut seen, mut count) = (BTreeSet::new(), 0);
        for round in rounds {
            let hosts = BTreeSet::from_iter(round.iter().flat_map(|pair| pair.hosts()));
            assert_eq!(hosts.len(), 2 * round.len());
            assert!(!round.is_empty() && round.into_iter().all(|pair| seen.insert(pair)));
            count += 1;
        }
        (count, seen.len())
    }

    #[test]
    fn every_pattern_has_its_pairs_once_in_the_fewest_rounds() {
        for hosts in 3..40 {
            let odd = hosts % 2;
            assert_eq!(
                count(Pattern::All.rounds(hosts)),
                (hosts - 1 + odd, hosts * (hosts - 1) / 2)
            );
            assert_eq!(count(Pattern::Ring.rounds(hosts)), (2 + odd, hosts));
            assert_eq!(count(Pattern::Quick(3).rounds(hosts)), (3, 3 * (hosts / 2)));
        }
        for pattern in [Pattern::All, Pattern::Ring, Pattern::Quick(3)] {
            assert_eq!(
                [0, 1, 2].map(|hosts| count(pattern.rounds(hosts))),
                [(0, 0), (0, 0), (1, 1)]
            );
        }
    }

    #[test]
    fn packing_keeps_apart_what_conflicts_and_spreads_the_rest() {
        let hosts = |pair: Pair| pair.hosts().to_vec();
        let star = Vec::from_iter((1..6).map(|other| Pair::new(0, other)));
        let disjoint = Vec::from_iter((0..6).map(|at| Pair::new(2 * at, 2 * at + 1)));
        assert_eq!(count(pack(&star, 1, hosts)), (5, 5));
        assert_eq!(
            [1, 3, 32].map(|least| count(pack(&disjoint, least, hosts))),
            [(1, 6), (3, 6), (6, 6)]
        );
    }
}
