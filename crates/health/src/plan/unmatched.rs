//! The cells of a plan that cannot be read, or matched with a port of the fabric.

use std::collections::BTreeMap;

use fabwatch_model::text::counted;
use fabwatch_model::{
    CellFault, FaultyCell, Finding, FindingKind, ListedCable, Observation, PlannedCable, PortId,
    Severity, Subject, UnmatchedCell,
};

use super::targets::Target;

/// For each cause.
const CELLS_NAMED: usize = 6;

/// `found` has for each cable the link that joins its two devices, if there is one.
pub(super) fn find(
    cables: &[ListedCable<'_>],
    targets: &[[Target; 2]],
    found: &[Option<[PortId; 2]>],
) -> Option<Finding> {
    let mut cells: Vec<(&PlannedCable, FaultyCell<'_>)> = Vec::new();
    let (mut ports, mut unchecked) = (Vec::new(), 0);
    for ((cable, ends), link) in cables.iter().zip(targets).zip(found) {
        let (planned, before) = (cable.planned, cells.len());
        cells.extend(planned.faulty_cells().map(|cell| (planned, cell)));
        for (target, end) in ends.iter().zip(&planned.ends) {
            // An adapter without a link is not seen, and its missing cable has a finding already.
            let is_missing = target.fault == Some(CellFault::NoSuchPort) && link.is_none();
            if let Some(fault) = target.fault
                && !is_missing
                && end.faulty_cell().is_none()
            {
                cells.push((planned, FaultyCell { fault, text: &end.port, end: Some(end) }));
            }
        }
        if cells.len() > before {
            unchecked += 1;
            match link {
                Some(link) => ports.extend(link),
                None => ports.extend(ends.iter().filter_map(Target::exact)),
            }
        }
    }
    if cells.is_empty() {
        return None;
    }

    let mut by_fault: BTreeMap<CellFault, Vec<&(&PlannedCable, FaultyCell<'_>)>> = BTreeMap::new();
    for cell in &cells {
        by_fault.entry(cell.1.fault).or_default().push(cell);
    }
    let mut summary = format!("{} of the plan cannot be checked.", counted(unchecked, "cable"));
    let mut advice: Vec<String> = Vec::new();
    for (fault, cells) in &by_fault {
        let describe = |(cable, cell): &&(&PlannedCable, FaultyCell<'_>)| match cable.place() {
            Some(place) => format!("{place} has {cell}"),
            None => format!("it has {cell}"),
        };
        let mut named: Vec<String> = cells.iter().take(CELLS_NAMED).map(describe).collect();
        if cells.len() > CELLS_NAMED {
            named.push(format!("and {}", counted(cells.len() - CELLS_NAMED, "more cell")));
        }
        summary += &format!(" {}: {}.", capitalised(fault.cause()), named.join("; "));
        let cure = format!("{}.", capitalised(fault.cure()));
        if !advice.contains(&cure) {
            advice.push(cure);
        }
    }
    if by_fault.values().any(|cells| cells.len() > CELLS_NAMED) {
        advice.push("--format json lists every cell.".to_owned());
    }
    let evidence = |(cable, cell): &(&PlannedCable, FaultyCell<'_>)| UnmatchedCell {
        line: (cable.line > 0).then_some(cable.line),
        sheet: cable.sheet.as_deref().map(str::to_owned),
        device: cell.end.map(|end| end.device_label()),
        text: cell.text.to_owned(),
        cause: cell.fault.name().to_owned(),
    };
    Some(Finding {
        weight: f64::from(unchecked),
        ports,
        summary,
        advice: advice.join(" "),
        evidence: Observation::UnmatchedCells { cells: cells.iter().map(evidence).collect() }
            .into(),
        ..Finding::new(FindingKind::PlanUnmatched, Severity::Warning, Subject::Fabric)
    })
}

fn capitalised(clause: &str) -> String {
    let (first, rest) = clause.split_at(1);
    first.to_uppercase() + rest
}
