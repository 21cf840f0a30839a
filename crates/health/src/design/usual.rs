//! What most of some peers have.

/// Fewer peers than this make no pattern by themselves.
pub(super) const FEWEST_PEERS: usize = 4;

/// The commonest value and how often it occurs. Of equally common ones, the greatest.
pub(super) fn commonest<T: Ord + Clone>(values: impl IntoIterator<Item = T>) -> Option<(T, usize)> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    let run = values.chunk_by(|a, b| a == b).max_by_key(|run| run.len())?;
    Some((run[0].clone(), run.len()))
}

/// Three quarters or more.
pub(super) fn is_most(some: usize, all: usize) -> bool {
    4 * some >= 3 * all
}

/// The value that most of enough peers have.
pub(super) fn usual<T: Ord + Clone>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let values = Vec::from_iter(values);
    let all = values.len();
    let (value, count) = commonest(values)?;
    (all >= FEWEST_PEERS && is_most(count, all)).then_some(value)
}

/// The greatest value that a third of the peers reach. Faults only ever take links away, so this
/// stays right when more than a quarter of the peers have one.
pub(super) fn reached_by_a_third(values: impl IntoIterator<Item = usize>) -> usize {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(|a, b| b.cmp(a));
    values.get(values.len().saturating_sub(1) / 3).copied().unwrap_or(0)
}

/// A name without its digits, which the nodes of one kind share: `gpu` for `GPU017`.
pub(super) fn stem(name: &str) -> String {
    name.chars().filter(|c| !c.is_ascii_digit()).map(|c| c.to_ascii_lowercase()).collect()
}
