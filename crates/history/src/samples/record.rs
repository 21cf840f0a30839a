//! What a file's footer says of each sweep in it.

use std::sync::Mutex;
use std::time::Duration;

use fabwatch_model::{Change, Lid, PhaseStats, PortId, Snapshot, SweepStats, Tallies, Technology};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::troubles::{WrittenLateness, WrittenLoss};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Record {
    /// In a roll-up, these are of the last sweep that it stands for.
    pub(crate) number: u64,
    pub(crate) time_ns: i64,
    /// The same moment on the steady clock of the run.
    pub(crate) clock_ns: u64,
    /// The number in the name of its topology's file.
    pub(crate) topology: u64,
    /// In a roll-up, the time of the first sweep that it stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) since_ns: Option<i64>,
}

impl Record {
    pub(crate) fn new(number: u64, topology: u64, snapshot: &Snapshot) -> Self {
        let time_ns = snapshot.time.as_nanosecond().clamp(0, i64::MAX.into());
        let time_ns = time_ns.try_into().unwrap_or_default();
        Self { number, time_ns, clock_ns: nanoseconds(snapshot.elapsed), topology, since_ns: None }
    }

    pub(crate) fn time(self) -> Timestamp {
        Timestamp::from_nanosecond(self.time_ns.into()).unwrap_or_default()
    }

    pub(crate) fn since(self) -> Timestamp {
        Timestamp::from_nanosecond(self.since_ns.unwrap_or(self.time_ns).into()).unwrap_or_default()
    }

    /// As the `time` column has it.
    pub(crate) fn time_us(self) -> i64 {
        self.time_ns.div_euclid(1000)
    }

    /// When the steady clock read 0, in microseconds since 1970.
    pub(crate) fn epoch_us(self) -> i64 {
        self.time_ns.wrapping_sub_unsigned(self.clock_ns).div_euclid(1000)
    }
}

/// The part that only a replay needs, and so is parsed only then.
#[derive(Debug, Default)]
pub(crate) struct Details {
    pub(crate) stats: SweepStats,
    pub(crate) changes: Vec<Change>,
    pub(crate) tallies: Tallies,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Written {
    ns: u64,
    windows: [usize; 3],
    phases: Vec<WrittenPhase>,
    #[serde(skip_serializing_if = "is_default")]
    busy: u64,
    #[serde(skip_serializing_if = "is_default")]
    redirects: u64,
    #[serde(skip_serializing_if = "is_default")]
    dropped_replies: u64,
    #[serde(skip_serializing_if = "is_default")]
    send_failures: u64,
    #[serde(skip_serializing_if = "is_default")]
    send_error: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    store_ns: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    unasked_agents: usize,
    #[serde(skip_serializing_if = "is_default")]
    checks_behind_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    loss: Option<WrittenLoss>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lateness: Option<WrittenLateness>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changes: Vec<WrittenChange>,
    #[serde(skip_serializing_if = "is_default")]
    tallies: Tallies,
}

/// Name, MADs, retries, timeouts, nanoseconds, and those of the round trips.
type WrittenPhase = (String, u64, u64, u64, u64, Option<[u64; 3]>);

/// Ports by their slot in the topology.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum WrittenChange {
    LinkRemoved(u32, u32),
    LinkAdded(u32, u32),
    LinkRateChanged(u32, u32, String, String),
    LidChanged(u32, u32, u32),
    #[serde(untagged)]
    Unknown(serde_json::Value),
}

impl Details {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        let is_tallied = snapshot.topology.technology == Technology::OmniPath;
        let tallies = if is_tallied { snapshot.tallies() } else { Tallies::default() };
        Self { stats: snapshot.stats.clone(), changes: snapshot.changes.clone(), tallies }
    }

    pub(crate) fn line(&self) -> String {
        let Self { stats, changes, tallies } = self;
        let phase = |phase: &PhaseStats| {
            let PhaseStats { name, mads, retries, timeouts, duration, round_trip } = *phase;
            let round_trip = round_trip.map(|times| times.map(nanoseconds));
            (name.to_owned(), mads, retries, timeouts, nanoseconds(duration), round_trip)
        };
        let change = |change: &Change| match *change {
            Change::LinkRemoved(a, b) => WrittenChange::LinkRemoved(a.0, b.0),
            Change::LinkAdded(a, b) => WrittenChange::LinkAdded(a.0, b.0),
            Change::RateChanged { ends: (a, b), from, to } => {
                WrittenChange::LinkRateChanged(a.0, b.0, from.to_string(), to.to_string())
            }
            Change::LidChanged { agent, from, to } => {
                WrittenChange::LidChanged(agent.0, from.0, to.0)
            }
        };
        let written = Written {
            ns: nanoseconds(stats.duration),
            windows: [stats.smp_window, stats.window, stats.node_window],
            phases: stats.phases.iter().map(phase).collect(),
            busy: stats.busy,
            redirects: stats.redirects,
            dropped_replies: stats.dropped_replies,
            send_failures: stats.send_failures,
            send_error: stats.send_error.clone(),
            store_ns: stats.storing.map(nanoseconds),
            unasked_agents: stats.unasked_agents,
            checks_behind_ns: nanoseconds(stats.checks_behind),
            loss: stats.loss.as_ref().map(WrittenLoss::new),
            lateness: stats.lateness.map(WrittenLateness::new),
            changes: changes.iter().map(change).collect(),
            tallies: *tallies,
        };
        serde_json::to_string(&written).unwrap_or_default()
    }

    pub(crate) fn parse(line: &str) -> serde_json::Result<Self> {
        let written: Written = serde_json::from_str(line)?;
        let phase = |(name, mads, retries, timeouts, time, round_trip): WrittenPhase| {
            let (name, duration) = (phase_name(name), Duration::from_nanos(time));
            let round_trip = round_trip.map(|times| times.map(Duration::from_nanos));
            PhaseStats { name, mads, retries, timeouts, duration, round_trip }
        };
        let change = |change: WrittenChange| {
            Some(match change {
                WrittenChange::LinkRemoved(a, b) => Change::LinkRemoved(PortId(a), PortId(b)),
                WrittenChange::LinkAdded(a, b) => Change::LinkAdded(PortId(a), PortId(b)),
                WrittenChange::LinkRateChanged(a, b, from, to) => Change::RateChanged {
                    ends: (PortId(a), PortId(b)),
                    from: from.parse().ok()?,
                    to: to.parse().ok()?,
                },
                WrittenChange::LidChanged(agent, from, to) => {
                    Change::LidChanged { agent: PortId(agent), from: Lid(from), to: Lid(to) }
                }
                WrittenChange::Unknown(_) => return None,
            })
        };
        let [smp_window, window, node_window] = written.windows;
        let stats = SweepStats {
            duration: Duration::from_nanos(written.ns),
            phases: written.phases.into_iter().map(phase).collect(),
            busy: written.busy,
            redirects: written.redirects,
            dropped_replies: written.dropped_replies,
            send_failures: written.send_failures,
            send_error: written.send_error,
            smp_window,
            window,
            node_window,
            storing: written.store_ns.map(Duration::from_nanos),
            unasked_agents: written.unasked_agents,
            checks_behind: Duration::from_nanos(written.checks_behind_ns),
            loss: written.loss.map(WrittenLoss::read),
            lateness: written.lateness.map(WrittenLateness::read),
        };
        let changes = written.changes.into_iter().filter_map(change).collect();
        Ok(Self { stats, changes, tallies: written.tallies })
    }

    /// Most sweeps have nothing but statistics.
    pub(crate) fn parse_if(needs_stats: bool, line: &str) -> serde_json::Result<Self> {
        if needs_stats || line.contains("\"changes\"") {
            Self::parse(line)
        } else {
            Ok(Self::default())
        }
    }

    pub(crate) fn add(&mut self, later: Self) {
        self.stats.add(later.stats);
        self.changes.extend(later.changes);
        self.tallies = later.tallies;
    }
}

/// Phases have static names. A file may bring any, so only a few plain ones are kept for good.
fn phase_name(name: String) -> &'static str {
    static NAMES: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let mut names = NAMES.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    if let Some(known) = names.iter().find(|known| **known == name) {
        return known;
    }
    let is_plain = name.len() <= 64 && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    if !is_plain || names.len() >= 256 {
        return "other";
    }
    let name = name.leak();
    names.push(name);
    name
}

pub(super) fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
