//! Omni-Path's counters have one form each, and stop at their maximum.

use super::{Sample, Step};
use crate::{Counter, CounterSet, LinkRate, OpaCounters, Reading, VlCounters};

/// A port zeroes these whenever its link comes up.
const RESET_BY_LINK: CounterSet = CounterSet::of(&[
    Counter::RcvErrors,
    Counter::LinkErrorRecoveries,
    Counter::LocalLinkIntegrityErrors,
    Counter::ExcessiveBufferOverruns,
]);

impl Sample {
    /// The same as [`Self::between`] for one virtual lane. `None` if `now` does not have it.
    pub fn of_vl(before: &Reading, now: &Reading, vl: u8, link: Option<LinkRate>) -> Option<Self> {
        let counters = now.omni_path()?;
        let current = view_of(counters, Some(counters.vl(vl)?));
        let earlier = before.omni_path().map(|port| view_of(port, port.vl(vl))).unwrap_or_default();
        let mut sample = Self::empty(now);
        sample.compare_opa((before, &earlier), (now, &current), link);
        // An adapter keeps a lane's discards when the port's are cleared, so a rise proves nothing.
        if before.clear_sent.contains(Counter::XmitDiscards) {
            let discards = CounterSet::from(Counter::XmitDiscards);
            (sample.has_rise, sample.risen) = (sample.has_rise - discards, sample.risen - discards);
        }
        sample.unread = sample.unread & Counter::XmitDiscards.into();
        Some(sample)
    }

    pub(super) fn compare_opa(
        &mut self,
        (earlier, before): (&Reading, &OpaCounters),
        (reading, now): (&Reading, &OpaCounters),
        link: Option<LinkRate>,
    ) {
        self.at = now.data.at;
        if !reading.is_read() {
            return;
        }
        self.known = now.data.fresh() | now.errors.fresh();
        (self.coarse, self.quality) = (now.coarse & self.known, now.quality);
        let capacity = link.unwrap_or(LinkRate::FASTEST).data_bytes_per_second();
        let data_seconds = now.data.at.seconds_since(before.data.at);
        let error_seconds = now.errors.at.seconds_since(before.errors.at);
        let step_of = |counter: Counter| {
            let seconds = match counter {
                _ if CounterSet::OPA_DATA.contains(counter) => data_seconds,
                _ if before.coarse.contains(counter) => {
                    now.errors.at.seconds_since(before.errors_read_at)
                }
                _ => error_seconds,
            };
            let was_zeroed = earlier.clear_confirmed.contains(counter);
            Step::new(before.get(counter), now.get(counter), was_zeroed, seconds)
        };
        let has_bounced = step_of(Counter::LinkDowned).is_some_and(|step| step.rise > 0);

        for counter in self.known.iter() {
            let value = now.get(counter).unwrap_or(0);
            self.values[counter as usize] = value;
            self.nonzero.insert_if(counter, value > 0);
            self.saturated.insert_if(counter, value == counter.opa_max());
            let Some(step) = step_of(counter).filter(|_| !self.coarse.contains(counter)) else {
                continue;
            };
            self.wide_restarted.insert_if(counter, step.restarted);
            // Even a count that did not fall may have begun again, and lost what came before the drop.
            let is_reset = has_bounced && RESET_BY_LINK.contains(counter);
            self.reset.insert_if(counter, is_reset);
            self.cleared.insert_if(
                counter,
                step.restarted && !is_reset && !earlier.clear_sent.contains(counter),
            );
            self.set_rise(counter, step, capacity);
        }
    }
}

/// One lane's counters, as if they were the port's.
fn view_of(port: &OpaCounters, vl: Option<&VlCounters>) -> OpaCounters {
    let mut view = OpaCounters::default();
    for (counter, value) in vl.into_iter().flat_map(VlCounters::values) {
        view.data.store(port.data.at, counter.into(), &[(counter, value)]);
        view.errors.store(port.errors.at, counter.into(), &[(counter, value)]);
    }
    (view.data.is_fresh, view.errors.is_fresh) = (port.data.is_fresh, port.errors.is_fresh);
    view
}
