//! What two readings of a port mean: values, rises, rates, and the ways of not knowing them.

mod infiniband;
mod omni_path;
mod recorded;

pub use self::recorded::{Count, Recorded};
use crate::bank::bank;
use crate::{Counter, CounterSet, LinkRate, Moment, OpaCounters, PortStatus, Reading, Technology};

/// Firmware may serve counters that are this many seconds old.
const AGENT_LAG: f64 = 0.01;
/// Some 64-bit error counters read just under 2^64. No link can have had this many errors.
const IMPLAUSIBLE_ERRORS: u64 = 1 << 56;

#[derive(Debug, Clone)]
pub struct Sample {
    pub technology: Technology,
    pub status: PortStatus,
    pub at: Moment,
    /// Counters with a value. Those that the agent lacks are in none of these sets.
    pub known: CounterSet,
    /// A form that the agent offers was not read this time. A value, if any, is a lower bound.
    pub unread: CounterSet,
    /// Stuck at their maximum: the value is a lower bound.
    pub saturated: CounterSet,
    /// Zeroed by someone else since the last reading.
    pub cleared: CounterSet,
    /// They rose by more than the link could produce.
    pub rejected: CounterSet,
    /// Omni-Path: zeroed by the link coming up again. The rise is a lower bound.
    pub reset: CounterSet,
    /// Omni-Path: the value is from an earlier sweep, and has risen since by less than the
    /// resolution of the port's error summary, if at all.
    pub coarse: CounterSet,
    /// Omni-Path: from 1, bad, to 5, excellent; 0 while the link is down.
    pub quality: Option<u8>,
    /// Forms that began again from zero, whoever did it.
    pub wide_restarted: CounterSet,
    pub narrow_restarted: CounterSet,
    narrow: bank!(u32, CounterSet::MAIN),
    nonzero: CounterSet,
    risen: CounterSet,
    has_rise: CounterSet,
    values: [u64; Counter::COUNT],
    rises: [u64; Counter::COUNT],
    seconds: [f64; Counter::COUNT],
}

/// One form of a counter, wide or narrow, from one reading to the next.
#[derive(Clone, Copy)]
struct Step {
    before: u64,
    /// After a restart, the least that it can be.
    rise: u64,
    restarted: bool,
    seconds: (f64, f64),
}

impl Step {
    fn new(
        before: Option<u64>,
        now: Option<u64>,
        was_zeroed: bool,
        seconds: (f64, f64),
    ) -> Option<Self> {
        let (before, now) = (before?, now?);
        let restarted = was_zeroed || now < before;
        Some(Self { before, rise: if restarted { now } else { now - before }, restarted, seconds })
    }
}

impl Sample {
    pub fn between(before: &Reading, now: &Reading, link: Option<LinkRate>) -> Self {
        if let Some(recorded) = &now.recorded {
            return recorded.sample(now, link);
        }
        let mut sample = Self::empty(now);
        match now.omni_path() {
            Some(counters) => {
                let none = OpaCounters::default();
                let earlier = before.omni_path().unwrap_or(&none);
                sample.compare_opa((before, earlier), (now, counters), link);
            }
            None => sample.compare_ib(before, now, link),
        }
        sample
    }

    #[inline]
    fn empty(now: &Reading) -> Self {
        Self {
            technology: now.technology(),
            status: now.status,
            at: Moment::default(),
            known: CounterSet::NONE,
            unread: if now.is_read() { now.unread } else { CounterSet::NONE },
            saturated: CounterSet::NONE,
            cleared: CounterSet::NONE,
            rejected: CounterSet::NONE,
            reset: CounterSet::NONE,
            coarse: CounterSet::NONE,
            quality: None,
            wide_restarted: CounterSet::NONE,
            narrow_restarted: CounterSet::NONE,
            narrow: now.infiniband().narrow,
            nonzero: CounterSet::NONE,
            risen: CounterSet::NONE,
            has_rise: CounterSet::NONE,
            values: [0; _],
            rises: [0; _],
            seconds: [0.0; _],
        }
    }

    /// The wide counter, or the narrow one where that is larger.
    pub fn value(&self, counter: Counter) -> Option<u64> {
        self.known.contains(counter).then_some(self.values[counter as usize])
    }

    /// An error counter's value, or its narrow form's if the wide one cannot be true.
    pub fn plausible_errors(&self, counter: Counter) -> Option<u64> {
        self.value(counter).and_then(|value| {
            if value < IMPLAUSIBLE_ERRORS { Some(value) } else { self.narrow.get(counter) }
        })
    }

    /// The known counters that are above zero.
    pub fn nonzero(&self) -> CounterSet {
        self.nonzero
    }

    /// Those with a rise above zero.
    pub fn risen(&self) -> CounterSet {
        self.risen
    }

    /// Since the last reading; a lower bound if the counter is saturated or was cleared.
    pub fn rise(&self, counter: Counter) -> Option<u64> {
        self.has_rise.contains(counter).then_some(self.rises[counter as usize])
    }

    /// The time that [`Self::rise`] took.
    pub fn seconds(&self, counter: Counter) -> Option<f64> {
        self.has_rise.contains(counter).then_some(self.seconds[counter as usize])
    }

    /// The counters whose rise is exact, and so have a rate.
    pub fn rated(&self) -> CounterSet {
        self.has_rise - self.saturated - self.cleared - self.reset
    }

    /// Bytes or events a second.
    pub fn rate(&self, counter: Counter) -> Option<f64> {
        let index = counter as usize;
        self.rated().contains(counter).then(|| {
            self.rises[index] as f64 * self.technology.units_per_count(counter)
                / self.seconds[index]
        })
    }

    /// Whether the node began counting anew, as it does when it reboots.
    pub fn has_restarted(&self) -> bool {
        self.cleared & CounterSet::DATA == CounterSet::DATA
    }

    fn set_rise(&mut self, counter: Counter, step: Step, bytes_per_second: f64) {
        // No packet is shorter than a word, and no error or tick shorter than a bit.
        let is_words = CounterSet::TRAFFIC.contains(counter) && counter != Counter::XmitWait;
        let least_seconds = step.rise as f64
            * if is_words { self.technology.units_per_count(Counter::XmitData) } else { 0.125 }
            / bytes_per_second;
        let (seconds, most_seconds) = step.seconds;
        if least_seconds > most_seconds + AGENT_LAG {
            self.rejected |= counter.into();
        } else if seconds > 0.0 {
            self.has_rise |= counter.into();
            self.risen.insert_if(counter, step.rise > 0);
            self.rises[counter as usize] = step.rise;
            // A full link proves how long the interval was, better than our clock does.
            self.seconds[counter as usize] = seconds.max(least_seconds);
        }
    }
}
