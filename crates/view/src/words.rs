//! Figures as a terminal shows them. What is unknown is a dash, never 0.

use fabwatch_health::scores::SortKey;

pub const UNKNOWN: &str = "-";

/// Three digits and a prefix: `7.28` and `G`.
fn scaled(mut value: f64) -> (String, &'static str) {
    let mut prefixes = ["", "k", "M", "G", "T", "P", "E"].into_iter().peekable();
    while value >= 999.5 && prefixes.len() > 1 {
        value /= 1000.0;
        prefixes.next();
    }
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    (format!("{value:.decimals$}"), prefixes.next().unwrap_or_default())
}

/// `7.28 GB`, with `unit` after the prefix.
pub fn amount(value: Option<f64>, unit: &str) -> String {
    match value.map(|value| (value, scaled(value))) {
        None => UNKNOWN.to_owned(),
        Some((0.0, _)) => format!("0 {unit}"),
        Some((_, (digits, prefix))) => format!("{digits} {prefix}{unit}"),
    }
}

/// `41`, `0.5` or `1.73M`. A little is never shown as nothing.
pub fn number(value: Option<f64>) -> String {
    match value.map(|value| (value, scaled(value))) {
        None => UNKNOWN.to_owned(),
        Some((value, _)) if value > 0.0 && value < 0.005 => "<0.01".to_owned(),
        Some((_, (digits, ""))) if digits.contains('.') => {
            digits.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        Some((_, (digits, prefix))) => digits + prefix,
    }
}

/// `58%` or `0.3%`.
pub fn percent(share: Option<f64>) -> String {
    share.map_or_else(|| UNKNOWN.to_owned(), fabwatch_model::text::percent)
}

/// A value of the figure that `key` sorts by.
pub fn figure(key: SortKey, value: Option<f64>) -> String {
    match key {
        SortKey::Utilization | SortKey::Idle | SortKey::Stall | SortKey::Discards => percent(value),
        _ => number(value),
    }
}

/// The head of that figure's column.
pub fn heading(key: SortKey) -> &'static str {
    match key {
        SortKey::Utilization | SortKey::Idle => "USED",
        SortKey::Packets => "PKT/S",
        SortKey::Stall => "STALL",
        SortKey::Errors => "ERR/S",
        SortKey::Discards => "DROP",
        SortKey::Category(it) => ["INTEG", "CONG", "SMA", "BUBBLE", "SECUR", "ROUTE"][it as usize],
        SortKey::Name => "NAME",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_nothing_and_a_little_all_look_different() {
        let values = [None, Some(0.0), Some(1e-4), Some(0.003), Some(0.5), Some(1.0)];
        assert_eq!(values.map(percent), ["-", "0%", "<0.1%", "0.3%", "50%", "100%"]);
        assert_eq!(values.map(number), ["-", "0", "<0.01", "<0.01", "0.5", "1"]);
        let large = [100.0, 999.7, 1_725_000.0, 99.97e9].map(Some);
        assert_eq!(large.map(number), ["100", "1.00k", "1.73M", "100G"]);
        assert_eq!([amount(Some(7.28e9), "B/s"), amount(Some(0.0), "B")], ["7.28 GB/s", "0 B"]);
    }
}
