use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, OpaCounters};

/// The defaults are those that opa-fm ships with.
#[derive(Debug, Clone)]
pub struct Settings {
    pub vl_counters: bool,
    pub error_info: bool,
    /// What may be cleared, once clearing is turned on.
    pub clear_classes: Vec<ClearClass>,
    /// So many of these errors, rounded down to a power of two, move a port's summary by one.
    pub link_integrity_resolution: u64,
    pub error_recovery_resolution: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            vl_counters: true,
            error_info: true,
            clear_classes: vec![ClearClass::Bits32, ClearClass::Bits8],
            link_integrity_resolution: 10_000,
            error_recovery_resolution: 1024,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClearClass {
    /// Flits and packets.
    Data,
    /// The other counters of each width.
    Bits64,
    Bits32,
    Bits8,
}

impl ClearClass {
    fn of(counter: Counter) -> Self {
        match counter {
            UncorrectableErrors => Self::Bits8,
            LinkErrorRecoveries | LinkDowned => Self::Bits32,
            _ if counter < XmitWait => Self::Data,
            _ => Self::Bits64,
        }
    }
}

impl Settings {
    /// As the wire has them, for link integrity and for error recovery.
    pub(super) fn resolution_codes(&self) -> [u8; 2] {
        [(self.link_integrity_resolution, 8), (self.error_recovery_resolution, 2)].map(
            |(resolution, least)| {
                let code = resolution.max(1).ilog2().saturating_sub(least).min(15);
                u8::try_from(code).unwrap_or(15)
            },
        )
    }

    /// The counters whose rise the summary can hide.
    pub(super) fn coarse(&self) -> CounterSet {
        let counters = [LocalLinkIntegrityErrors, LinkErrorRecoveries].into_iter();
        counters
            .zip(self.resolution_codes())
            .filter(|(_, code)| *code > 0)
            .map(|(counter, _)| counter)
            .collect()
    }

    /// The counters that are above `fraction` of their range, taken in whole eighths up to seven.
    pub(super) fn over_limit(&self, counters: &OpaCounters, fraction: f64) -> CounterSet {
        let eighths =
            (1..=7).take_while(|eighths| f64::from(*eighths) <= fraction * 8.0).count() as u64;
        let is_over = |counter: &Counter| {
            self.clear_classes.contains(&ClearClass::of(*counter))
                && counters.get(*counter) > Some(counter.opa_max() / 8 * eighths)
        };
        ((counters.data.fresh() | counters.errors.fresh()) - counters.coarse)
            .iter()
            .filter(is_over)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use fabwatch_model::Moment;

    use super::*;

    #[test]
    fn resolutions_become_the_codes_that_opa_fm_sends() {
        let codes = |link_integrity_resolution, error_recovery_resolution| {
            Settings { link_integrity_resolution, error_recovery_resolution, ..Settings::default() }
                .resolution_codes()
        };
        assert_eq!(Settings::default().resolution_codes(), [5, 8]);
        assert_eq!(codes(8_000_000, 100_000), [14, 14]);
        assert_eq!(codes(0, u64::MAX), [0, 15]);
    }

    #[test]
    fn a_counter_is_over_when_greater_than_its_eighths_and_of_an_enabled_class() {
        let over = |settings: &Settings, fraction, counter: Counter, value| {
            let mut counters = OpaCounters::default();
            counters.data.store(Moment::default(), counter.into(), &[(counter, value)]);
            counters.errors.store(Moment::default(), counter.into(), &[(counter, value)]);
            settings.over_limit(&counters, fraction).contains(counter)
        };
        let shipped = Settings::default();
        for (counter, limit) in [(UncorrectableErrors, 217), (LinkDowned, 3_758_096_377)] {
            for fraction in [0.875, 1.0] {
                assert!(!over(&shipped, fraction, counter, limit));
                assert!(over(&shipped, fraction, counter, limit + 1));
            }
        }
        assert!(
            over(&shipped, 0.1, LinkErrorRecoveries, 1)
                && !over(&shipped, 0.1, LinkErrorRecoveries, 0)
        );

        for (class, members) in [
            (ClearClass::Data, 6),
            (ClearClass::Bits64, 18),
            (ClearClass::Bits32, 2),
            (ClearClass::Bits8, 1),
        ] {
            let settings = Settings { clear_classes: vec![class], ..Settings::default() };
            let all = (CounterSet::OPA_DATA | CounterSet::OPA_ERRORS).iter();
            assert_eq!(all.filter(|counter| over(&settings, 0.1, *counter, 1)).count(), members);
        }
    }
}
