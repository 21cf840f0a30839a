//! What the engine remembers about each destination.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use fabwatch_wire::{Class, Lid};
use rustc_hash::{FxBuildHasher, FxHashMap};
use slab::Slab;

use super::Key;
use super::clock::Nanos;
use crate::request::route;
use crate::{Address, Mad};

/// A smoothed round trip and its variation, with the gains of RFC 6298.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct RoundTrip {
    /// 0 until there is a sample.
    smoothed: Nanos,
    variation: Nanos,
}

impl RoundTrip {
    #[inline]
    pub(super) fn record(&mut self, sample: Nanos) {
        let sample = sample.clamp(1, 1 << 50);
        if self.smoothed == 0 {
            *self = Self { smoothed: sample, variation: sample / 2 };
        } else {
            self.variation = (3 * self.variation + self.smoothed.abs_diff(sample)) / 4;
            self.smoothed = (7 * self.smoothed + sample) / 8;
        }
    }

    pub(super) fn mean(self) -> Nanos {
        self.smoothed
    }

    pub(super) fn or(self, fallback: Self) -> Self {
        if self.smoothed == 0 { fallback } else { self }
    }

    /// How long a reply can take before something is likely wrong. Twice the mean at least, since a
    /// request may wait behind another at an agent that has so far answered like clockwork.
    pub(super) fn timeout(self) -> Nanos {
        2 * self.smoothed + 4 * self.variation
    }
}

/// An agent is known by its class and its LID, or a hash of its route or GID.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Lid(Class, Lid),
    Route(u64),
    Gid(Class, u64),
}

#[derive(Debug)]
pub(super) struct Agent {
    name: Name,
    requests: usize,
    pub(super) in_flight: usize,
    pub(super) waiting: VecDeque<Key>,
    pub(super) round_trip: RoundTrip,
    pub(super) redirect: Option<Box<Address>>,
}

#[derive(Debug, Default)]
pub(super) struct Agents {
    by_name: FxHashMap<Name, usize>,
    agents: Slab<Agent>,
}

impl Agents {
    /// The agent of a new request, kept until that request calls `leave`.
    #[inline]
    pub(super) fn enter(&mut self, to: &Address, mad: &Mad) -> usize {
        let class = mad.header().class();
        let name = match (route(mad.header(), mad), to.global) {
            (Some(path), _) => Name::Route(FxBuildHasher.hash_one(path.exits())),
            (None, Some(global)) => Name::Gid(class, FxBuildHasher.hash_one(global.gid)),
            (None, None) => Name::Lid(class, to.lid),
        };
        let agent = *self.by_name.entry(name).or_insert_with(|| {
            self.agents.insert(Agent {
                name,
                requests: 0,
                in_flight: 0,
                waiting: VecDeque::new(),
                round_trip: RoundTrip::default(),
                redirect: None,
            })
        });
        self.agents[agent].requests += 1;
        agent
    }

    /// Of the many ways to subnet agents, only those too slow for `min_wait` are remembered.
    #[inline]
    pub(super) fn leave(&mut self, index: usize, min_wait: Nanos) {
        let agent = &mut self.agents[index];
        agent.requests -= 1;
        if agent.requests == 0
            && matches!(agent.name, Name::Route(_) | Name::Lid(Class::SMP, _))
            && agent.round_trip.timeout() <= min_wait
        {
            self.by_name.remove(&self.agents.remove(index).name);
        }
    }

    pub(super) fn forget(&mut self, class: Class, lid: Lid) {
        if let Some(&index) = self.by_name.get(&Name::Lid(class, lid)) {
            self.agents[index].round_trip = RoundTrip::default();
            self.agents[index].redirect = None;
        }
    }
}

impl Index<usize> for Agents {
    type Output = Agent;

    fn index(&self, index: usize) -> &Agent {
        &self.agents[index]
    }
}

impl IndexMut<usize> for Agents {
    fn index_mut(&mut self, index: usize) -> &mut Agent {
        &mut self.agents[index]
    }
}
