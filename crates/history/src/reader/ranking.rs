//! The busiest and the worst links of a period.

use std::collections::BTreeMap;

use fabwatch_model::{Counter, CounterSet, LinkRate, NamedPort, PortId, Source, Topology};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::at::add_up;
use super::{History, Query};
use crate::error::{Error, Result};
use crate::samples::{Key, Record, Stored};

/// A drop weighs as much as so many errors, unless a node on the link has restarted.
const DROP_WEIGHT: u64 = 100;
/// What a cable is blamed for.
const LINK_ERRORS: CounterSet = CounterSet::of(&[
    Counter::SymbolErrors,
    Counter::LinkErrorRecoveries,
    Counter::LinkDowned,
    Counter::RcvErrors,
    Counter::LocalLinkIntegrityErrors,
    Counter::ExcessiveBufferOverruns,
    Counter::FmConfigErrors,
    Counter::UncorrectableErrors,
]);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// By the bytes that a link carried in its busier direction.
    Busiest,
    /// By its errors and its drops together.
    Worst,
    /// By the rise of one counter at either end.
    Counter(Counter),
}

impl Order {
    pub fn name(self) -> &'static str {
        match self {
            Self::Busiest => "busiest",
            Self::Worst => "worst",
            Self::Counter(counter) => counter.name(),
        }
    }

    /// The counters whose rises a ranking shows.
    pub fn counters(self) -> CounterSet {
        match self {
            Self::Busiest => CounterSet::DATA,
            Self::Worst => LINK_ERRORS,
            Self::Counter(counter) => counter.into(),
        }
    }

    /// Of a link's two ends, the one with more of this comes first: the sender, or the one that
    /// sees the errors.
    fn lead(self, end: &RankedEnd, other: &RankedEnd) -> u64 {
        match self {
            Self::Busiest => {
                end.rise(Counter::XmitData).max(other.rise(Counter::RcvData)).unwrap_or(0)
            }
            _ => end.rises.iter().map(|rise| rise.1).fold(0, u64::saturating_add),
        }
    }

    fn weight(self, end: &RankedEnd, has_restarted: bool) -> u64 {
        let rise = |counter| end.rise(counter).unwrap_or(0);
        match self {
            Self::Busiest => rise(Counter::XmitData).max(rise(Counter::RcvData)),
            Self::Worst => {
                let drops = if has_restarted {
                    0
                } else {
                    rise(Counter::LinkDowned).saturating_mul(DROP_WEIGHT)
                };
                LINK_ERRORS.iter().map(rise).fold(drops, u64::saturating_add)
            }
            Self::Counter(counter) => rise(counter),
        }
    }
}

#[derive(Debug)]
pub struct Ranking {
    pub source: Source,
    pub order: Order,
    /// The first and last sweeps in the period, if it has any.
    pub period: Option<(Timestamp, Timestamp)>,
    /// Links on which nothing rose are left out.
    pub links: Vec<RankedLink>,
    /// How many links were read, and on how many of them something rose.
    pub links_read: usize,
    pub links_risen: usize,
}

#[derive(Debug)]
pub struct RankedLink {
    /// The end that ranks it comes first. There is one if the other is unknown.
    pub ends: Vec<RankedEnd>,
    pub rate: Option<LinkRate>,
}

#[derive(Debug)]
pub struct RankedEnd {
    pub port: NamedPort,
    /// Untrusted.
    pub label: String,
    /// The time that the rises took; 0 if it was not read twice.
    pub seconds: f64,
    pub bytes_per_count: f64,
    /// Of those of the order's counters that it has.
    pub rises: Vec<(Counter, u64)>,
    /// Those that were stuck, zeroed or not believed at some time, and so rose by at least that.
    pub lower_bounds: CounterSet,
    has_restarted: bool,
}

impl RankedEnd {
    pub fn rise(&self, counter: Counter) -> Option<u64> {
        self.rises.iter().find(|rise| rise.0 == counter).map(|rise| rise.1)
    }

    /// The mean, in bytes or events a second.
    pub fn rate(&self, counter: Counter) -> Option<f64> {
        let unit = if CounterSet::DATA.contains(counter) { self.bytes_per_count } else { 1.0 };
        self.rise(counter)
            .filter(|_| self.seconds > 0.0)
            .map(|rise| rise as f64 * unit / self.seconds)
    }

    fn new(topology: &Topology, id: PortId, sum: Option<&Stored>, counters: CounterSet) -> Self {
        let none = Stored::default();
        let recorded = &sum.unwrap_or(&none).recorded;
        let rise = |counter| (counter, recorded.count(counter).map_or(0, |count| count.rise));
        Self {
            port: NamedPort::of(topology, id),
            label: topology.port_label(id),
            seconds: recorded.micros as f64 / 1e6,
            bytes_per_count: topology.technology.units_per_count(Counter::XmitData),
            rises: (counters & recorded.has_rise).iter().map(rise).collect(),
            has_restarted: !recorded.reset.is_empty(),
            lower_bounds: counters
                & (recorded.saturated | recorded.cleared | recorded.rejected | recorded.reset),
        }
    }
}

impl History {
    /// The first `count` links. With targets, only links that have an end among them are ranked.
    pub fn ranking(&mut self, query: &Query, order: Order, count: usize) -> Result<Ranking, Error> {
        let chosen = self.select(query)?;
        let (mut sums, mut period) = (FxHashMap::default(), None);
        let mut last_of_topology: BTreeMap<u64, Record> = BTreeMap::new();
        self.visit(query, u64::MAX, |_, file, range| {
            let records = &file.records[range];
            last_of_topology.extend(records.iter().map(|record| (record.topology, *record)));
            let since = period.map_or(records[0].since(), |(since, _)| since);
            period = Some((since, records[records.len() - 1].time()));
            add_up(file, records, Some(order.counters()), &mut sums)
        })?;

        let (mut source, mut links, mut links_read) = (None, Vec::new(), 0);
        // A port is shown with the last cable that it had. Older topologies have those that left.
        for record in last_of_topology.into_values().rev() {
            if sums.is_empty() {
                break;
            }
            let timeline = match self.timeline_of(record) {
                Ok(timeline) => timeline,
                Err(error) => {
                    self.skip(error)?;
                    continue;
                }
            };
            let (topology, keys) = (&*timeline.topology, Key::all(&timeline.topology));
            let far_of = |id: PortId| topology.port(id).far();
            for near in (0..).map(PortId).take(keys.len()) {
                if !sums.contains_key(&keys[near.index()]) {
                    continue;
                }
                let ids = [Some(near), far_of(near).filter(|far| far_of(*far) == Some(near))];
                let end = |id: PortId| {
                    RankedEnd::new(
                        topology,
                        id,
                        sums.remove(&keys[id.index()]).as_ref(),
                        order.counters(),
                    )
                };
                let mut ends: Vec<RankedEnd> = ids.into_iter().flatten().map(end).collect();
                let is_chosen = |chosen: &Vec<Key>| {
                    ids.iter().flatten().any(|id| chosen.binary_search(&keys[id.index()]).is_ok())
                };
                if !chosen.as_ref().is_none_or(is_chosen)
                    || ends.iter().all(|end| end.rises.is_empty())
                {
                    continue;
                }
                links_read += 1;
                if matches!(&ends[..], [a, b] if order.lead(b, a) > order.lead(a, b)) {
                    ends.reverse();
                }
                let has_restarted = ends.iter().any(|end| end.has_restarted);
                let weight = ends
                    .iter()
                    .map(|end| order.weight(end, has_restarted))
                    .max()
                    .unwrap_or_default();
                if weight > 0 {
                    links.push((weight, RankedLink { ends, rate: topology.link_rate(near) }));
                }
            }
            source.get_or_insert(timeline.source);
        }
        links.sort_by_key(|(weight, _)| std::cmp::Reverse(*weight));
        let links_risen = links.len();
        let links = links.into_iter().take(count).map(|(_, link)| link).collect();
        let source = match source {
            Some(source) => self.marked(source),
            None => self.source()?,
        };
        Ok(Ranking { source, order, period, links, links_read, links_risen })
    }
}
