//! What was measured among the hosts of one rail, which are known by their numbers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Two hosts, the lower first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pair(usize, usize);

impl Pair {
    pub fn new(a: usize, b: usize) -> Self {
        Self(a.min(b), a.max(b))
    }

    pub fn hosts(self) -> [usize; 2] {
        [self.0, self.1]
    }

    /// In the order of [`Measurement::flows`].
    pub fn directions(self) -> [Direction; 2] {
        [Direction { from: self.0, to: self.1 }, Direction { from: self.1, to: self.0 }]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Direction {
    pub from: usize,
    pub to: usize,
}

impl Direction {
    pub fn pair(self) -> Pair {
        Pair::new(self.from, self.to)
    }
}

/// Half a round trip, in microseconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub median: f64,
    pub p99: f64,
    pub worst: f64,
}

/// One direction, as its receiver saw it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    pub bytes_per_second: f64,
    pub bytes: u64,
    pub checked_bytes: u64,
    pub corrupt_messages: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Measurement {
    pub latency: Latency,
    pub flows: [Flow; 2],
}

impl Measurement {
    /// Other traffic only ever slows a test, so the best of several is nearest the truth, unless
    /// this one `is_outdated`. Counts add up.
    fn merge(&mut self, again: &Self, is_outdated: bool) {
        if is_outdated || again.latency.median < self.latency.median {
            self.latency = again.latency;
        }
        for (flow, again) in self.flows.iter_mut().zip(again.flows) {
            if is_outdated || again.bytes_per_second > flow.bytes_per_second {
                flow.bytes_per_second = again.bytes_per_second;
            }
            flow.bytes = flow.bytes.saturating_add(again.bytes);
            flow.checked_bytes = flow.checked_bytes.saturating_add(again.checked_bytes);
            flow.corrupt_messages = flow.corrupt_messages.saturating_add(again.corrupt_messages);
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Tested {
    pub tries: usize,
    pub best: Option<Measurement>,
    /// Why a try failed, if one did. It is untrusted.
    pub failure: Option<String>,
    pub(crate) failures_in_a_row: usize,
    /// The last round of the pattern that had this pair.
    round: usize,
    /// The tries from that round on, which alone say how fast the pair is now.
    pub(crate) recent_tries: usize,
    /// Those of them that shared no link with another test.
    pub(crate) tries_alone: usize,
    /// Whether `best` is from before those tries, or from before the rounds that count.
    is_outdated: bool,
}

/// What a try was part of.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Occasion {
    Round(usize),
    Retest,
}

#[derive(Debug, Clone, Default)]
pub struct Results {
    pub pairs: BTreeMap<Pair, Tested>,
    pub rounds: usize,
}

impl Results {
    pub(crate) fn record(
        &mut self,
        pair: Pair,
        outcome: Result<Measurement, String>,
        occasion: Occasion,
        is_alone: bool,
    ) {
        let tested = self.pairs.entry(pair).or_default();
        if let Occasion::Round(round) = occasion {
            tested.round = round;
            tested.recent_tries = 0;
            tested.tries_alone = 0;
            tested.is_outdated = true;
        }
        tested.tries += 1;
        tested.recent_tries += 1;
        tested.failures_in_a_row = if outcome.is_ok() { 0 } else { tested.failures_in_a_row + 1 };
        tested.tries_alone += usize::from(is_alone);
        let was_outdated = tested.is_outdated;
        tested.is_outdated &= outcome.is_err();
        match (outcome, &mut tested.best) {
            (Ok(again), Some(best)) => best.merge(&again, was_outdated),
            (Ok(first), best) => *best = Some(first),
            (Err(reason), _) => tested.failure = Some(reason),
        }
    }

    /// Keeps only the older pairs that failed or had corrupt data.
    pub(crate) fn forget_before(&mut self, round: usize) {
        self.pairs.retain(|_, tested| {
            tested.is_outdated |= tested.round < round;
            let mut flows = tested.best.iter().flat_map(|best| best.flows);
            tested.round >= round
                || tested.failure.is_some()
                || flows.any(|flow| flow.corrupt_messages > 0)
        });
    }

    pub fn measurements(&self) -> impl Iterator<Item = (Pair, &Measurement)> {
        self.pairs.iter().filter_map(|(pair, tested)| Some((*pair, tested.best.as_ref()?)))
    }

    pub fn flows(&self) -> impl Iterator<Item = (Direction, &Flow)> {
        self.measurements().flat_map(|(pair, best)| pair.directions().into_iter().zip(&best.flows))
    }

    /// Whether the pair's measurement says how fast it is now.
    pub(crate) fn is_current(&self, pair: Pair) -> bool {
        self.pairs.get(&pair).is_some_and(|tested| !tested.is_outdated)
    }

    pub(crate) fn best(&self, pair: Pair) -> Option<&Measurement> {
        self.pairs.get(&pair)?.best.as_ref()
    }

    pub(crate) fn flow(&self, direction: Direction) -> Option<&Flow> {
        Some(&self.best(direction.pair())?.flows[usize::from(direction.from > direction.to)])
    }
}
