//! Ports to which a plan gives more than one cable.

use fabwatch_model::text::counted;
use fabwatch_model::{
    ContestedPort, Finding, FindingKind, ListedCable, Observation, PortId, PortName, Severity,
    Subject,
};
use rustc_hash::FxHashMap;

use super::targets::Target;

const PORTS_NAMED: usize = 3;
const LINES_NAMED: usize = 4;

#[derive(PartialEq, Eq, Hash)]
enum Place<'a> {
    /// However it was spelled.
    Found(PortId),
    Written(&'a (usize, PortName)),
}

/// The finding, and for each cable whether it is one of those in doubt.
pub(super) fn find(
    cables: &[ListedCable<'_>],
    targets: &[[Target; 2]],
) -> (Option<Finding>, Vec<bool>) {
    // Each cable and end that is there.
    let mut uses: FxHashMap<Place<'_>, Vec<(usize, usize)>> = FxHashMap::default();
    for (cable, listed) in cables.iter().enumerate() {
        for (end, written) in listed.ends.iter().enumerate() {
            if written.1.is_empty() || listed.planned.ends[end].faulty_cell().is_some() {
                continue;
            }
            let place = targets[cable][end].exact().map_or(Place::Written(written), Place::Found);
            uses.entry(place).or_default().push((cable, end));
        }
    }
    // A host has a port 1 on each of its adapters.
    let room = |target: &Target| if target.fault.is_some() { 1 } else { target.ports.len().max(1) };
    let mut contested: Vec<Vec<(usize, usize)>> = uses
        .into_values()
        .filter(|uses| uses.len() > room(&targets[uses[0].0][uses[0].1]))
        .collect();
    contested.sort_unstable();
    let mut is_contested = vec![false; cables.len()];
    for (cable, _) in contested.iter().flatten() {
        is_contested[*cable] = true;
    }
    if contested.is_empty() {
        return (None, is_contested);
    }

    let end = |uses: &[(usize, usize)]| &cables[uses[0].0].planned.ends[uses[0].1];
    let lines = |uses: &[(usize, usize)]| {
        Vec::from_iter(uses.iter().map(|(cable, _)| cables[*cable].planned.line))
    };
    let named = contested.iter().take(PORTS_NAMED).map(|uses| {
        let places = uses.iter().filter_map(|(cable, _)| cables[*cable].planned.place());
        let lines =
            places.take(LINES_NAMED).map(|place| place.trim_start_matches("line ").to_owned());
        match Vec::from_iter(lines) {
            lines if lines.is_empty() => end(uses).to_string(),
            lines => format!("{} (lines {})", end(uses), lines.join(", ")),
        }
    });
    let more = contested.len().checked_sub(PORTS_NAMED).filter(|more| *more > 0);
    let list: Vec<String> = named.chain(more.map(|more| format!("and {more} more"))).collect();
    let evidence = |uses: &Vec<_>| ContestedPort {
        device: end(uses).device_label(),
        port: end(uses).port.clone(),
        lines: lines(uses),
    };
    let finding = Finding {
        weight: contested.len() as f64,
        ports: contested.iter().filter_map(|uses| targets[uses[0].0][uses[0].1].exact()).collect(),
        summary: format!(
            "The plan contradicts itself: it gives more than one cable to {}: {}.",
            counted(contested.len(), "port"),
            list.join("; ")
        ),
        advice: "Correct those lines; --format json lists them all. Until then their cables are not judged.".to_owned(),
        evidence: Observation::Contradiction { count: contested.len(), ports: contested.iter().map(evidence).collect() }.into(),
        ..Finding::new(FindingKind::PlanContradiction, Severity::Warning, Subject::Fabric)
    };
    (Some(finding), is_contested)
}
