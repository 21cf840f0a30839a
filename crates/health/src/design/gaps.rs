//! A switch that is missing from the middle of a row leaves two gaps: in the ports of each of its
//! neighbours, and in the numbers of its peers' names. Either alone is common in a healthy fabric.
//! At the end of a row, only other pods show that it belongs there.

use std::collections::BTreeMap;

use fabwatch_model::{NodeId, PortId, Topology};

use super::tiers::Pod;
use super::usual::{commonest, is_most};
use super::wiring::{Neighbour, Wiring};

#[derive(Debug, Clone)]
pub(super) struct Gap {
    pub(super) pod: usize,
    /// It is a switch above the pod, and else a member.
    pub(super) is_above: bool,
    /// What it would be called.
    pub(super) name: String,
    /// The director that it would be part of. Empty slots leave the same gaps.
    pub(super) enclosure: Option<NodeId>,
    pub(super) ports: Vec<PortId>,
}

/// A pod under a few switches fewer than its like.
#[derive(Debug, Clone)]
pub(super) struct ShortPod {
    pub(super) pod: usize,
    pub(super) count: usize,
    /// Its members' empty ports, which the other pods use.
    pub(super) ports: Vec<PortId>,
}

pub(super) fn short_pods(topology: &Topology, wiring: &Wiring, pods: &[Pod]) -> Vec<ShortPod> {
    let mut alike: BTreeMap<(usize, u8, usize), Vec<usize>> = BTreeMap::new();
    for (index, pod) in pods.iter().enumerate().filter(|(_, pod)| !pod.usual.is_empty()) {
        let port_count = topology.node(pod.members[0].switch).port_count;
        alike.entry((pod.tier, port_count, pod.links_per_pair)).or_default().push(index);
    }
    let mut short = Vec::new();
    for indexes in alike.values() {
        let above = |index: &usize| pods[*index].above.len();
        let Some((usual, agreeing)) = commonest(indexes.iter().map(above)) else { continue };
        let Some(model) = indexes.iter().find(|index| above(index) == usual) else { continue };
        let model = &pods[*model];
        let usual_ports = model.usual_ports(topology, wiring);
        for index in indexes.iter().filter(|index| above(index) < usual) {
            let (pod, count) = (&pods[*index], usual - above(index));
            // A pod that was built smaller lacks many, or has few members.
            if 4 * count > usual
                || 2 * agreeing < indexes.len()
                || 2 * pod.members.len() <= model.members.len()
            {
                continue;
            }
            let own_ports = pod.usual_ports(topology, wiring);
            let numbers =
                Vec::from_iter(usual_ports.keys().filter(|it| !own_ports.contains_key(it)));
            let mut ports = Vec::new();
            for member in &pod.members {
                let empty = |number: &&u8| wiring.empty_port(topology, member.switch, **number);
                ports.extend(numbers.iter().filter_map(empty));
            }
            if numbers.len() == count * pod.links_per_pair
                && is_most(ports.len(), numbers.len() * pod.members.len())
            {
                short.push(ShortPod { pod: *index, count, ports });
            }
        }
    }
    short
}

pub(super) fn find(topology: &Topology, wiring: &Wiring, index: usize, pod: &Pod) -> Vec<Gap> {
    if pod.usual.is_empty() || pod.above.iter().any(|it| matches!(it, Neighbour::Enclosure(_))) {
        return Vec::new();
    }
    // The lowest port number by which each switch's neighbours reach it.
    let (mut members_at, mut above_at) = (BTreeMap::new(), BTreeMap::new());
    for member in &pod.members {
        let mut lowest: BTreeMap<NodeId, [u8; 2]> = BTreeMap::new();
        for link in &member.uplinks {
            let [near, far] = [link.port, link.far].map(|port| topology.port(port).number);
            let numbers = lowest.entry(link.far_node).or_insert([near, far]);
            *numbers = [numbers[0].min(near), numbers[1].min(far)];
        }
        for (above, [near, far]) in lowest {
            above_at.entry(above).or_insert_with(Vec::new).push(near);
            members_at.entry(member.switch).or_insert_with(Vec::new).push(far);
        }
    }
    let members = Vec::from_iter(pod.members.iter().map(|member| member.switch));
    let above = Vec::from_iter(pod.above.iter().map(|it| it.node()));
    let mut gaps = Vec::new();
    for (is_above, numbers, neighbours) in [(true, above_at, &members), (false, members_at, &above)]
    {
        let place = |(switch, numbers): (NodeId, Vec<u8>)| Some((commonest(numbers)?.0, switch));
        let mut row = Vec::from_iter(numbers.into_iter().filter_map(place));
        row.sort_unstable();
        let steps = row.windows(2).map(|pair| std::cmp::Reverse(pair[1].0 - pair[0].0));
        let Some((std::cmp::Reverse(step @ 1..), _)) = commonest(steps) else { continue };
        for pair in row.windows(2) {
            let ((first, before), (next, after)) = (pair[0], pair[1]);
            if u16::from(next - first) != 2 * u16::from(step) {
                continue;
            }
            let numbers = (first + step..next).take(pod.links_per_pair);
            let mut ports = Vec::new();
            for switch in neighbours {
                ports.extend(
                    numbers.clone().filter_map(|it| wiring.empty_port(topology, *switch, it)),
                );
            }
            let label = |id: NodeId| topology.node(id).label();
            if is_most(ports.len(), neighbours.len() * pod.links_per_pair)
                && let Some(name) = name_between(&label(before), &label(after))
                && !wiring.switches.iter().any(|id| label(*id) == name)
            {
                let enclosure = wiring.chip(before).enclosure;
                gaps.push(Gap { pod: index, is_above, name, enclosure, ports });
            }
        }
    }
    gaps
}

/// `spine05` for `spine04` and `spine06`: the names must differ in one number, and by two.
fn name_between(before: &str, after: &str) -> Option<String> {
    let is_other = |c: char| !c.is_ascii_digit();
    let [first, second] = [before, after]
        .map(|name| Vec::from_iter(name.split(is_other).filter(|it| !it.is_empty())));
    let mut differing = first.iter().zip(&second).filter(|(a, b)| a != b);
    let (low, high) = differing.next()?;
    let between = low.parse::<u64>().ok()?.checked_add(1)?;
    if first.len() != second.len()
        || differing.next().is_some()
        || high.parse::<u64>().ok() != between.checked_add(1)
    {
        return None;
    }
    let start = low.as_ptr().addr() - before.as_ptr().addr();
    let (head, tail, width) = (&before[..start], &before[start + low.len()..], low.len());
    Some(format!("{head}{between:0width$}{tail}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_lies_between_two_that_skip_one_number() {
        assert_eq!(name_between("p1-leaf-09-01", "p1-leaf-11-01").unwrap(), "p1-leaf-10-01");
        for (before, after) in [("s4", "s5"), ("s4", "s7"), ("r1-s4", "r2-s6"), ("sw", "sw")] {
            assert_eq!(name_between(before, after), None);
        }
    }
}
