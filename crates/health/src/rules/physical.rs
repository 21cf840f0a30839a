//! What one port's error rates and module say, before any packet is lost.

use fabwatch_model::text::percent;
use fabwatch_model::{
    Fec, FecCode, FindingKind, Gauge, GaugeValue, Item, LinkRate, Measurement, Observation,
    Severity, Span, Speed,
};

use super::chassis::{numbered, reading};

/// Fewer errors than these give no rate that could be held against a link.
const ENOUGH_ERRORS: f64 = 10.0;
/// A lane stands out from this rate on, if it is this many times worse than all the others.
const LANE_BER: f64 = 1e-6;
const LANE_FACTOR: f64 = 100.0;
const PREDICTED_LOSS: f64 = 1e-10;
const RETRANSMITTED: f64 = 1e-3;
/// A trend counts from this rate on, which 99% of real ports stay under.
const TRENDING_BER: f64 = 1e-7;
/// And if it would reach its limit within this.
const HORIZON_SECONDS: f64 = 7.0 * DAY;
const DAY: f64 = 86_400.0;
const DARK_DBM: f64 = -40.0;
const ALARMS: [(Gauge, Gauge); 5] = [
    (Gauge::ModuleTemperature, Gauge::ModuleTemperatureLimit),
    (Gauge::ModuleVoltage, Gauge::ModuleVoltageLimit),
    (Gauge::Bias, Gauge::BiasLimit),
    (Gauge::TxPower, Gauge::TxPowerLimit),
    (Gauge::RxPower, Gauge::RxPowerLimit),
];

/// Which part to look at first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Suspect {
    /// The way in: the far end's transmitter, the fibre, or the connectors.
    Path,
    OwnModule,
    Cooling,
}

#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) kind: FindingKind,
    pub(crate) severity: Severity,
    /// How many times its limit it is.
    pub(crate) weight: f64,
    /// It goes on from the name of the port.
    pub(crate) text: String,
    pub(crate) suspect: Suspect,
    pub(crate) observed: Observation,
}

/// Most ports have nothing near a limit, and this says so without any arithmetic.
pub(crate) fn may_have_problem(measured: &Measurement) -> bool {
    let mut run: &[GaugeValue] = &[];
    measured.gauges().chunk_by(|a, b| a.gauge == b.gauge).any(|values| {
        let (before, first) = (std::mem::replace(&mut run, values), f64::from(values[0].value));
        match values[0].gauge {
            Gauge::RawBer => first >= 0.9 * TRENDING_BER,
            Gauge::EffectiveBer | Gauge::SymbolBer => first > 1e-13,
            Gauge::Retransmitted => first > RETRANSMITTED,
            Gauge::RxPowerDrift | Gauge::TemperatureDrift => true,
            // Limits follow what they are the limits of.
            gauge => {
                values.len() == 2
                    && gauge.info().index == fabwatch_model::Index::Bound
                    && before
                        .iter()
                        .any(|it| it.value < values[0].value || it.value > values[1].value)
            }
        }
    })
}

/// The warning and the error limit, before correction and after it.
fn ber_limits(measured: &Measurement, rate: Option<LinkRate>) -> [[f64; 2]; 2] {
    let usual = if rate.is_none_or(|rate| rate.speed >= Speed::Hdr) {
        FecCode::Rs544
    } else {
        FecCode::Rs528
    };
    match measured.text(Item::Fec).and_then(Fec::from_name).map_or(usual, |fec| fec.code) {
        FecCode::None | FecCode::Firecode | FecCode::Rs528 => [[1e-6, 1e-5], [1e-13, 5e-12]],
        FecCode::Rs271 | FecCode::Rs272 => [[1e-5, 5e-5], [1e-12, 1e-11]],
        FecCode::Rs544 => [[5e-5, 1e-4], [1e-13, 1e-11]],
    }
}

fn marginal(severity: Severity, weight: f64, text: String, observed: Observation) -> Problem {
    Problem {
        kind: FindingKind::LinkMarginal,
        severity,
        weight,
        text,
        suspect: Suspect::Path,
        observed,
    }
}

/// The worst of what the error rates show, with the lane and the trend if they stand out.
pub(crate) fn error_rates(measured: &Measurement, rate: Option<LinkRate>) -> Option<Problem> {
    let ([before, after], lane) = (ber_limits(measured, rate), worst_lane(measured));
    let rates = [
        (Gauge::SymbolBer, Gauge::SymbolErrors, after, "that reach its traffic"),
        (Gauge::EffectiveBer, Gauge::EffectiveErrors, after, "after correction"),
        (Gauge::RawBer, Gauge::RawErrors, before, "before correction"),
    ];
    let over_limit = |(gauge, count, [warning, error], which): (Gauge, Gauge, [f64; 2], &str)| {
        let value = measured.get(gauge).filter(|it| {
            *it > warning && measured.get(count).is_none_or(|it| it >= ENOUGH_ERRORS)
        })?;
        let severity = if value > error && gauge != Gauge::RawBer {
            Severity::Critical
        } else {
            Severity::Warning
        };
        let text = format!(
            "has bit errors {which} at a rate of {value:.1e}, where the limit is {warning:.0e}."
        );
        Some(marginal(
            severity,
            value / warning,
            text,
            reading(gauge, Vec::from_iter(lane.map(|it| it.0)), value, Some(warning)),
        ))
    };
    let over = |gauge: Gauge, limit: f64, words: &dyn Fn(f64) -> String| {
        let value = measured.get(gauge).filter(|it| *it > limit)?;
        Some(marginal(
            Severity::Warning,
            value / limit,
            words(value),
            reading(gauge, Vec::new(), value, Some(limit)),
        ))
    };
    let trend = worsening(measured, before[0]);
    let mut problem = rates.into_iter().filter_map(over_limit).min_by_key(|it| std::cmp::Reverse(it.severity))
        .or_else(|| over(Gauge::Retransmitted, RETRANSMITTED, &|it| format!("loses {} of its bandwidth to retransmission.", percent(it))))
        .or_else(|| over(Gauge::CodewordLoss, PREDICTED_LOSS, &|it| format!("has errors in such bursts that a share of {it:.0e} of its codewords is predicted to be beyond correction.")))
        .or_else(|| {
            let (index, value) = lane?;
            let text = format!("has bit errors before correction at a rate of {:.1e}.", measured.get(Gauge::RawBer)?);
            Some(marginal(Severity::Warning, value / LANE_BER, text, reading(Gauge::LaneBer, vec![index], value, Some(LANE_BER))))
        })
        .or_else(|| {
            let (raw, _, seconds) = trend?;
            let text = format!("has bit errors before correction at a rate of {raw:.1e}, and rising.");
            Some(marginal(Severity::Warning, raw / before[0], text, heading_for(Gauge::RawBer, raw, before[0], seconds)))
        })?;
    if let Some((index, value)) = lane {
        problem.text += &format!(" Lane {index} is far worse than the others, at {value:.1e}.");
    }
    if let Some((_, doubling, seconds)) = trend {
        problem.text += &format!(
            " The rate before correction has been doubling every {}",
            Span::roughly(doubling)
        );
        problem.text += &if seconds > 0.0 {
            format!(", and would pass its limit in {}. {NO_DATE}", Span::roughly(seconds))
        } else {
            ".".to_owned()
        };
    }
    problem
        .text
        .extend(measured.text(Item::Diagnosis).map(|text| format!(" Its firmware says: {text}.")));
    Some(problem)
}

const NO_DATE: &str = "That predicts a reading, not the day of a failure.";

fn heading_for(gauge: Gauge, value: f64, limit: f64, seconds: f64) -> Observation {
    let gauge = gauge.name().to_owned();
    Observation::Gauge {
        gauge,
        indexes: Vec::new(),
        value,
        limit: Some(limit),
        reaches_limit_in_seconds: Some(seconds.round()),
    }
}

fn worst_lane(measured: &Measurement) -> Option<(u8, f64)> {
    let mut lanes = measured.all(Gauge::LaneBer).to_vec();
    lanes.sort_by(|a, b| b.value.total_cmp(&a.value));
    let [worst, next, ..] = lanes[..] else { return None };
    (worst.number() >= LANE_BER.max(LANE_FACTOR * next.number()))
        .then(|| (worst.index, worst.number()))
}

/// The rate, its doubling time, and the time until it passes `limit`.
fn worsening(measured: &Measurement, limit: f64) -> Option<(f64, f64, f64)> {
    let (raw, doubling) = (measured.get(Gauge::RawBer)?, measured.get(Gauge::BerDoubling)?);
    let seconds = doubling * (limit / raw).log2();
    (raw >= TRENDING_BER && seconds < HORIZON_SECONDS).then_some((raw, doubling, seconds))
}

/// A reading outside the module's own alarm limits. Without a link, only heat and voltage count.
pub(crate) fn alarm(measured: &Measurement, expects_light: bool) -> Option<Problem> {
    ALARMS.into_iter().take(if expects_light { ALARMS.len() } else { 2 }).find_map(
        |(gauge, limits)| {
            let (low, high) = (measured.get_at(limits, 0)?, measured.get_at(limits, 1)?);
            let outside = Vec::from_iter(
                measured.all(gauge).iter().filter(|it| !(low..=high).contains(&it.number())),
            );
            let (value, lanes) =
                (outside.first()?.number(), Vec::from_iter(outside.iter().map(|it| it.index)));
            let (side, limit) = if value < low { ("below", low) } else { ("above", high) };
            let (shown, on_lanes) = (gauge.format(value), numbered("lane", "lanes", &lanes));
            let alarm = format!("{side} its alarm at {}", gauge.format(limit));
            let (text, suspect) = match gauge {
                Gauge::ModuleTemperature => {
                    (format!("has a module at {shown}, {alarm}."), Suspect::Cooling)
                }
                Gauge::ModuleVoltage => {
                    (format!("gives its module {shown}, {alarm}."), Suspect::OwnModule)
                }
                Gauge::Bias => (
                    format!("drives the laser of {on_lanes} with {shown}, {alarm}."),
                    Suspect::OwnModule,
                ),
                Gauge::TxPower => {
                    (format!("sends {shown} on {on_lanes}, {alarm}."), Suspect::OwnModule)
                }
                _ if value <= DARK_DBM => {
                    (format!("receives no light on {on_lanes}."), Suspect::Path)
                }
                _ => (format!("receives {shown} on {on_lanes}, {alarm}."), Suspect::Path),
            };
            let lanes =
                if gauge.info().index == fabwatch_model::Index::Lane { lanes } else { Vec::new() };
            let observed = reading(gauge, lanes, value, Some(limit));
            Some(Problem {
                kind: FindingKind::ModuleAlarm,
                severity: Severity::Warning,
                weight: (value - limit).abs(),
                text,
                suspect,
                observed,
            })
        },
    )
}

/// Light that fades, or a module that warms, on its way to an alarm.
pub(crate) fn drift(measured: &Measurement) -> Option<Problem> {
    let kinds = [
        (
            Gauge::RxPowerDrift,
            Gauge::RxPower,
            (Gauge::RxPowerLimit, 0),
            "receives less and less light",
            Suspect::Path,
        ),
        (
            Gauge::TemperatureDrift,
            Gauge::ModuleTemperature,
            (Gauge::ModuleTemperatureLimit, 1),
            "has a module that keeps warming",
            Suspect::Cooling,
        ),
    ];
    kinds.into_iter().find_map(|(drift, gauge, (limits, bound), words, suspect)| {
        let (per_day, limit) = (measured.get(drift)?, measured.get_at(limits, bound)?);
        let value = measured.all(gauge).iter().map(|it| it.number()).reduce(f64::min)?;
        let seconds = Some((limit - value) / per_day * DAY)
            .filter(|it| (0.0..HORIZON_SECONDS).contains(it))?;
        let text = format!(
            "{words}: {} now, and {}. It would reach its alarm in {}. {NO_DATE}",
            gauge.format(value),
            drift.format(per_day),
            Span::roughly(seconds)
        );
        Some(Problem {
            suspect,
            ..marginal(Severity::Warning, 0.0, text, heading_for(gauge, value, limit, seconds))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(fec: Fec, speed: Speed, gauges: &[(Gauge, f64)]) -> Option<Severity> {
        let mut measured = Measurement::at(jiff::Timestamp::UNIX_EPOCH);
        measured.set_text(Item::Fec, fec.name());
        gauges.iter().for_each(|(gauge, value)| measured.set(*gauge, *value));
        let problem = error_rates(&measured, Some(LinkRate { width: 4, speed }));
        assert!(problem.is_none() || may_have_problem(&measured));
        problem.map(|it| it.severity)
    }

    #[test]
    fn a_real_bad_link_is_critical_and_a_real_healthy_one_and_a_single_error_are_nothing() {
        let [rs271, rs544] =
            [FecCode::Rs271, FecCode::Rs544].map(|code| Fec { code, retransmits: true });
        let bad =
            [(Gauge::RawBer, 1e-4), (Gauge::EffectiveBer, 7e-8), (Gauge::SymbolErrors, 122.0)];
        assert_eq!(verdict(rs271, Speed::Hdr, &bad), Some(Severity::Critical));
        let healthy =
            [(Gauge::RawBer, 5e-10), (Gauge::EffectiveBer, 0.0), (Gauge::FecWorstBin, 8.0)];
        assert_eq!(verdict(rs544, Speed::Ndr, &healthy), None);
        let once = [(Gauge::EffectiveBer, 1.2e-12), (Gauge::EffectiveErrors, 1.0)];
        assert_eq!(verdict(rs544, Speed::Ndr, &once), None);
    }
}
