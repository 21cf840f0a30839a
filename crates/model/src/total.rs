//! A counter's total: what it would read had nobody zeroed it. Every rise is a rise of this total.
//!
//! A counter has up to two forms, wide and narrow. They are read at different times, are zeroed
//! apart, and either may stop counting. So each form keeps a lower bound of the total as of its own
//! last reading: the bound before plus the form's step, or the total of the sweep before if that is
//! more. The total is the larger bound. It never falls, counts nothing twice, and is exact while
//! one form counts without a break.

use std::sync::Arc;

use crate::bank::Interval;
use crate::{Counter, CounterSet, Moment};

/// Places in an array of a counter's forms. Omni-Path has only the wide one.
pub(crate) const WIDE: usize = 0;
pub(crate) const NARROW: usize = 1;

/// A link may be this many times faster than the topology says, just after its rate has changed.
const RATE_MARGIN: f64 = 100.0;

/// How one form's value becomes its bound of the total.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Offset {
    /// Added to the value, modulo 2^64.
    pub added: u64,
    /// The value that was last counted, if the reading's own was not: it is missing, or is a leap.
    pub base: Option<u64>,
}

impl Offset {
    pub(crate) fn bound(self, form: Form) -> u64 {
        self.base.or(form.value).unwrap_or(0).wrapping_add(self.added)
    }
}

/// A port's offsets, wide and narrow, for the few counters whose total is not simply their value.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Offsets(Option<Arc<Vec<Entry>>>);

type Entry = (Counter, [Offset; 2]);

impl Offsets {
    /// In the order of the counters.
    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        self.0.as_deref().map_or(&[][..], Vec::as_slice).iter().copied()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn counters(&self) -> CounterSet {
        self.iter().map(|(counter, _)| counter).collect()
    }

    #[inline]
    pub(crate) fn of(&self, counter: Counter) -> [Offset; 2] {
        self.iter().find(|entry| entry.0 == counter).map(|entry| entry.1).unwrap_or_default()
    }
}

/// Of two entries for one counter, the first counts.
impl FromIterator<Entry> for Offsets {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        entries.sort_by_key(|entry| entry.0);
        entries.dedup_by_key(|entry| entry.0);
        entries.retain(|entry| entry.1 != [Offset::default(); 2]);
        entries.shrink_to_fit();
        Self((!entries.is_empty()).then(|| entries.into()))
    }
}

/// One form of a counter in one reading.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Form {
    pub(crate) value: Option<u64>,
    /// What a narrow traffic counter read while the wide one made it needless.
    pub(crate) uncounted: Option<u64>,
    /// `None` if its attribute has never been read.
    pub(crate) at: Option<Moment>,
    pub(crate) is_fresh: bool,
    /// It was at its maximum.
    pub(crate) is_saturated: bool,
    /// We zeroed it after this reading.
    pub(crate) was_zeroed: bool,
}

impl Form {
    fn fresh_value(self) -> Option<u64> {
        if self.is_fresh { self.value } else { None }
    }

    fn since(self, before: Self) -> Option<Interval> {
        Some(self.at?.since(before.at?)).filter(|interval| interval.seconds > 0.0)
    }
}

/// One form, from one reading to the next.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Step {
    pub(crate) before: u64,
    /// After a restart, the least that it can be.
    pub(crate) rise: u64,
    pub(crate) restarted: bool,
}

impl Step {
    fn new(before: u64, now: u64, was_zeroed: bool) -> Self {
        let restarted = was_zeroed || now < before;
        Self { before, rise: if restarted { now } else { now - before }, restarted }
    }
}

/// What a new reading does to a total.
#[derive(Debug, Default)]
pub(crate) struct Advance {
    pub(crate) offsets: [Offset; 2],
    /// Of the forms that were counted.
    pub(crate) steps: [Option<Step>; 2],
    pub(crate) rise: Option<(u64, Interval)>,
    /// A form rose by more than the link could produce, and was not counted.
    pub(crate) is_rejected: bool,
}

/// `seconds_per_count` is the least time in which the link can make the counter rise by one.
pub(crate) fn advance(
    before: [Form; 2],
    offsets: [Offset; 2],
    now: [Form; 2],
    seconds_per_count: f64,
) -> Advance {
    let intervals = [WIDE, NARROW].map(|form| now[form].since(before[form]));
    let is_possible = |form: usize, seconds: f64| {
        intervals[form].is_none_or(|interval: Interval| interval.could_hold(seconds))
    };
    let mut bounds = [WIDE, NARROW].map(|form| offsets[form].bound(before[form]));
    let mut bases = [WIDE, NARROW].map(|form| offsets[form].base.or(before[form].value));
    if is_wide_later_than_full_narrow(before) && offsets[WIDE].base.is_none() {
        bounds[WIDE] = bounds[WIDE].max(bounds[NARROW]);
    }

    // A narrow form that takes over from the wide one goes on from where it stood beside it.
    if let (None, Some(stood), Some(_)) =
        (bases[NARROW], before[NARROW].uncounted, now[NARROW].value)
    {
        bases[NARROW] = Some(stood);
        bounds[NARROW] = stood.min(bounds[WIDE]);
    }

    // And the reverse, if the two forms read so nearly alike that they must have begun together.
    if let (None, Some(base), Some(wide), Some(narrow)) =
        (bases[WIDE], bases[NARROW], now[WIDE].fresh_value(), now[NARROW].uncounted)
        && wide.min(narrow) >= base
        && wide.abs_diff(narrow) <= (narrow - base) / 8
    {
        bases[WIDE] = Some(base);
        bounds[WIDE] = bounds[NARROW];
    }

    let mut advance = Advance::default();
    for form in [WIDE, NARROW] {
        let (Some(base), Some(value)) = (bases[form], now[form].fresh_value()) else { continue };
        // A base that came without a reading does not say which form it is of. It is the larger's.
        if before[form].at.is_none() && Some(value) < now[1 - form].value {
            bases[form] = None;
            continue;
        }
        let mut step = Step::new(base, value, before[form].was_zeroed);
        let mut seconds = step.rise as f64 * seconds_per_count;
        // The last reading was rejected, and this one bears it out.
        let leap = offsets[form].base.and(before[form].value).filter(|leap| *leap <= value);
        if let Some(leap) = leap
            && !is_possible(form, seconds)
        {
            if !step.restarted && is_possible(form, seconds / RATE_MARGIN) {
                seconds = 0.0;
            } else {
                // No link made this. The total follows the counter, but that is no rise.
                bounds[form] = bounds[form].saturating_add(leap.saturating_sub(base));
                bases[form] = Some(leap);
                step = Step::new(leap, value, false);
                seconds = step.rise as f64 * seconds_per_count;
            }
        }
        if is_possible(form, seconds) {
            advance.steps[form] = Some(step);
        } else {
            advance.is_rejected = true;
            if before[form].was_zeroed {
                bases[form] = Some(0);
            }
        }
    }

    if has_wide_returned(advance.steps, bounds[WIDE], now[NARROW]) {
        advance.steps[WIDE] = None;
        bases[WIDE] = None;
    }

    let old_total = bounds[WIDE].max(bounds[NARROW]);
    let old_leader = leader(bounds, before);
    let is_first = bases == [None; 2];
    for form in [WIDE, NARROW] {
        let mut base = None;
        match (advance.steps[form], bases[form], now[form].fresh_value()) {
            (Some(step), ..) => {
                bounds[form] = old_total.max(bounds[form].saturating_add(step.rise))
            }
            (None, None, Some(value)) if is_first => bounds[form] = old_total.max(value),
            // A form that is read for the first time may be far ahead, which is no rise.
            (None, None, Some(_)) => bounds[form] = old_total,
            (None, kept, _) if kept != now[form].value => base = kept,
            _ => {}
        }
        let value = base.or(now[form].value).unwrap_or(0);
        advance.offsets[form] = Offset { added: bounds[form].wrapping_sub(value), base };
    }

    let rise = bounds[WIDE].max(bounds[NARROW]) - old_total;
    let is_timed = |form: usize| advance.steps[form].is_some() && offsets[form].base.is_none();
    let is_rise = |form: usize| advance.steps[form].is_some_and(|step| step.rise == rise);
    let own_intervals = [WIDE, NARROW].into_iter().filter(|form| is_timed(*form) && is_rise(*form));
    let own_interval = own_intervals.filter_map(|form| intervals[form]).reduce(Interval::shorter);
    // The rise may also run from one form's reading to the other's.
    let mixed_interval = || {
        let counted = [WIDE, NARROW].into_iter().find(|form| advance.steps[*form].is_some())?;
        let mut interval =
            now[leader(bounds, now)].since(before[old_leader]).or(intervals[counted])?;
        interval.is_certain &= is_timed(WIDE) && is_timed(NARROW);
        Some(interval)
    };
    advance.rise = own_interval.or_else(mixed_interval).map(|interval| (rise, interval));
    advance
}

/// A wide form may stand at 0 for a while, and then show all that the narrow one has counted
/// meanwhile. It is then taken as read for the first time, and the narrow one gives the rise.
fn has_wide_returned([wide, narrow]: [Option<Step>; 2], wide_bound: u64, narrow_now: Form) -> bool {
    let (Some(wide), Some(narrow)) = (wide, narrow) else { return false };
    // Otherwise the wide form may only have been read just before the first count.
    let is_narrow_believed = !narrow.restarted || wide_bound > 0;
    is_narrow_believed
        && narrow.before > 0
        && !narrow_now.is_saturated
        && wide.before == 0
        && wide.rise > narrow.rise + narrow.before / 2
}

/// A full narrow form has stopped. Were the wide one left behind it, its next step would be lost.
fn is_wide_later_than_full_narrow([wide, narrow]: [Form; 2]) -> bool {
    narrow.is_saturated
        && wide.value.is_some()
        && wide.at.zip(narrow.at).is_some_and(|(wide, narrow)| !wide.was_asked_before(narrow))
}

/// The form whose bound is the total, or the later of two.
fn leader(bounds: [u64; 2], forms: [Form; 2]) -> usize {
    let rank = |form: usize| (bounds[form], forms[form].value.and(forms[form].at));
    if rank(NARROW) > rank(WIDE) { NARROW } else { WIDE }
}
