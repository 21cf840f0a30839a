//! Finds the cycles of a directed graph.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Debug)]
pub(super) struct Cycles<T> {
    /// All that lie on a cycle, or between two.
    pub(super) members: FxHashSet<T>,
    /// One of them, in order.
    pub(super) example: Vec<T>,
}

/// Takes away the nodes that nothing leads to, until none is left or only cycles and what they lead to.
pub(super) fn after_cycles<I: Iterator<Item = u32>>(
    size: usize,
    next: impl Fn(u32) -> I,
) -> Vec<u32> {
    let (mut arrivals, all) = (vec![0_u32; size], || (0..).take(size));
    for node in all().flat_map(&next) {
        arrivals[node as usize] += 1;
    }
    let mut free = Vec::from_iter(all().filter(|node| arrivals[*node as usize] == 0));
    while let Some(node) = free.pop() {
        for next in next(node) {
            arrivals[next as usize] -= 1;
            if arrivals[next as usize] == 0 {
                free.push(next);
            }
        }
    }
    all().filter(|node| arrivals[*node as usize] > 0).collect()
}

pub(super) fn find<T: Copy + Ord + Hash>(
    edges: impl IntoIterator<Item = (T, T)>,
) -> Option<Cycles<T>> {
    let mut edges = Vec::from_iter(edges);
    edges.sort_unstable();
    edges.dedup();
    let mut nodes = Vec::from_iter(edges.iter().flat_map(|(from, to)| [*from, *to]));
    nodes.sort_unstable();
    nodes.dedup();
    let numbers: FxHashMap<T, u32> = nodes.iter().copied().zip(0..).collect();
    let (mut forward, mut backward) =
        (vec![Vec::new(); nodes.len()], vec![Vec::new(); nodes.len()]);
    for (from, to) in edges {
        forward[numbers[&from] as usize].push(numbers[&to]);
        backward[numbers[&to] as usize].push(numbers[&from]);
    }
    let [after, before] = [&forward, &backward]
        .map(|next| after_cycles(nodes.len(), |node| next[node as usize].iter().copied()));
    let is_member =
        |node: &u32| after.binary_search(node).is_ok() && before.binary_search(node).is_ok();

    let (mut walk, mut places) =
        (vec![after.iter().copied().find(is_member)?], FxHashMap::default());
    let start = loop {
        let at = *walk.last()?;
        if let Some(place) = places.insert(at, walk.len()) {
            break place;
        }
        walk.push(forward[at as usize].iter().copied().find(is_member)?);
    };
    let node = |number: &u32| nodes[*number as usize];
    let mut example = Vec::from_iter(walk[start..].iter().map(node));
    let first = (0..example.len()).min_by_key(|place| example[*place])?;
    example.rotate_left(first);
    Some(Cycles { members: after.iter().filter(|it| is_member(it)).map(node).collect(), example })
}
