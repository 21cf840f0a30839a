//! A sample that was worked out earlier and stored, so that history replays what was said then.

use super::Sample;
use crate::bank::Interval;
use crate::{Counter, CounterSet, LinkRate, Moment, Reading, Technology};

/// The sets are those of a [`Sample`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Recorded {
    pub at: Moment,
    /// The time that the rises took.
    pub micros: u64,
    pub known: CounterSet,
    pub has_rise: CounterSet,
    pub saturated: CounterSet,
    pub cleared: CounterSet,
    pub rejected: CounterSet,
    pub untimed: CounterSet,
    pub reset: CounterSet,
    pub unread: CounterSet,
    pub coarse: CounterSet,
    /// For the counters whose value or rise is above zero.
    pub counts: Vec<Count>,
    /// The same for each virtual lane, in rising order.
    pub vls: Vec<(u8, Self)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Count {
    pub counter: Counter,
    pub value: u64,
    pub rise: u64,
    /// How much longer than [`Recorded::micros`] this rise took.
    pub extra_micros: i64,
}

impl Recorded {
    pub fn count(&self, counter: Counter) -> Option<&Count> {
        self.counts.iter().find(|count| count.counter == counter)
    }

    /// Makes `self` span `earlier` too. Values stay, and rises add up.
    pub fn extend_back(&mut self, earlier: &Self) {
        self.micros = self.micros.saturating_add(earlier.micros);
        self.has_rise |= earlier.has_rise;
        self.saturated |= earlier.saturated;
        self.cleared |= earlier.cleared;
        self.rejected |= earlier.rejected;
        self.reset |= earlier.reset;
        for count in &mut self.counts {
            count.extra_micros = 0;
        }
        for old in earlier.counts.iter().filter(|count| count.rise > 0) {
            match self.counts.iter_mut().find(|count| count.counter == old.counter) {
                Some(count) => count.rise = count.rise.saturating_add(old.rise),
                None => self.counts.push(Count { value: 0, extra_micros: 0, ..*old }),
            }
        }
        for (number, vl) in &mut self.vls {
            if let Some(old) = earlier.vl(*number) {
                vl.extend_back(old);
            }
        }
    }

    /// A reading with these values, or with what they were before they rose.
    pub fn to_reading(&self, technology: Technology, is_before: bool) -> Reading {
        let mut values = Counter::ALL.map(|counter| (counter, 0));
        for count in &self.counts {
            let taken = if is_before { count.rise } else { 0 };
            values[count.counter as usize].1 = count.value.saturating_sub(taken);
        }
        let (at, has) = match is_before {
            true => (Moment::new(self.at.micros().saturating_sub(self.micros), 0), self.has_rise),
            false => (self.at, self.known),
        };
        let mut reading = Reading { status: crate::PortStatus::Ok, ..Reading::default() };
        if technology == Technology::OmniPath {
            let counters = reading.omni_path_mut();
            counters.data.store(at, has, &values);
            counters.errors.store(at, has, &values);
            return reading;
        }
        let counters = reading.infiniband_mut();
        let narrow = values.map(|(counter, value)| {
            (counter, u16::try_from(value.min(counter.narrow_max())).unwrap_or(u16::MAX))
        });
        counters.wide.store(at, has, &values);
        counters.narrow.store(
            at,
            has & CounterSet::ERRORS,
            &narrow.map(|(c, value)| (c, value.into())),
        );
        if !(has & CounterSet::DETAILS).is_empty() {
            counters.details.store(at, has, &narrow);
        }
        reading
    }

    fn vl(&self, number: u8) -> Option<&Self> {
        self.vls.iter().find(|vl| vl.0 == number).map(|vl| &vl.1)
    }

    pub(crate) fn sample(&self, reading: &Reading, link: Option<LinkRate>) -> Sample {
        let Self { at, known, saturated, cleared, rejected, reset, unread, coarse, .. } = *self;
        let quality = reading.omni_path().and_then(|counters| counters.quality);
        let mut sample = Sample {
            at,
            known,
            saturated,
            cleared,
            rejected,
            untimed: self.untimed,
            reset,
            unread,
            coarse,
            quality,
            // A rise that took no time has no rate.
            has_rise: if self.micros > 0 { self.has_rise & known } else { CounterSet::NONE },
            seconds: [self.micros as f64 / 1e6; _],
            ..Sample::empty(reading)
        };
        let capacity = link.unwrap_or(LinkRate::FASTEST).data_bytes_per_second();
        for count in self.counts.iter().filter(|count| known.contains(count.counter)) {
            sample.values[count.counter as usize] = count.value;
            sample.nonzero.insert_if(count.counter, count.value > 0);
            if count.rise > 0 {
                let micros = self.micros.saturating_add_signed(count.extra_micros);
                let seconds = micros as f64 / 1e6;
                if seconds > 0.0 {
                    let interval = Interval { seconds, most_seconds: seconds, is_certain: true };
                    sample.set_rise(count.counter, count.rise, interval, capacity);
                }
            }
        }
        sample
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_rise_that_took_no_time_has_no_rate() {
        let known = CounterSet::DATA;
        let rate = |micros| {
            let recorded = Recorded { micros, known, has_rise: known, ..Recorded::default() };
            recorded.sample(&Reading::default(), None).rate(Counter::XmitData)
        };
        assert_eq!([rate(0), rate(1)], [None, Some(0.0)]);
    }
}
