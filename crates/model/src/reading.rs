//! A port's counters exactly as its agent gave them.

use std::time::Duration;

use crate::{Counter, CounterSet};

/// When an agent made a reply, on the watcher's own steady clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Moment {
    nanoseconds: u64,
    /// How far off that may be, either way.
    spread_microseconds: u32,
}

impl Moment {
    /// Somewhere between a request's leaving and its reply's arrival.
    pub fn between(sent: Duration, answered: Duration) -> Self {
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let (sent, answered) = (nanoseconds(sent), nanoseconds(answered));
        Self {
            nanoseconds: sent.midpoint(answered),
            spread_microseconds: u32::try_from(sent.abs_diff(answered) / 2000).unwrap_or(u32::MAX),
        }
    }

    pub fn elapsed(self) -> Duration {
        Duration::from_nanos(self.nanoseconds)
    }

    /// The seconds since `earlier`: the best guess, and the most that they can be.
    pub(crate) fn seconds_since(self, earlier: Self) -> (f64, f64) {
        let seconds = self.nanoseconds.saturating_sub(earlier.nanoseconds) as f64 / 1e9;
        (
            seconds,
            seconds
                + (f64::from(self.spread_microseconds) + f64::from(earlier.spread_microseconds))
                    / 1e6,
        )
    }
}

/// What became of a port in one sweep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PortStatus {
    Ok,
    Timeout,
    /// Its agent answered, but with an error.
    Refused,
    /// The local port refused to send its request.
    SendFailed,
    /// It had no link when the sweep began.
    #[default]
    NotLinked,
    NoLid,
    /// Its own link, or the local one, carries no data.
    NotActive,
    DuplicateLid,
    /// It answered, but perhaps another node now has its LID.
    Unverified,
}

impl PortStatus {
    pub fn is_no_response(self) -> bool {
        matches!(self, Self::Timeout | Self::Refused)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            _ if self.is_no_response() => "no_response",
            _ => "skipped",
        }
    }

    pub fn reason(self) -> Option<&'static str> {
        Some(match self {
            Self::Ok => return None,
            Self::Timeout => "timeout",
            Self::Refused => "refused",
            Self::SendFailed => "send_failed",
            Self::NotLinked => "not_linked",
            Self::NoLid => "no_lid",
            Self::NotActive => "not_active",
            Self::DuplicateLid => "duplicate_lid",
            Self::Unverified => "lid_unverified",
        })
    }
}

/// `N` counters of one width, from number `FIRST` on, that were read together.
#[derive(Debug, Clone, Copy)]
pub struct Bank<T, const FIRST: usize, const N: usize> {
    values: [T; N],
    pub has: CounterSet,
    pub at: Moment,
    /// False if it is left over from an earlier sweep, as the base of the next rate.
    pub is_fresh: bool,
}

impl<T: Copy + Default, const FIRST: usize, const N: usize> Default for Bank<T, FIRST, N> {
    fn default() -> Self {
        Self {
            values: [T::default(); N],
            has: CounterSet::NONE,
            at: Moment::default(),
            is_fresh: false,
        }
    }
}

impl<T: Copy + Into<u64>, const FIRST: usize, const N: usize> Bank<T, FIRST, N> {
    #[inline]
    pub fn get(&self, counter: Counter) -> Option<u64> {
        self.has.contains(counter).then(|| self.values[counter as usize - FIRST].into())
    }

    /// Stores those of `values` that are `offered`.
    #[inline]
    pub fn store(&mut self, at: Moment, offered: CounterSet, values: &[(Counter, T)]) {
        values.iter().for_each(|(counter, value)| self.values[*counter as usize - FIRST] = *value);
        (self.has, self.at, self.is_fresh) = (self.has | offered, at, true);
    }

    /// The counters that it has with a value above zero.
    #[inline]
    pub(crate) fn nonzero(&self) -> CounterSet {
        let mut set = CounterSet::NONE;
        self.values
            .iter()
            .zip(&Counter::ALL[FIRST..])
            .for_each(|(value, counter)| set.insert_if(*counter, (*value).into() != 0));
        set & self.has
    }

    pub(crate) fn fresh(&self) -> CounterSet {
        if self.is_fresh { self.has } else { CounterSet::NONE }
    }

    fn fill_from(&mut self, older: &Self) {
        if !self.is_fresh {
            *self = Self { is_fresh: false, ..*older };
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    pub status: PortStatus,
    pub wide: Bank<u64, 0, { Counter::MAIN }>,
    pub narrow: Bank<u32, 0, { Counter::MAIN }>,
    pub details: Bank<u16, { Counter::MAIN }, { Counter::COUNT - Counter::MAIN }>,
    /// Offered by the agent, but their request failed.
    pub unread: CounterSet,
    /// Narrow counters that we asked to have zeroed after they were read, and those confirmed.
    pub clear_sent: CounterSet,
    pub clear_confirmed: CounterSet,
}

impl Reading {
    pub(crate) fn nonzero(&self) -> CounterSet {
        self.wide.nonzero() | self.narrow.nonzero() | self.details.nonzero()
    }

    /// Keeps what `older` knew of the banks that were not read, so that no rise is lost in a gap.
    pub fn fill_gaps_from(&mut self, older: &Self) {
        if !self.narrow.is_fresh {
            (self.clear_sent, self.clear_confirmed) = (older.clear_sent, older.clear_confirmed);
        }
        self.wide.fill_from(&older.wide);
        self.narrow.fill_from(&older.narrow);
        self.details.fill_from(&older.details);
    }
}
