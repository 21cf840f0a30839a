//! What nearly every InfiniBand port does between two sweeps: its wide traffic counters rise by no
//! more than the link allows, and nothing else changes. That is told, and settled, the short way.

use std::ops::{BitOr, BitXor};

use super::Sample;
use crate::bank::Interval;
use crate::{Counter, CounterSet, IbCounters, LinkRate, Reading, Technology};

/// In a bank of the main counters, those of traffic come first, and the wait is the last of them.
const TRAFFIC: usize = CounterSet::TRAFFIC.len();
const WAIT: usize = Counter::XmitWait as usize;

#[derive(Debug, Clone, Copy)]
pub struct PlainStep<'a> {
    before: &'a IbCounters,
    now: &'a IbCounters,
    interval: Interval,
    bytes_per_second: f64,
}

impl<'a> PlainStep<'a> {
    /// `None` if anything else may have happened.
    #[inline]
    pub fn between(
        earlier: &'a Reading,
        reading: &'a Reading,
        link: Option<LinkRate>,
    ) -> Option<Self> {
        let is_whole =
            |it: &Reading| it.is_read() && it.unread.is_empty() && it.infiniband().wide.is_fresh;
        let has_plain_totals = earlier.offsets.is_empty() && earlier.clear_confirmed.is_empty();
        if !(is_whole(earlier) && is_whole(reading) && has_plain_totals) {
            return None;
        }
        let (before, now) = (earlier.infiniband(), reading.infiniband());
        if !have_same_errors(before, now) {
            return None;
        }
        let (old, new) = (before.wide.values(), now.wide.values());
        let (mut has_fallen, mut most_words) = (new[WAIT] < old[WAIT], 0);
        for (old, new) in old[..WAIT].iter().zip(&new[..WAIT]) {
            has_fallen |= new < old;
            most_words = new.wrapping_sub(*old).max(most_words);
        }
        let interval = now.wide.at.since(before.wide.at);
        let bytes_per_second = link.unwrap_or(LinkRate::FASTEST).data_bytes_per_second();
        let is_possible = |counter, rise: u64| {
            let each = super::seconds_per_count(Technology::InfiniBand, counter, bytes_per_second);
            interval.could_hold(rise as f64 * each)
        };
        let is_plain = !has_fallen
            && interval.seconds > 0.0
            && is_possible(Counter::XmitData, most_words)
            && is_possible(Counter::XmitWait, new[WAIT] - old[WAIT]);
        is_plain.then_some(Self { before, now, interval, bytes_per_second })
    }

    #[inline]
    pub(super) fn settle(self, sample: &mut Sample) {
        let Self { before, now, interval, bytes_per_second } = self;
        sample.at = now.wide.at;
        sample.known = now.wide.has | now.narrow.fresh() | now.details.fresh();
        sample.has_rise = sample.known;
        sample.seconds = [interval.seconds; _];

        let (old, new, narrow) = (before.wide.values(), now.wide.values(), now.narrow.values());
        for (index, counter) in Counter::ALL[..TRAFFIC].iter().copied().enumerate() {
            if new[index] | u64::from(narrow[index]) == 0 || !sample.known.contains(counter) {
                continue;
            }
            let has_wide = now.wide.has.contains(counter);
            let narrow = now.narrow.fresh().contains(counter).then_some(narrow[index].into());
            sample.set_value(counter, has_wide.then_some(new[index]), narrow);
            if has_wide {
                sample.set_rise(counter, new[index] - old[index], interval, bytes_per_second);
            }
        }
        if now.may_have_errors() {
            for counter in (now.nonzero() & (sample.known - CounterSet::TRAFFIC)).iter() {
                let narrow = if now.narrow.is_fresh { now.narrow.get(counter) } else { None };
                sample.set_value(
                    counter,
                    now.wide.get(counter),
                    narrow.or(now.details.get(counter)),
                );
            }
        }
    }
}

/// Whether all but the wide traffic counters are as they were, and the two forms of errors agree.
#[inline]
fn have_same_errors(before: &IbCounters, now: &IbCounters) -> bool {
    let (wide, narrow) = (&now.wide.values()[TRAFFIC..], &now.narrow.values()[TRAFFIC..]);
    let has_wide_errors = !(now.wide.has & CounterSet::ERRORS).is_empty();
    let disagreement =
        || wide.iter().zip(narrow).fold(0, |any, (wide, narrow)| any | wide ^ u64::from(*narrow));
    let narrow_traffic = (now.narrow.has - now.wide.has) & CounterSet::TRAFFIC;
    (before.wide.has, before.narrow.has, before.details.has)
        == (now.wide.has, now.narrow.has, now.details.has)
        && (!now.narrow.is_fresh || now.narrow.at.is_after(before.narrow.at))
        && (!now.details.is_fresh || now.details.at.is_after(before.details.at))
        && are_equal(&before.wide.values()[TRAFFIC..], wide)
        && are_equal(&before.narrow.values()[TRAFFIC..], narrow)
        && are_equal(before.details.values(), now.details.values())
        && (!has_wide_errors || disagreement() == 0)
        && narrow_traffic.iter().all(|it| before.narrow.get(it) == now.narrow.get(it))
}

/// Without a branch or a call, which take longer for so few.
#[inline(always)]
fn are_equal<T: Copy + BitXor<Output = T> + BitOr<Output = T> + Default + Eq>(
    a: &[T],
    b: &[T],
) -> bool {
    a.iter().zip(b).fold(T::default(), |any, (a, b)| any | (*a ^ *b)) == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Moment, PortStatus, Speed};

    /// Two readings, of which a few counters at most do anything but rise with the traffic.
    fn readings(random: &mut fastrand::Rng) -> [Reading; 2] {
        let wide_sets = [CounterSet::MAIN, CounterSet::TRAFFIC - Counter::XmitWait.into()];
        let wide = *random.choice(&wide_sets).unwrap();
        let (has_details, skips_narrow) =
            (random.bool(), wide == CounterSet::MAIN && random.bool());
        let narrow = CounterSet::MAIN.iter().filter(|it| it.narrow_max() > 0).collect();
        let mut pair = [(); 2].map(|()| Reading { status: PortStatus::Ok, ..Reading::default() });
        for counter in Technology::InfiniBand.counters().iter() {
            let is_busy = CounterSet::TRAFFIC.contains(counter) && wide.contains(counter);
            let first = *random.choice(&[0, 0, 0, 3, 255, 1 << 33]).unwrap();
            let first = if is_busy { first } else { first.min(counter.narrow_max()) };
            let values = [first, first + if is_busy { random.u64(..1000) } else { 0 }];
            for (second, (reading, value)) in (1..).zip(pair.iter_mut().zip(values)) {
                let mut disturbed = || match random.u16(..400) {
                    0 => value + 1,
                    1 => value / 2,
                    2 => u64::MAX,
                    _ => value,
                };
                let (at, ib) = (Moment::new(second * 1_000_000, 10), reading.infiniband_mut());
                ib.wide.store(
                    at,
                    wide,
                    &[(counter, if wide.contains(counter) { disturbed() } else { 0 })],
                );
                let small = disturbed().min(counter.narrow_max());
                ib.narrow.store(at, narrow, &[(counter, small.try_into().unwrap())]);
                if has_details && CounterSet::DETAILS.contains(counter) {
                    ib.details.store(
                        at,
                        CounterSet::DETAILS,
                        &[(counter, small.try_into().unwrap())],
                    );
                }
            }
        }
        let [before, now] = &mut pair;
        if skips_narrow {
            now.infiniband_mut().narrow = Default::default();
            now.fill_gaps_from(before);
        }
        pair
    }

    #[test]
    fn the_short_way_gives_the_sample_of_the_long_one() {
        let (mut random, mut plain) = (fastrand::Rng::with_seed(1), 0);
        let link = Some(LinkRate { width: 4, speed: Speed::Edr });
        for _ in 0..5000 {
            let [before, now] = readings(&mut random);
            let Some(step) = PlainStep::between(&before, &now, link) else { continue };
            let (mut short, mut long) = (Sample::empty(&now), Sample::empty(&now));
            step.settle(&mut short);
            long.compare_ib(&before, &now, link);
            assert_eq!(format!("{short:?}"), format!("{long:?}"), "{before:?}\n{now:?}");
            plain += 1;
        }
        assert!((1000..4500).contains(&plain), "{plain}");
    }
}
