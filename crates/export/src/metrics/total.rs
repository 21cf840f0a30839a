//! A total that never falls, whoever clears its counter.

use fabwatch_model::{Counter, CounterSet, Sample};

/// What a sample says the counter reads.
pub(super) fn reading(sample: &Sample, counter: Counter) -> Option<u64> {
    if CounterSet::ERRORS.contains(counter) {
        sample.plausible_errors(counter)
    } else {
        sample.value(counter)
    }
}

/// How far the counter has risen since it read `before`, which may have been in an earlier run.
///
/// A leap that the link could not have made gives `None`. If the next reading bears it out it is
/// believed then, and if not it leaves no trace.
pub(super) fn rise(
    sample: &Sample,
    counter: Counter,
    (before, now): (u64, u64),
    was_doubted: bool,
) -> Option<u64> {
    if sample.rejected.contains(counter) && !was_doubted {
        return None;
    }
    // With two forms of a counter, or a clear of our own, the readings alone do not tell.
    let has_restarted = (sample.wide_restarted | sample.narrow_restarted).contains(counter);
    let known = sample.rise(counter).filter(|_| has_restarted && !was_doubted);
    Some(known.or(now.checked_sub(before)).unwrap_or(now))
}
