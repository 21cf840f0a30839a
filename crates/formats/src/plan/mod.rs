//! Cabling plans, as people and their tools write them.

mod columns;
pub(crate) mod ibdm;
pub(crate) mod spreadsheet;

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

/// `4xHDR`, `HDR`, `HDR100`, `100g`, `200 Gb/s`, or megabits such as `200000`. Else no demand.
pub(crate) fn rate(text: &str) -> PlannedRate {
    let text = text.trim().to_ascii_lowercase();
    let named =
        Speed::INFINIBAND.into_iter().find(|speed| speed.name().eq_ignore_ascii_case(&text));
    if let Ok(rate) = text.replace(' ', "").parse::<LinkRate>() {
        return rate.into();
    } else if named.is_some() {
        return PlannedRate { speed: named, ..PlannedRate::default() };
    }
    let text = text.strip_prefix("hdr").or(text.strip_prefix("ndr")).unwrap_or(&text);
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let gbps =
        digits.parse::<f64>().ok().and_then(|value| match unit.trim_start().chars().next() {
            Some('g') => Some(value),
            Some('m') => Some(value / 1e3),
            None => Some(if value >= 2000.0 { value / 1e3 } else { value }),
            Some(_) => None,
        });
    PlannedRate { gbps: gbps.filter(|gbps| (2.0..=3200.0).contains(gbps)), ..Default::default() }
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
    }
}
