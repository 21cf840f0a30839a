//! A port's counters as functions of time, so that an idle simulator does no work.

use fabwatch_model::{Counter, CounterSet};

/// Nanoseconds since the scenario began.
pub(crate) type Time = u64;

const WORDS_PER_PACKET: u64 = 512;
const PACKETS_PER_MULTICAST: u64 = 1000;
const WORDS_PER_WAIT_TICK: u64 = 4096;
/// Links have been up for an hour at the start, which fills their narrow traffic counters.
const HEAD_START: Time = 3600 * 1_000_000_000;

#[derive(Debug, Clone, Default)]
pub(crate) struct Counters {
    /// Sent and received, at `since`.
    words: [u64; 2],
    words_per_second: [f64; 2],
    /// When the figures were last brought up to date, counted from the head start.
    since: Time,
    is_up: bool,
    /// Most ports never have an error or a clear.
    history: Option<Box<History>>,
}

#[derive(Debug, Clone)]
struct History {
    added: [u64; Counter::COUNT],
    accrued: [f64; Counter::COUNT],
    per_second: [f64; Counter::COUNT],
    /// The true count when each form was last zeroed.
    wide_zero: [u64; Counter::COUNT],
    narrow_zero: [u64; Counter::COUNT],
}

impl Default for History {
    fn default() -> Self {
        Self {
            added: [0; _],
            accrued: [0.0; _],
            per_second: [0.0; _],
            wide_zero: [0; _],
            narrow_zero: [0; _],
        }
    }
}

/// The counters at one time.
pub(crate) struct View<'a> {
    words: [u64; 2],
    seconds: f64,
    history: Option<&'a History>,
}

#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // Rounds down and saturates.
fn whole(count: f64) -> u64 {
    count as u64
}

impl Counters {
    pub(crate) fn running(words_per_second: [f64; 2]) -> Self {
        Self { words_per_second, is_up: true, ..Self::default() }
    }

    pub(crate) fn at(&self, now: Time) -> View<'_> {
        let seconds = if self.is_up {
            (now + HEAD_START).saturating_sub(self.since) as f64 / 1e9
        } else {
            0.0
        };
        let words = [0, 1].map(|way| self.words[way] + whole(self.words_per_second[way] * seconds));
        View { words, seconds, history: self.history.as_deref() }
    }

    /// `None` while the link carries nothing.
    pub(crate) fn set_traffic(&mut self, now: Time, words_per_second: Option<[f64; 2]>) {
        self.settle(now);
        self.is_up = words_per_second.is_some();
        self.words_per_second = words_per_second.unwrap_or_default();
    }

    pub(crate) fn add(&mut self, counter: Counter, count: u64) {
        let added = &mut self.history.get_or_insert_default().added[counter as usize];
        *added = added.saturating_add(count);
    }

    /// Gives each counter's wide and narrow form its value at time 0.
    pub(crate) fn start_from(&mut self, totals: impl Iterator<Item = (Counter, u64, u64)>) {
        self.settle(0);
        self.words = [0; 2];
        let history = self.history.get_or_insert_default();
        for (counter, wide, narrow) in totals {
            let (index, most) = (counter as usize, wide.max(narrow));
            history.added[index] = most;
            history.wide_zero[index] = most - wide;
            history.narrow_zero[index] = most - narrow;
        }
    }

    pub(crate) fn set_rate(&mut self, now: Time, counter: Counter, per_second: f64) {
        self.settle(now);
        self.history.get_or_insert_default().per_second[counter as usize] = per_second;
    }

    pub(crate) fn zero(&mut self, now: Time, wide: CounterSet, narrow: CounterSet) {
        let view = self.at(now);
        let counts = Counter::ALL.map(|counter| view.ever(counter));
        let history = self.history.get_or_insert_default();
        for counter in wide.iter() {
            history.wide_zero[counter as usize] = counts[counter as usize];
        }
        for counter in narrow.iter() {
            history.narrow_zero[counter as usize] = counts[counter as usize];
        }
    }

    fn settle(&mut self, now: Time) {
        let View { words, seconds, .. } = self.at(now);
        self.words = words;
        self.since = now + HEAD_START;
        if let Some(history) = &mut self.history {
            for (accrued, rate) in history.accrued.iter_mut().zip(history.per_second) {
                *accrued += rate * seconds;
            }
        }
    }
}

impl View<'_> {
    #[inline]
    pub(crate) fn wide(&self, counter: Counter) -> u64 {
        self.ever(counter)
            .saturating_sub(self.history.map_or(0, |history| history.wide_zero[counter as usize]))
    }

    /// Stops at the counter's maximum, which `T` can hold.
    #[inline]
    pub(crate) fn narrow<T: TryFrom<u64> + Default>(&self, counter: Counter) -> T {
        T::try_from(self.second_form(counter).min(counter.narrow_max())).unwrap_or_default()
    }

    /// What is zeroed apart from the wide form: InfiniBand's narrow one, or Omni-Path's by lane.
    #[inline]
    pub(crate) fn second_form(&self, counter: Counter) -> u64 {
        self.ever(counter)
            .saturating_sub(self.history.map_or(0, |history| history.narrow_zero[counter as usize]))
    }

    /// The true count, which nothing zeroes.
    #[inline]
    pub(crate) fn ever(&self, counter: Counter) -> u64 {
        let [sent, received] = self.words;
        let multicast = |words| words / WORDS_PER_PACKET / PACKETS_PER_MULTICAST;
        let traffic = match counter {
            Counter::XmitData => sent,
            Counter::RcvData => received,
            Counter::XmitPackets => sent / WORDS_PER_PACKET,
            Counter::RcvPackets => received / WORDS_PER_PACKET,
            Counter::UnicastXmitPackets => sent / WORDS_PER_PACKET - multicast(sent),
            Counter::UnicastRcvPackets => received / WORDS_PER_PACKET - multicast(received),
            Counter::MulticastXmitPackets => multicast(sent),
            Counter::MulticastRcvPackets => multicast(received),
            Counter::XmitWait => sent / WORDS_PER_WAIT_TICK,
            _ => 0,
        };
        let Some(history) = self.history else { return traffic };
        let index = counter as usize;
        let accrued = whole(history.accrued[index] + history.per_second[index] * self.seconds);
        traffic.saturating_add(history.added[index]).saturating_add(accrued)
    }
}
