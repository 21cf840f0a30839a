//! Cables that lead to the wrong switch, and which of them one swap puts right.

use fabwatch_model::{NodeId, PortId, Topology};
use rustc_hash::FxHashMap;

/// One end of a cable stays, and the other belongs in another switch.
#[derive(Debug, Clone, Copy)]
pub(super) struct Move {
    pub(super) stays: PortId,
    pub(super) from: PortId,
    pub(super) to: NodeId,
    /// False if it may as well be meant, unless another cable has taken its place.
    pub(super) is_wrong_alone: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Miscabling {
    Swap([Move; 2]),
    /// Those of one host or one switch.
    Moves(Vec<Move>),
}

/// `by_owner` has the moves of each host or switch. Its own cables are paired first.
pub(super) fn pair(topology: &Topology, by_owner: Vec<Vec<Move>>) -> Vec<Miscabling> {
    let mut all = Vec::from_iter(
        by_owner
            .into_iter()
            .enumerate()
            .flat_map(|(owner, moves)| moves.into_iter().map(move |it| (owner, it))),
    );
    let mut found = Vec::new();
    for is_within_owner in [true, false] {
        let mut waiting: FxHashMap<_, Vec<(usize, Move)>> = FxHashMap::default();
        for (owner, step) in all {
            let scope = if is_within_owner { owner } else { 0 };
            let from = topology.port(step.from).node;
            match waiting.get_mut(&(scope, step.to, from)).and_then(Vec::pop) {
                Some((_, other)) => found.push(Miscabling::Swap([other, step])),
                None => waiting.entry((scope, from, step.to)).or_default().push((owner, step)),
            }
        }
        all = waiting.into_values().flatten().collect();
        all.sort_by_key(|(owner, step)| (*owner, topology.key_of(step.stays)));
    }
    all.retain(|(_, step)| step.is_wrong_alone);
    for moves in all.chunk_by(|a, b| a.0 == b.0) {
        found.push(Miscabling::Moves(moves.iter().map(|(_, step)| *step).collect()));
    }
    found
}
