//! A chip that is missing from a director. Outside, each switch on it lacks the same uplinks.

use std::collections::BTreeMap;

use fabwatch_model::{NodeId, PortId, Topology};

use super::uplinks::{MissingTrunk, Shortfall};
use super::usual::FEWEST_PEERS;
use super::wiring::{Neighbour, Wiring};

/// Fewer switches may lack the same port by chance, on a fabric with many dead cables.
const FEWEST_SWITCHES: usize = 2 * FEWEST_PEERS;

#[derive(Debug, Clone)]
pub(super) struct MissingChip {
    /// The director's first chip.
    pub(super) enclosure: NodeId,
    /// The empty ports of the switches outside.
    pub(super) ports: Vec<PortId>,
}

/// Takes the uplinks that they explain out of `shortfalls`.
pub(super) fn missing_chips(
    topology: &Topology,
    wiring: &Wiring,
    shortfalls: &mut Vec<Shortfall>,
) -> Vec<MissingChip> {
    let place = |trunk: &MissingTrunk| {
        let Neighbour::Enclosure(enclosure) = trunk.to? else { return None };
        let numbers = Vec::from_iter(trunk.ports.iter().map(|port| topology.port(*port).number));
        (!numbers.is_empty()).then_some((enclosure, numbers))
    };
    let mut by_place: BTreeMap<(NodeId, Vec<u8>), Vec<PortId>> = BTreeMap::new();
    for trunk in shortfalls.iter().flat_map(|shortfall| &shortfall.trunks) {
        if let Some(place) = place(trunk) {
            by_place.entry(place).or_default().extend(&trunk.ports);
        }
    }
    by_place.retain(|(enclosure, numbers), ports| {
        let chips = wiring.chips_of(Neighbour::Enclosure(*enclosure));
        let could_take_them = |chip: &NodeId| wiring.chip(*chip).empty.len() >= ports.len();
        ports.len() >= FEWEST_SWITCHES * numbers.len() && !chips.iter().any(could_take_them)
    });
    shortfalls.retain_mut(|shortfall| {
        shortfall.trunks.retain(|trunk| place(trunk).is_none_or(|it| !by_place.contains_key(&it)));
        !shortfall.trunks.is_empty()
    });
    by_place.into_iter().map(|((enclosure, _), ports)| MissingChip { enclosure, ports }).collect()
}
