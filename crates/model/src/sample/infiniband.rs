//! An InfiniBand counter has a narrow form, and often a wide one that need not agree with it.

use super::{IMPLAUSIBLE_ERRORS, Sample, Step};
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
        if reading.is_read() {
            // A narrow error counter still shows growth when its wide twin could not be read.
            self.known = fresh - (reading.unread - (now.narrow.fresh() & CounterSet::ERRORS));
        }
        let capacity = link.unwrap_or(LinkRate::FASTEST).data_bytes_per_second();
        let wide_seconds = now.wide.at.seconds_since(before.wide.at);
        let narrow_seconds = now.narrow.at.seconds_since(before.narrow.at);
        let detail_seconds = now.details.at.seconds_since(before.details.at);

        // Most counters are zero and stay so. They are settled together, for speed.
        let with_step = |fresh: CounterSet, had: CounterSet, seconds: (f64, f64)| {
            if seconds.0 > 0.0 { fresh & had } else { CounterSet::NONE }
        };
        let stepped = with_step(now.wide.fresh(), before.wide.has, wide_seconds)
            | (with_step(now.narrow.fresh(), before.narrow.has, narrow_seconds)
                - (now.wide.fresh() & CounterSet::TRAFFIC));
        let moving = now.nonzero() | before.nonzero() | CounterSet::DETAILS;
        self.has_rise = (self.known & stepped) - moving;
        self.seconds = [if narrow_seconds.0 > 0.0 { narrow_seconds.0 } else { wide_seconds.0 }; _];

        for counter in (fresh & moving).iter() {
            let wide = now.wide.get(counter).filter(|_| now.wide.is_fresh);
            let wide_step = Step::new(before.wide.get(counter), wide, false, wide_seconds);
            let (narrow, narrow_step) = if CounterSet::DETAILS.contains(counter) {
                let narrow = now.details.get(counter);
                (narrow, Step::new(before.details.get(counter), narrow, false, detail_seconds))
            } else {
                let narrow = now.narrow.get(counter).filter(|_| now.narrow.is_fresh);
                let was_zeroed = earlier.clear_confirmed.contains(counter);
                (narrow, Step::new(before.narrow.get(counter), narrow, was_zeroed, narrow_seconds))
            };
            // Totals follow each form even while the counter as a whole is unknown.
            self.wide_restarted.insert_if(counter, wide_step.is_some_and(|step| step.restarted));
            self.narrow_restarted
                .insert_if(counter, narrow_step.is_some_and(|step| step.restarted));
            if !self.known.contains(counter) {
                continue;
            }
            self.set_value(counter, wide, narrow);
            let was_cleared = was_cleared(counter, wide_step, narrow_step);
            self.cleared.insert_if(counter, was_cleared && !earlier.clear_sent.contains(counter));

            let step = match (wide_step, narrow_step) {
                _ if wide.is_some() && CounterSet::TRAFFIC.contains(counter) => wide_step,
                // The wide step spans a sweep in which the narrow form alone gave a rise.
                (Some(_), Some(step))
                    if before.narrow.is_fresh
                        && !before.wide.is_fresh
                        && !step.restarted
                        && narrow != Some(counter.narrow_max()) =>
                {
                    Some(step)
                }
                // Some adapters count errors in the narrow form alone, and leave the wide one at 0.
                (Some(wide), Some(narrow)) => {
                    Some(if narrow.rise > wide.rise { narrow } else { wide })
                }
                (wide, narrow) => wide.or(narrow),
            };
            if let Some(step) = step {
                self.set_rise(counter, step, capacity);
            }
        }
    }

    fn set_value(&mut self, counter: Counter, wide: Option<u64>, narrow: Option<u64>) {
        let is_pinned = narrow == Some(counter.narrow_max());
        // A narrow traffic counter fills in seconds, so beside a wide twin that says nothing.
        let narrow = narrow
            .filter(|_| !(is_pinned && wide.is_some() && CounterSet::TRAFFIC.contains(counter)));
        self.values[counter as usize] = wide.max(narrow).unwrap_or(0);
        self.nonzero.insert_if(counter, self.values[counter as usize] > 0);
        let believed =
            wide.filter(|wide| *wide < IMPLAUSIBLE_ERRORS || CounterSet::TRAFFIC.contains(counter));
        self.saturated
            .insert_if(counter, wide == Some(u64::MAX) || (is_pinned && narrow > believed));
    }
}

/// A narrow form that began again matters only if it was the one on show.
fn was_cleared(counter: Counter, wide: Option<Step>, narrow: Option<Step>) -> bool {
    let was_shown = |narrow: Step| match wide {
        Some(_)
            if CounterSet::TRAFFIC.contains(counter) && narrow.before == counter.narrow_max() =>
        {
            false
        }
        Some(wide) => narrow.before > wide.before,
        None => true,
    };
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
    fn a_pinned_narrow_traffic_counter_is_ignored_beside_its_twin_and_saturated_alone() {
        let twin = step(XmitData, (Some(10), PINNED), (Some(30), PINNED));
        assert_eq!(
            (twin.value(XmitData), twin.rate(XmitData), twin.saturated),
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
        (before.clear_sent, before.clear_confirmed) = (LinkDowned.into(), LinkDowned.into());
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
                (sample.rejected, sample.rise(counter), sample.value(counter)),
                (counter.into(), None, Some(value))
            );
        }
    }

    #[test]
    fn errors_are_counted_once_around_a_sweep_that_lacked_the_wide_form() {
        let (first, last) =
            (reading(0, RcvErrors, Some(500), 0), reading(4, RcvErrors, Some(507), 7));
        let mut gap = Reading { unread: RcvErrors.into(), ..reading(2, RcvErrors, None, 3) };
        gap.fill_gaps_from(&first);
        let rise = |before, now| Sample::between(before, now, None).rise(RcvErrors);
        assert_eq!([rise(&first, &gap), rise(&gap, &last)], [Some(3), Some(4)]);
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
