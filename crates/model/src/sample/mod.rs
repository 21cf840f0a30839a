//! What two readings of a port mean: values, rises, rates, and the ways of not knowing them.

mod infiniband;
mod omni_path;
mod plain;
mod recorded;

pub use self::plain::PlainStep;
pub use self::recorded::{Count, Recorded};
use crate::bank::{Interval, bank};
use crate::reading::IMPLAUSIBLE_ERRORS;
use crate::total::{self, Form, Offset, Step};
use crate::{Counter, CounterSet, LinkRate, Moment, OpaCounters, PortStatus, Reading, Technology};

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
    /// Their rise is right, but the time that it took is uncertain, as after a pause.
    pub untimed: CounterSet,
    /// Omni-Path: zeroed by the link coming up again. The rise is a lower bound.
    pub reset: CounterSet,
    /// Omni-Path: the value is from an earlier sweep, and has risen since by less than the
    /// resolution of the port's error summary, if at all.
    pub coarse: CounterSet,
    /// Omni-Path: from 1, bad, to 5, excellent; 0 while the link is down.
    pub quality: Option<u8>,
    /// The offsets that differ from those of the reading before.
    pub(crate) new_offsets: Vec<(Counter, [Offset; 2])>,
    narrow: bank!(u32, CounterSet::MAIN),
    nonzero: CounterSet,
    risen: CounterSet,
    has_rise: CounterSet,
    values: [u64; Counter::COUNT],
    rises: [u64; Counter::COUNT],
    seconds: [f64; Counter::COUNT],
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
                sample.compare_opa((before, earlier), (now, counters), &before.offsets, link);
            }
            None => match PlainStep::between(before, now, link) {
                Some(step) => step.settle(&mut sample),
                None => sample.compare_ib(before, now, link),
            },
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
            untimed: CounterSet::NONE,
            reset: CounterSet::NONE,
            coarse: CounterSet::NONE,
            quality: None,
            new_offsets: Vec::new(),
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

    /// How much its total rose since the last reading; a lower bound if the counter is saturated or was cleared.
    pub fn rise(&self, counter: Counter) -> Option<u64> {
        self.has_rise.contains(counter).then_some(self.rises[counter as usize])
    }

    /// The time that [`Self::rise`] took.
    pub fn seconds(&self, counter: Counter) -> Option<f64> {
        self.has_rise.contains(counter).then_some(self.seconds[counter as usize])
    }

    /// The counters whose rise and time are exact, and which so have a rate.
    pub fn rated(&self) -> CounterSet {
        self.has_rise - self.saturated - self.cleared - self.reset - self.rejected - self.untimed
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

    /// Whether [`Reading::continue_totals`] has anything to do.
    pub fn has_new_offsets(&self) -> bool {
        !self.new_offsets.is_empty()
    }

    /// The short way for a counter with one form and no offset, as nearly all that move are. False
    /// if it fell or leapt, and so needs [`Self::advance`].
    #[inline]
    fn try_plain_rise(
        &mut self,
        counter: Counter,
        (before, now): (Option<u64>, u64),
        interval: Interval,
        bytes_per_second: f64,
    ) -> bool {
        let Some(rise) = before.and_then(|before| now.checked_sub(before)) else { return false };
        let least_seconds =
            rise as f64 * seconds_per_count(self.technology, counter, bytes_per_second);
        let is_plain = interval.seconds > 0.0 && interval.could_hold(least_seconds);
        if is_plain {
            self.set_rise(counter, rise, interval, bytes_per_second);
        }
        is_plain
    }

    /// Returns the step of each form, if the readings are in order of time.
    fn advance(
        &mut self,
        counter: Counter,
        (before, offsets): ([Form; 2], [Offset; 2]),
        now: [Form; 2],
        bytes_per_second: f64,
    ) -> [Option<Step>; 2] {
        let seconds_per_count = seconds_per_count(self.technology, counter, bytes_per_second);
        let advance = total::advance(before, offsets, now, seconds_per_count);
        if advance.offsets != offsets {
            self.new_offsets.push((counter, advance.offsets));
        }
        self.rejected.insert_if(counter, advance.is_rejected);
        let Some((rise, interval)) = advance.rise else { return [None; 2] };
        if rise > 0 || !advance.is_rejected {
            self.set_rise(counter, rise, interval, bytes_per_second);
        }
        // A total that stood still while a form rose is waiting for the other form.
        let has_moved = advance.steps.iter().flatten().any(|step| step.rise > 0);
        self.untimed.insert_if(counter, has_moved && !interval.is_certain);
        advance.steps
    }

    #[inline(always)]
    fn set_rise(&mut self, counter: Counter, rise: u64, interval: Interval, bytes_per_second: f64) {
        self.has_rise |= counter.into();
        self.risen.insert_if(counter, rise > 0);
        self.untimed.insert_if(counter, rise > 0 && !interval.is_certain);
        self.rises[counter as usize] = rise;
        // A full link proves how long the interval was, better than our clock does.
        let least_seconds =
            rise as f64 * seconds_per_count(self.technology, counter, bytes_per_second);
        self.seconds[counter as usize] = interval.seconds.max(least_seconds);
    }
}

/// The least time in which a link of `bytes_per_second` can make `counter` rise by one.
#[inline]
fn seconds_per_count(technology: Technology, counter: Counter, bytes_per_second: f64) -> f64 {
    // No packet is shorter than a word, and no error or tick shorter than a bit.
    let is_words = CounterSet::TRAFFIC.contains(counter) && counter != Counter::XmitWait;
    let bytes = if is_words { technology.units_per_count(Counter::XmitData) } else { 0.125 };
    bytes / bytes_per_second
}
