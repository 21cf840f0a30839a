//! Counters that were read together, and when.

use std::time::Duration;

use crate::total::Form;
use crate::{Counter, CounterSet};

/// Firmware may serve counters that are this many seconds old.
const AGENT_LAG: f64 = 0.01;
/// The share of an interval by which it may be wrong, and still give a rate.
const TOLERANCE: f64 = 0.05;

/// When an agent made a reply, on the watcher's own steady clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
// Every port has three. Without the padding they take a quarter less.
#[repr(Rust, packed(4))]
pub struct Moment {
    /// Below 0 for a reading from an earlier run.
    micros: i64,
    /// How far off that may be, either way.
    spread_micros: u32,
}

impl Moment {
    pub fn new(micros: u64, spread_micros: u32) -> Self {
        Self::signed(micros.try_into().unwrap_or(i64::MAX), spread_micros)
    }

    pub fn signed(micros: i64, spread_micros: u32) -> Self {
        Self { micros, spread_micros }
    }

    /// Somewhere between a request's leaving and its reply's arrival.
    pub fn between(sent: Duration, answered: Duration) -> Self {
        Self::within(sent.min(answered), sent.abs_diff(answered))
    }

    /// The same, for a request that took `round_trip`.
    #[inline]
    pub fn within(sent: Duration, round_trip: Duration) -> Self {
        let nanoseconds = |time: Duration| {
            time.as_secs().saturating_mul(1_000_000_000).saturating_add(time.subsec_nanos().into())
        };
        let half = nanoseconds(round_trip) / 2;
        Self::new(
            nanoseconds(sent).saturating_add(half).div_ceil(1000),
            u32::try_from(half / 1000).unwrap_or(u32::MAX),
        )
    }

    /// 0 for a reading from an earlier run.
    pub fn micros(self) -> u64 {
        self.micros.try_into().unwrap_or(0)
    }

    pub fn signed_micros(self) -> i64 {
        self.micros
    }

    pub fn spread_micros(self) -> u32 {
        self.spread_micros
    }

    pub fn elapsed(self) -> Duration {
        Duration::from_micros(self.micros())
    }

    pub(crate) fn shifted(self, micros: i64) -> Self {
        Self { micros: self.micros.saturating_add(micros), ..self }
    }

    #[inline]
    pub(crate) fn is_after(self, other: Self) -> bool {
        self.signed_micros() > other.signed_micros()
    }

    pub(crate) fn was_asked_before(self, other: Self) -> bool {
        let asked = |moment: Self| moment.micros.saturating_sub(moment.spread_micros.into());
        // Each is rounded by up to a microsecond.
        asked(self).saturating_add(2) < asked(other)
    }

    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Interval {
        let seconds = self.micros.saturating_sub(earlier.micros).max(0) as f64 / 1e6;
        let spreads = f64::from(self.spread_micros) + f64::from(earlier.spread_micros);
        // An agent that is always slow shifts both readings alike. A pause or a late reply shifts one.
        let shift = f64::from(self.spread_micros.abs_diff(earlier.spread_micros)) / 1e6;
        Interval {
            seconds,
            most_seconds: seconds + spreads / 1e6,
            is_certain: shift <= (TOLERANCE * seconds).max(2.0 * AGENT_LAG),
        }
    }
}

/// The time between two readings.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Interval {
    /// The best guess; 0 if the second is not the later.
    pub(crate) seconds: f64,
    pub(crate) most_seconds: f64,
    /// Whether `seconds` is good enough for a rate.
    pub(crate) is_certain: bool,
}

impl Interval {
    /// Whether something that takes `seconds` can have happened in it.
    #[inline]
    pub(crate) fn could_hold(self, seconds: f64) -> bool {
        seconds <= self.most_seconds + AGENT_LAG
    }

    pub(crate) fn shorter(self, other: Self) -> Self {
        // Two forms that were read in the same sweeps differ by a round trip or so.
        if other.seconds < 0.75 * self.seconds { other } else { self }
    }
}

/// Room for the `N` counters of the set whose bits are `SET`, all of one width.
#[derive(Debug, Clone, Copy)]
pub struct Bank<T, const SET: u64, const N: usize> {
    values: [T; N],
    pub has: CounterSet,
    pub at: Moment,
    /// False if it is left over from an earlier sweep, as the base of the next rate.
    pub is_fresh: bool,
}

/// The type of a [`Bank`] for a constant set of counters.
macro_rules! bank {
    ($width:ty, $set:expr) => {
        $crate::Bank<$width, { $set.bits() }, { $set.len() }>
    };
}
pub(crate) use bank;

impl<T: Copy + Default, const SET: u64, const N: usize> Default for Bank<T, SET, N> {
    fn default() -> Self {
        Self {
            values: [T::default(); N],
            has: CounterSet::NONE,
            at: Moment::default(),
            is_fresh: false,
        }
    }
}

/// What a bank holds for a counter that it does not have makes no difference.
impl<T: Copy + Into<u64>, const SET: u64, const N: usize> PartialEq for Bank<T, SET, N> {
    fn eq(&self, other: &Self) -> bool {
        (self.has, self.at, self.is_fresh) == (other.has, other.at, other.is_fresh)
            && self.has.iter().all(|counter| self.get(counter) == other.get(counter))
    }
}

impl<T: Copy + Into<u64>, const SET: u64, const N: usize> Bank<T, SET, N> {
    /// The counters that it has room for.
    pub const ROOM: CounterSet = CounterSet::from_bits(SET);
    const MEMBERS: [Counter; N] = Self::ROOM.members();

    #[inline]
    pub fn get(&self, counter: Counter) -> Option<u64> {
        self.has.contains(counter).then(|| self.values[Self::slot(counter)].into())
    }

    /// Stores those of `values` that are `offered`, and that it has room for.
    #[inline]
    pub fn store(&mut self, at: Moment, offered: CounterSet, values: &[(Counter, T)]) {
        for (counter, value) in values.iter().filter(|(counter, _)| Self::ROOM.contains(*counter)) {
            self.values[Self::slot(*counter)] = *value;
        }
        self.has |= offered & Self::ROOM;
        self.at = at;
        self.is_fresh = true;
    }

    /// In the order of its counters. Those that it does not have may hold anything.
    #[inline]
    pub(crate) fn values(&self) -> &[T; N] {
        &self.values
    }

    /// The counters that it has with a value above zero.
    #[inline]
    pub fn nonzero(&self) -> CounterSet {
        let mut set = CounterSet::NONE;
        if self.has.is_empty() {
            return set;
        }
        // Most are errors, which are zero and lie together.
        for (values, counters) in self.values.chunks(8).zip(Self::MEMBERS.chunks(8)) {
            if values.iter().fold(0, |any, value| any | (*value).into()) != 0 {
                for (value, counter) in values.iter().zip(counters) {
                    set.insert_if(*counter, (*value).into() != 0);
                }
            }
        }
        set & self.has
    }

    pub fn fresh(&self) -> CounterSet {
        if self.is_fresh { self.has } else { CounterSet::NONE }
    }

    #[inline]
    pub(crate) fn form(&self, counter: Counter) -> Form {
        let at = (!self.has.is_empty()).then_some(self.at);
        Form { value: self.get(counter), at, is_fresh: self.is_fresh, ..Form::default() }
    }

    pub(crate) fn fill_from(&mut self, older: &Self) {
        if !self.is_fresh {
            *self = Self { is_fresh: false, ..*older };
        }
    }

    #[inline]
    fn slot(counter: Counter) -> usize {
        usize::from(const { &CounterSet::from_bits(SET).ranks() }[counter as usize])
    }
}
