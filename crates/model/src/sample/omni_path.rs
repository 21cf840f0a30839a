//! Omni-Path's counters have one form each, and stop at their maximum.

use super::Sample;
use crate::total::Form;
use crate::{Counter, CounterSet, LinkRate, Offsets, OpaCounters, Reading, VlCounters};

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
        sample.compare_opa((before, &earlier), (now, &current), &Offsets::default(), link);
        // An adapter keeps a lane's discards when the port's are cleared, so a rise proves nothing.
        if before.clear_sent.contains(Counter::XmitDiscards) {
            let discards = CounterSet::from(Counter::XmitDiscards);
            sample.has_rise = sample.has_rise - discards;
            sample.risen = sample.risen - discards;
        }
        sample.unread = sample.unread & Counter::XmitDiscards.into();
        Some(sample)
    }

    pub(super) fn compare_opa(
        &mut self,
        (earlier, before): (&Reading, &OpaCounters),
        (reading, now): (&Reading, &OpaCounters),
        offsets: &Offsets,
        link: Option<LinkRate>,
    ) {
        self.at = now.data.at;
        if !reading.is_read() {
            return;
        }
        self.known = now.data.fresh() | now.errors.fresh();
        self.coarse = now.coarse & self.known;
        self.quality = now.quality;
        let capacity = link.unwrap_or(LinkRate::FASTEST).data_bytes_per_second();
        let data_interval = now.data.at.since(before.data.at);
        let error_interval = now.errors.at.since(before.errors.at);
        let plain = self.known - before.coarse - earlier.clear_confirmed - offsets.counters();
        let mut restarted = CounterSet::NONE;
        for counter in self.known.iter() {
            let value = now.get(counter).unwrap_or(0);
            self.values[counter as usize] = value;
            self.nonzero.insert_if(counter, value > 0);
            self.saturated.insert_if(counter, value == counter.opa_max());
            let interval =
                if CounterSet::OPA_DATA.contains(counter) { data_interval } else { error_interval };
            if self.coarse.contains(counter)
                || (plain.contains(counter)
                    && self.try_plain_rise(
                        counter,
                        (before.get(counter), value),
                        interval,
                        capacity,
                    ))
            {
                continue;
            }
            let was_zeroed = earlier.clear_confirmed.contains(counter);
            let last = ([before.form(counter, was_zeroed), Form::default()], offsets.of(counter));
            let forms = [now.form(counter, false), Form::default()];
            let [step, _] = self.advance(counter, last, forms, capacity);
            restarted.insert_if(counter, step.is_some_and(|step| step.restarted));
        }
        // Even a count that did not fall may have begun again, and lost what came before the drop.
        if self.risen.contains(Counter::LinkDowned) {
            self.reset = RESET_BY_LINK & self.has_rise;
        }
        self.cleared = restarted - self.reset - earlier.clear_sent;
    }
}

/// One lane's counters, as if they were the port's.
fn view_of(port: &OpaCounters, vl: Option<&VlCounters>) -> OpaCounters {
    let mut view = OpaCounters::default();
    for (counter, value) in vl.into_iter().flat_map(VlCounters::values) {
        view.data.store(port.data.at, counter.into(), &[(counter, value)]);
        view.errors.store(port.errors.at, counter.into(), &[(counter, value)]);
    }
    view.data.is_fresh = port.data.is_fresh;
    view.errors.is_fresh = port.errors.is_fresh;
    view
}
