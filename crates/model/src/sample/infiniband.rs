//! An InfiniBand counter has a narrow form, and often a wide one that need not agree with it.

use super::Sample;
use crate::reading::IMPLAUSIBLE_ERRORS;
use crate::total::Step;
use crate::{Counter, CounterSet, LinkRate, Reading};

impl Sample {
    pub(super) fn compare_ib(
        &mut self,
        earlier: &Reading,
        reading: &Reading,
        link: Option<LinkRate>,
    ) {
        let (before, now) = (earlier.infiniband(), reading.infiniband());
        let fresh = now.wide.fresh() | now.narrow.fresh() | now.details.fresh();
        self.at = if now.wide.is_fresh { now.wide.at } else { now.narrow.at };
        if !reading.is_read() {
            return;
        }
        // A narrow error counter still shows growth when its wide form could not be read.
        self.known = fresh - (reading.unread - (now.narrow.fresh() & CounterSet::ERRORS));
        let capacity = link.unwrap_or(LinkRate::FASTEST).data_bytes_per_second();
        let wide_interval = now.wide.at.since(before.wide.at);
        let narrow_seconds = now.narrow.at.since(before.narrow.at).seconds;
        let detail_seconds = now.details.at.since(before.details.at).seconds;

        // Most counters are zero and stay so. They are settled together, for speed.
        let with_step = |fresh: CounterSet, had: CounterSet, seconds: f64| {
            if seconds > 0.0 { fresh & had } else { CounterSet::NONE }
        };
        let wide_traffic = now.wide.fresh() & CounterSet::TRAFFIC;
        let stepped = with_step(now.wide.fresh(), before.wide.has, wide_interval.seconds)
            | with_step(now.narrow.fresh() - wide_traffic, before.narrow.has, narrow_seconds)
            | with_step(now.details.fresh(), before.details.has, detail_seconds);
        let with_offset = earlier.offsets.counters();
        // The details take two requests, and one may have failed. Wide counters may have gone.
        let dropped = (before.details.has - now.details.has) | (before.wide.has - now.wide.has);
        let moving = now.nonzero() | before.nonzero() | with_offset | dropped;
        self.has_rise = (self.known & stepped) - moving;
        // The narrow form may have been left out of some sweeps.
        let seconds = [narrow_seconds, wide_interval.seconds]
            .into_iter()
            .filter(|it| *it > 0.0)
            .reduce(f64::min);
        self.seconds = [seconds.unwrap_or(detail_seconds); _];

        let plain = (wide_traffic & self.known) - with_offset;
        for counter in ((fresh | dropped) & moving).iter() {
            let wide = if now.wide.is_fresh { now.wide.get(counter) } else { None };
            if self.known.contains(counter) {
                let narrow = if now.narrow.is_fresh { now.narrow.get(counter) } else { None };
                self.set_value(counter, wide, narrow.or(now.details.get(counter)));
            }
            if plain.contains(counter) {
                let values = (before.wide.get(counter), wide.unwrap_or(0));
                if self.try_plain_rise(counter, values, wide_interval, capacity) {
                    continue;
                }
            }
            let last = (earlier.forms(counter), earlier.offsets.of(counter));
            let steps = self.advance(counter, last, reading.forms(counter), capacity);
            self.cleared
                .insert_if(counter, was_cleared(steps) && !earlier.clear_sent.contains(counter));
            if CounterSet::ERRORS.contains(counter) && wide >= Some(IMPLAUSIBLE_ERRORS) {
                let has_leapt = before.wide.get(counter).is_some_and(|it| it < IMPLAUSIBLE_ERRORS);
                self.rejected.insert_if(counter, has_leapt && self.known.contains(counter));
            }
        }
    }

    #[inline(always)]
    pub(super) fn set_value(&mut self, counter: Counter, wide: Option<u64>, narrow: Option<u64>) {
        let is_pinned = narrow == Some(counter.narrow_max());
        // A narrow traffic counter fills in seconds, so beside a wide one that says nothing.
        let is_ignored = is_pinned && wide.is_some() && CounterSet::TRAFFIC.contains(counter);
        let narrow = if is_ignored { None } else { narrow };
        self.values[counter as usize] = wide.max(narrow).unwrap_or(0);
        self.nonzero.insert_if(counter, self.values[counter as usize] > 0);
        let believed =
            wide.filter(|wide| *wide < IMPLAUSIBLE_ERRORS || CounterSet::TRAFFIC.contains(counter));
        self.saturated
            .insert_if(counter, wide == Some(u64::MAX) || (is_pinned && narrow > believed));
    }
}

/// A narrow form that began again matters only if it was the one on show.
fn was_cleared([wide, narrow]: [Option<Step>; 2]) -> bool {
    let was_shown = |narrow: Step| wide.is_none_or(|wide| narrow.before > wide.before);
    wide.is_some_and(|wide| wide.restarted)
        || narrow.is_some_and(|narrow| narrow.restarted && was_shown(narrow))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Counter::*;
    use crate::{Moment, PortStatus, Speed};

    const PINNED: u32 = u32::MAX;

    fn reading(second: u64, counter: Counter, wide: Option<u64>, narrow: u32) -> Reading {
        let at = Moment::between(Duration::from_secs(second), Duration::from_secs(second));
        let mut reading = Reading { status: PortStatus::Ok, ..Reading::default() };
        reading.infiniband_mut().narrow.store(at, counter.into(), &[(counter, narrow)]);
        if let Some(wide) = wide {
            reading.infiniband_mut().wide.store(at, counter.into(), &[(counter, wide)]);
        }
        reading
    }

    /// Two seconds apart, on a link of 12.5 GB/s.
    fn step(counter: Counter, before: (Option<u64>, u32), now: (Option<u64>, u32)) -> Sample {
        let link = LinkRate { width: 4, speed: Speed::Edr };
        Sample::between(
            &reading(0, counter, before.0, before.1),
            &reading(2, counter, now.0, now.1),
            Some(link),
        )
    }

    #[test]
    fn data_rates_are_in_bytes_at_every_width() {
        for width in LinkRate::WIDTHS {
            let link = Some(LinkRate { width, speed: Speed::Edr });
            let sample = Sample::between(
                &reading(0, RcvData, Some(0), 0),
                &reading(2, RcvData, Some(1000), 1000),
                link,
            );
            assert_eq!(sample.rate(RcvData), Some(2000.0));
        }
    }

    #[test]
    fn a_pinned_narrow_traffic_counter_is_ignored_beside_its_wide_form_and_saturated_alone() {
        let both = step(XmitData, (Some(10), PINNED), (Some(30), PINNED));
        assert_eq!(
            (both.value(XmitData), both.rate(XmitData), both.saturated),
            (Some(30), Some(40.0), CounterSet::NONE)
        );
        assert!(step(XmitData, (Some(10), PINNED), (Some(30), 5)).cleared.is_empty());
        let alone = step(XmitData, (None, 7), (None, PINNED));
        assert_eq!((alone.rate(XmitData), alone.saturated), (None, XmitData.into()));
    }

    #[test]
    fn errors_are_seen_in_whichever_form_counts_them() {
        let narrow = step(SymbolErrors, (Some(0), 100), (Some(0), 160));
        assert_eq!(
            (narrow.value(SymbolErrors), narrow.rate(SymbolErrors)),
            (Some(160), Some(30.0))
        );
        let wide = step(RcvErrors, (Some(70_000), 65_535), (Some(70_010), 65_535));
        assert_eq!((wide.value(RcvErrors), wide.rate(RcvErrors)), (Some(70_010), Some(5.0)));
        let stuck = step(SymbolErrors, (Some(0), 65_535), (Some(0), 65_535));
        assert_eq!((stuck.rate(SymbolErrors), stuck.saturated), (None, SymbolErrors.into()));
    }

    #[test]
    fn a_fall_is_a_clear_with_no_rate_unless_the_wide_form_went_on() {
        let fallen = step(SymbolErrors, (None, 900), (None, 3));
        assert_eq!(
            (fallen.cleared, fallen.rate(SymbolErrors), fallen.rise(SymbolErrors)),
            (SymbolErrors.into(), None, Some(3))
        );
        let covered = step(SymbolErrors, (Some(900), 900), (Some(904), 3));
        assert_eq!((covered.cleared, covered.rate(SymbolErrors)), (CounterSet::NONE, Some(2.0)));
    }

    #[test]
    fn our_own_clear_keeps_the_rate_even_if_the_counter_has_passed_its_old_value() {
        let mut before = reading(0, LinkDowned, None, 200);
        before.clear_sent = LinkDowned.into();
        before.clear_confirmed = LinkDowned.into();
        let sample = Sample::between(&before, &reading(2, LinkDowned, None, 210), None);
        assert_eq!((sample.cleared, sample.rate(LinkDowned)), (CounterSet::NONE, Some(105.0)));
    }

    #[test]
    fn no_rate_exceeds_the_link() {
        let full = 12_500_000_000 / 4 * 2;
        assert_eq!(
            step(XmitData, (Some(0), 0), (Some(full + 1000), PINNED))
                .rate(XmitData)
                .map(f64::round),
            Some(12.5e9)
        );
        for (counter, value) in [(XmitData, 2 * full), (RcvErrors, u64::MAX - 39)] {
            let sample = step(counter, (Some(0), 0), (Some(value), 0));
            assert_eq!(
                (sample.rejected, sample.rate(counter), sample.value(counter)),
                (counter.into(), None, Some(value))
            );
        }
    }

    /// The rises from each reading to the next, as a monitor takes them.
    fn rises(counter: Counter, mut readings: Vec<Reading>) -> Vec<Option<u64>> {
        let link = Some(LinkRate { width: 4, speed: Speed::Edr });
        let mut before = readings.remove(0);
        let rise = |mut now: Reading| {
            now.fill_gaps_from(&before);
            now.continue_totals(&before, link);
            let rise = Sample::between(&before, &now, link).rise(counter);
            before = now;
            rise
        };
        readings.into_iter().map(rise).collect()
    }

    /// Each is a wide and a narrow value, two seconds after the last. `None` was not read.
    fn error_rises(values: &[(Option<u64>, Option<u32>)]) -> Vec<Option<u64>> {
        let readings = (0..).step_by(2).zip(values).map(|(second, (wide, narrow))| {
            let mut reading = reading(second, RcvErrors, *wide, narrow.unwrap_or(0));
            if narrow.is_none() {
                reading.infiniband_mut().narrow = Default::default();
            }
            reading.unread.insert_if(RcvErrors, wide.is_none() || narrow.is_none());
            reading
        });
        rises(RcvErrors, readings.collect())
    }

    #[test]
    fn a_burst_between_the_reads_of_the_two_forms_is_counted_once() {
        let both = |wide, narrow| (Some(wide), Some(narrow));
        assert_eq!(error_rises(&[both(0, 0), both(500, 0), both(500, 500)]), [Some(500), Some(0)]);
        assert_eq!(error_rises(&[both(0, 0), both(0, 500), both(500, 500)]), [Some(500), Some(0)]);
        assert_eq!(error_rises(&[both(500, 0), both(500, 500)]), [Some(0)]);
    }

    #[test]
    fn errors_are_counted_once_around_a_sweep_that_lacked_a_form() {
        let (first, last) = ((Some(500), Some(0)), (Some(507), Some(7)));
        assert_eq!(error_rises(&[first, first, (None, Some(3)), last]), [0, 3, 4].map(Some));
        assert_eq!(error_rises(&[first, (Some(503), None), last]), [None, Some(7)]);
        assert_eq!(error_rises(&[(None, Some(0)), (Some(503), Some(3)), last]), [3, 4].map(Some));
    }

    #[test]
    fn a_wide_form_that_comes_back_from_zero_counts_nothing_twice() {
        let both = |wide, narrow| (Some(wide), Some(narrow));
        let values = [both(40, 40), both(0, 45), both(0, 50), both(57, 57), both(58, 58)];
        assert_eq!(error_rises(&values), [5, 5, 7, 1].map(Some));
        // One that was only cleared counts on, also when the narrow one is cleared next.
        assert_eq!(
            error_rises(&[both(40, 40), both(0, 40), both(9, 49), both(12, 1)]),
            [0, 9, 3].map(Some)
        );
    }

    #[test]
    fn narrow_traffic_counters_take_over_from_wide_ones_without_a_gap() {
        let values = [(0, Some(100), 100), (2, Some(300), 300), (4, None, 700), (6, None, 800)];
        let readings = values.map(|(second, wide, narrow)| reading(second, XmitData, wide, narrow));
        assert_eq!(rises(XmitData, readings.into()), [200, 400, 100].map(Some));
    }

    #[test]
    fn a_wide_form_counts_on_behind_a_full_narrow_one() {
        let full = Some(65_535);
        assert_eq!(error_rises(&[(Some(10), full), (Some(15), full)]), [Some(5)]);
    }

    #[test]
    fn a_leap_is_a_rise_only_once_it_is_borne_out_and_if_some_link_could_have_made_it() {
        let data = |values: [u64; 3]| {
            let at = |(second, value)| reading(second, XmitData, Some(value), PINNED);
            rises(XmitData, (0..).step_by(2).zip(values).map(at).collect())
        };
        let (fast, absurd) = (20_000_000_000, 1 << 60);
        assert_eq!(data([100, fast, fast + 10]), [None, Some(fast - 90)]);
        assert_eq!(data([100, fast, 110]), [None, Some(10)]);
        assert_eq!(data([100, absurd, absurd + 10]), [None, Some(10)]);
    }

    #[test]
    fn a_late_reply_gives_a_rise_but_no_rate_and_a_slow_agent_gives_both() {
        let read = |sent: u64, round_trip: u64, value| {
            let [sent, answered] = [sent, sent + round_trip].map(Duration::from_millis);
            let mut reading = reading(0, XmitData, Some(value), PINNED);
            reading.infiniband_mut().wide.at = Moment::between(sent, answered);
            reading
        };
        let outcome = |before, now| {
            let sample = Sample::between(&before, &now, None);
            (sample.rise(XmitData), sample.rate(XmitData))
        };
        assert_eq!(outcome(read(0, 10, 0), read(4000, 3000, 1000)), (Some(1000), None));
        assert_eq!(outcome(read(0, 3000, 0), read(4000, 10, 1000)), (Some(1000), None));
        assert_eq!(outcome(read(0, 600, 0), read(4000, 600, 1000)), (Some(1000), Some(1000.0)));
    }

    #[test]
    fn a_gap_is_unknown_and_the_next_rate_spans_it() {
        let first = reading(0, RcvErrors, None, 10);
        let mut gap = Reading { status: PortStatus::Timeout, ..Reading::default() };
        gap.fill_gaps_from(&first);
        assert_eq!(Sample::between(&first, &gap, None).value(RcvErrors), None);
        assert_eq!(
            Sample::between(&gap, &reading(4, RcvErrors, None, 30), None).rate(RcvErrors),
            Some(5.0)
        );
    }
}
