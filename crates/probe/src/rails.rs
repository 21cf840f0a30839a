//! Which adapter of one host is tested with which of another.

use std::collections::BTreeMap;

/// For each rail its usual name, and for each host the place in its list of its adapter there.
pub(crate) fn assign<T: Ord + Clone>(hosts: &[Vec<T>]) -> Vec<(T, Vec<Option<usize>>)> {
    let mut counts: BTreeMap<&Vec<T>, usize> = BTreeMap::new();
    for names in hosts.iter() {
        *counts.entry(names).or_default() += 1;
    }
    let commonest = counts.iter().filter(|(names, _)| !names.is_empty());
    let Some((commonest, _)) = commonest.max_by_key(|(names, count)| (**count, names.len())) else {
        return Vec::new();
    };
    let longest = |having: &[T]| {
        let lists = counts.iter().filter(|(names, _)| having.iter().all(|it| names.contains(it)));
        lists.max_by_key(|(names, count)| (names.len(), **count)).map_or(&[][..], |it| it.0)
    };
    let usual = longest(commonest);
    let place = |names: &Vec<T>, rail: usize| {
        // By name if it can be, so that an adapter that is down does not shift the others.
        if names.iter().all(|name| usual.contains(name)) {
            names.iter().position(|name| Some(name) == usual.get(rail))
        } else {
            (rail < names.len()).then_some(rail)
        }
    };
    let rails = usual.iter().chain(&longest(&[])[usual.len()..]).enumerate();
    rails
        .map(|(rail, name)| (name.clone(), hosts.iter().map(|names| place(names, rail)).collect()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adapters_are_matched_by_name_or_else_by_order() {
        let hosts =
            [vec!["ib0", "ib1"], vec!["ib0", "ib1"], vec!["ib1"], vec!["ibp3", "ibp9"], vec![]];
        assert_eq!(
            assign(&hosts),
            [
                ("ib0", vec![Some(0), Some(0), None, Some(0), None]),
                ("ib1", vec![Some(1), Some(1), Some(0), Some(1), None])
            ]
        );
    }

    #[test]
    fn one_host_with_more_adapters_and_other_names_does_not_decide_for_all() {
        let hosts = [vec!["ib0", "ib1"], vec!["ib0", "ib1"], vec!["ib1"], vec!["a", "b", "c"]];
        assert_eq!(
            assign(&hosts),
            [
                ("ib0", vec![Some(0), Some(0), None, Some(0)]),
                ("ib1", vec![Some(1), Some(1), Some(0), Some(1)]),
                ("c", vec![None, None, None, Some(2)])
            ]
        );
    }
}
