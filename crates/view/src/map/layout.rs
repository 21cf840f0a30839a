//! Which switches belong together, so that a large fabric can be folded.

use fabwatch_health::scores::Link;
use fabwatch_model::Topology;

use super::tiers::Graph;

/// So many switches can be read side by side.
const MOST_UNFOLDED: usize = 160;
/// Of pods, and of planes. More are no structure that helps.
const MOST_PARTS: usize = 96;
const USUAL_RUN: usize = 24;

#[derive(Debug)]
pub(super) struct Fold {
    /// `pod`, `plane`, or `group` for a run of names. `None` if it is no part of a structure.
    pub(super) kind: Option<&'static str>,
    /// Among those of its kind, from 1.
    pub(super) number: usize,
    pub(super) hubs: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub(super) graph: Graph,
    /// By hub.
    pub(super) tiers: Vec<usize>,
    pub(super) fold_of: Vec<usize>,
    pub(super) folds: Vec<Fold>,
    pub(super) is_folded: bool,
}

impl Layout {
    pub(super) fn new(topology: &Topology, links: &[Link]) -> Self {
        let graph = Graph::new(topology, links);
        let (tiers, count) = (graph.tiers(), graph.hubs.len());
        let is_folded = count > MOST_UNFOLDED;
        let mut folds = Vec::new();
        if tiers.iter().any(|tier| *tier >= 2) {
            // Without its cores a tree falls into pods, and without its leaves into planes.
            let mut planes = graph.parts(|hub| tiers[hub] >= 1);
            for plane in planes.iter_mut() {
                plane.retain(|hub| tiers[*hub] >= 2);
            }
            planes.retain(|plane| !plane.is_empty());
            for (kind, parts) in [("pod", graph.parts(|hub| tiers[hub] <= 1)), ("plane", planes)] {
                if (2..=MOST_PARTS).contains(&parts.len()) {
                    let fitting = parts.into_iter().filter(|part| part.len() <= MOST_UNFOLDED);
                    folds.extend(numbered(Some(kind), fitting));
                }
            }
        }
        let mut is_placed = vec![false; count];
        for hub in folds.iter().flat_map(|fold| &fold.hubs) {
            is_placed[*hub] = true;
        }
        let mut rest = Vec::from_iter((0..count).filter(|hub| !is_placed[*hub]));
        rest.sort_by_key(|hub| tiers[*hub]);
        let run = USUAL_RUN.max(rest.len().div_ceil(MOST_PARTS));
        let runs = rest.chunk_by(|a, b| tiers[*a] == tiers[*b]).flat_map(|tier| tier.chunks(run));
        folds.extend(numbered(is_folded.then_some("group"), runs.map(<[_]>::to_vec)));

        let mut fold_of = vec![0; count];
        for (index, fold) in folds.iter().enumerate() {
            for hub in fold.hubs.iter() {
                fold_of[*hub] = index;
            }
        }
        Self { graph, tiers, fold_of, folds, is_folded }
    }
}

fn numbered(
    kind: Option<&'static str>,
    parts: impl Iterator<Item = Vec<usize>>,
) -> impl Iterator<Item = Fold> {
    (1..).zip(parts).map(move |(number, hubs)| Fold { kind, number, hubs })
}
