//! Cabling plans, as people and their tools write them.

mod columns;
pub(crate) mod ibdm;
pub(crate) mod spreadsheet;
mod table;
pub(crate) mod workbook;

use fabwatch_model::text::excerpt;
use fabwatch_model::{LinkRate, NodeKind, Plan, PlannedCable, PlannedRate, Speed};

use crate::LineError;

/// A plan, and what was passed over in it.
pub(crate) type Parsed = (Plan, Vec<LineError>);

/// Every cable of the largest subnet, from both ends, twice over.
const MAX_CABLES: usize = 500_000;
const MAX_NAME_BYTES: usize = 256;

pub(crate) fn add(plan: &mut Plan, cable: PlannedCable) -> Result<(), String> {
    if plan.cables.len() == MAX_CABLES {
        return Err(format!("a plan has at most {MAX_CABLES} cables; check the file"));
    }
    if cable.ends.iter().any(|end| end.device.len().max(end.port.len()) > MAX_NAME_BYTES) {
        return Err(format!("a name has at most {MAX_NAME_BYTES} bytes; look for a stray quote"));
    }
    plan.cables.push(cable);
    Ok(())
}

/// Adds a warning for each cell that cannot be read.
pub(crate) fn with_faulty_cells(plan: Plan, mut warnings: Vec<LineError>) -> Parsed {
    for cable in &plan.cables {
        for cell in cable.faulty_cells() {
            let message =
                format!("cannot read {cell}: {}; {}", cell.fault.cause(), cell.fault.cure());
            warnings.push(line_error(cable.sheet.as_deref(), cable.line, message));
        }
    }
    (plan, warnings)
}

fn line_error(sheet: Option<&str>, line: usize, message: String) -> LineError {
    match sheet {
        Some(sheet) => LineError::new(line, format!("in the sheet {sheet:?}, {message}")),
        None => LineError::new(line, message),
    }
}

/// An empty cell makes no demand.
pub(crate) fn set_rate(cable: &mut PlannedCable, rate_cell: &str, width_cell: &str) {
    cable.rate = rate(rate_cell);
    if cable.rate == PlannedRate::default() && !rate_cell.is_empty() {
        cable.unread_rate = Some(excerpt(rate_cell));
    }
    match width(width_cell) {
        Some(width) => cable.rate.width = cable.rate.width.or(Some(width)),
        None if width_cell.is_empty() => {}
        None => cable.unread_rate = Some(excerpt(width_cell)),
    }
}

/// `4`, `4x` or `x4`.
fn width(text: &str) -> Option<u8> {
    let lanes = text.trim_matches(['x', 'X', ' ']).replace(',', ".").parse::<f64>().ok()?;
    [1, 2, 3, 4, 8, 12].into_iter().find(|width| f64::from(*width) == lanes)
}

/// The whole text as a rate, or else the first word that is one, as in `InfiniBand NDR`.
fn rate(text: &str) -> PlannedRate {
    let words = text.split([' ', '(', ')', '-']).filter(|word| word.contains(char::is_alphabetic));
    let mut rates = [text].into_iter().chain(words).map(exact_rate);
    rates.find(|rate| *rate != PlannedRate::default()).unwrap_or_default()
}

/// `4xHDR`, `HDR`, `HDR100`, `100g`, `200 Gb/s`, megabits such as `200000`, or NetBox's kilobits.
fn exact_rate(text: &str) -> PlannedRate {
    let text = text.trim().to_ascii_lowercase();
    let named =
        Speed::INFINIBAND.into_iter().find(|speed| speed.name().eq_ignore_ascii_case(&text));
    if let Ok(rate) = text.replace(' ', "").parse::<LinkRate>() {
        return rate.into();
    } else if named.is_some() {
        return PlannedRate { speed: named, ..PlannedRate::default() };
    }
    let generation = ["edr", "hdr", "ndr", "xdr"].iter().find_map(|name| text.strip_prefix(name));
    let text = generation.unwrap_or(&text).trim_start_matches([' ', '-']);
    let is_numeral = |c: char| c.is_ascii_digit() || ".,' \u{A0}\u{202F}".contains(c);
    let (digits, unit) = text.split_at(text.find(|c| !is_numeral(c)).unwrap_or(text.len()));
    let gbps = decimal(digits).and_then(|value| match unit.trim_start().chars().next() {
        Some('g') => Some(value),
        Some('m') => Some(value / 1e3),
        None if value >= 2e6 => Some(value / 1e6),
        None if value >= 2e3 => Some(value / 1e3),
        None => Some(value),
        Some(_) => None,
    });
    PlannedRate { gbps: gbps.filter(|gbps| (2.0..=3200.0).contains(gbps)), ..Default::default() }
}

/// A spreadsheet may group the thousands and show decimals. No rate needs three decimals, so three
/// digits after the last mark are thousands.
fn decimal(text: &str) -> Option<f64> {
    let (whole, fraction) = match text.trim().rsplit_once(['.', ',']) {
        Some((whole, fraction)) if fraction.len() != 3 => (whole, fraction),
        _ => (text, ""),
    };
    format!("{}.{fraction}", whole.replace(|c: char| !c.is_ascii_digit(), "")).parse().ok()
}

pub(crate) fn kind(text: &str) -> Option<NodeKind> {
    match text.trim().to_ascii_lowercase().as_str() {
        "sw" | "switch" | "cl" | "cs" | "leaf" | "spine" => Some(NodeKind::Switch),
        "fi" | "hfi" | "ca" | "hca" | "host" | "server" => Some(NodeKind::Host),
        "rt" | "router" => Some(NodeKind::Router),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_read_in_every_usual_spelling() {
        assert_eq!(
            ["4x HDR", "edr", "HDR100", "100g", "200 Gb/s", "200000", "56", "fast", "3m", ""]
                .map(|text| rate(text).to_string()),
            ["4xHDR", "EDR", "100 Gb/s", "100 Gb/s", "200 Gb/s", "200 Gb/s", "56 Gb/s", "", "", ""]
        );
        for text in ["NDR 400G", "IB (400G)", "400,000", "400.000,00", "400,0", "400000000"] {
            assert_eq!(rate(text).gbps, Some(400.0), "{text}");
        }
        assert_eq!(rate("InfiniBand NDR").to_string(), "NDR");
    }
}
