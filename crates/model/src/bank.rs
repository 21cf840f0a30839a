//! Counters that were read together, and when.

use std::time::Duration;

use crate::{Counter, CounterSet};

/// When an agent made a reply, on the watcher's own steady clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Moment {
    micros: u64,
    /// How far off that may be, either way.
    spread_micros: u32,
}

impl Moment {
    pub fn new(micros: u64, spread_micros: u32) -> Self {
        Self { micros, spread_micros }
    }

    /// Somewhere between a request's leaving and its reply's arrival.
    pub fn between(sent: Duration, answered: Duration) -> Self {
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let (sent, answered) = (nanoseconds(sent), nanoseconds(answered));
        Self {
            micros: sent.midpoint(answered).div_ceil(1000),
            spread_micros: u32::try_from(sent.abs_diff(answered) / 2000).unwrap_or(u32::MAX),
        }
    }

    pub fn micros(self) -> u64 {
        self.micros
    }

    pub fn spread_micros(self) -> u32 {
        self.spread_micros
    }

    pub fn elapsed(self) -> Duration {
        Duration::from_micros(self.micros)
    }

    /// The seconds since `earlier`: the best guess, and the most that they can be.
    pub(crate) fn seconds_since(self, earlier: Self) -> (f64, f64) {
        let seconds = self.micros.saturating_sub(earlier.micros) as f64 / 1e6;
        (
            seconds,
            seconds + (f64::from(self.spread_micros) + f64::from(earlier.spread_micros)) / 1e6,
        )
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
        (self.has, self.at, self.is_fresh) = (self.has | (offered & Self::ROOM), at, true);
    }

    /// The counters that it has with a value above zero.
    #[inline]
    pub(crate) fn nonzero(&self) -> CounterSet {
        let mut set = CounterSet::NONE;
        for (value, counter) in self.values.iter().zip(Self::MEMBERS) {
            set.insert_if(counter, (*value).into() != 0);
        }
        set & self.has
    }

    pub fn fresh(&self) -> CounterSet {
        if self.is_fresh { self.has } else { CounterSet::NONE }
    }

    pub(crate) fn fill_from(&mut self, older: &Self) {
        if !self.is_fresh {
            *self = Self { is_fresh: false, ..*older };
        }
    }

    #[inline]
    fn slot(counter: Counter) -> usize {
        usize::from(const { CounterSet::from_bits(SET).ranks() }[counter as usize])
    }
}
