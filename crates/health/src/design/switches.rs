//! Switches that are missing altogether. Whatever shows one, it is one finding.

use fabwatch_model::{PortId, Topology};

use super::Design;
use super::dead_ports::DeadPorts;
use super::gaps::Gap;
use super::racks::ShortRack;
use super::tiers::{Pod, Side};
use super::usual::is_most;

#[derive(Debug, Default)]
pub(super) struct MissingSwitch<'a> {
    /// 0 for a leaf.
    pub(super) tier: usize,
    pod: Option<usize>,
    /// How many there seem to be.
    pub(super) count: usize,
    pub(super) names: Vec<&'a str>,
    /// The empty ports of its neighbours.
    pub(super) ports: Vec<PortId>,
    pub(super) racks: Vec<&'a ShortRack>,
}

pub(super) fn find<'a>(
    topology: &Topology,
    design: &'a Design,
    dead: &mut DeadPorts<'_>,
) -> Vec<MissingSwitch<'a>> {
    let (mut above, mut members) = (Vec::new(), Vec::new());
    for (index, pod) in design.tiers.pods.iter().enumerate() {
        for (is_above, found) in [(true, &mut above), (false, &mut members)] {
            let (count, ports) = by_dead_ports(design, pod, is_above, dead);
            let tier = pod.tier + usize::from(is_above);
            let mut missing =
                MissingSwitch { tier, pod: Some(index), count, ports, ..MissingSwitch::default() };
            for gap in design.gaps.iter().filter(|gap| (gap.pod, gap.is_above) == (index, is_above))
            {
                if is_above || gap.enclosure.is_none() || count > 0 {
                    missing.names.push(&gap.name);
                    missing.ports.extend(&gap.ports);
                }
            }
            missing.count = count.max(missing.names.len());
            for short in design.short_pods.iter().filter(|it| is_above && it.pod == index) {
                missing.count = missing.count.max(short.count);
                missing.ports.extend(&short.ports);
            }
            dead.take(&missing.ports);
            if missing.count > 0 {
                found.push(missing);
            }
        }
    }
    for chip in &design.missing_chips {
        dead.take(&chip.ports);
        let in_director = |gap: &&Gap| !gap.is_above && gap.enclosure == Some(chip.enclosure);
        let mut names = Vec::from_iter(design.gaps.iter().filter(in_director).map(|it| &*it.name));
        // Among several gaps, some are empty slots.
        names.truncate(usize::from(names.len() == 1));
        let ports = chip.ports.clone();
        above.push(MissingSwitch { tier: 1, count: 1, names, ports, ..MissingSwitch::default() });
    }
    // A spine of a tree with three tiers is missed from below and from above.
    let mut all = above;
    let seen_from_below = all.len();
    for missing in members {
        let same_tier =
            Vec::from_iter((0..seen_from_below).filter(|index| all[*index].tier == missing.tier));
        match same_tier[..] {
            [] => all.push(missing),
            [index] => all[index].ports.extend(missing.ports),
            _ => {}
        }
    }
    add_racks(design, &mut all);
    for missing in &mut all {
        missing.ports.sort_by_key(|port| (topology.node_of(*port).name(), topology.key_of(*port)));
        missing.ports.dedup();
    }
    all
}

/// How many switches above the pod, or of the pod, most of their neighbours have dead ports for.
fn by_dead_ports(
    design: &Design,
    pod: &Pod,
    is_above: bool,
    dead: &DeadPorts<'_>,
) -> (usize, Vec<PortId>) {
    let mut by_neighbour: Vec<Vec<PortId>> = if is_above {
        pod.members.iter().map(|member| dead.on(member.switch, Side::Up)).collect()
    } else {
        pod.above
            .iter()
            .map(|above| {
                design
                    .wiring
                    .chips_of(*above)
                    .iter()
                    .flat_map(|chip| dead.on(*chip, Side::Down))
                    .collect()
            })
            .collect()
    };
    let neighbours = by_neighbour.len();
    for ports in &mut by_neighbour {
        // A cable whose other end is in sight leads to no missing switch.
        ports.retain(|port| dead.other_end(*port).is_none());
    }
    by_neighbour.retain(|ports| ports.len() >= pod.links_per_pair);
    let fewest = by_neighbour.iter().map(Vec::len).min();
    match fewest {
        Some(fewest) if is_most(by_neighbour.len(), neighbours) => {
            (fewest / pod.links_per_pair, by_neighbour.concat())
        }
        _ => (0, Vec::new()),
    }
}

/// A rack that lacks a rail goes with a leaf that the spines miss, if they miss one.
fn add_racks<'a>(design: &'a Design, all: &mut Vec<MissingSwitch<'a>>) {
    let short = &design.racks.short_racks;
    let (certain, doubtful): (Vec<&ShortRack>, Vec<&ShortRack>) =
        short.iter().partition(|rack| rack.is_certain);
    let only_doubtful = if doubtful.len() == 1 { doubtful } else { Vec::new() };
    for rack in certain.into_iter().chain(only_doubtful) {
        if !add_to_missing_leaf(design, all, rack) && rack.is_certain {
            all.push(MissingSwitch { count: 1, racks: vec![rack], ..MissingSwitch::default() });
        }
    }
    // A whole rail takes a leaf from every rack. With fewer missing, the racks were built so.
    let uneven = &design.racks.uneven_racks;
    let leaves = all.iter().filter(|it| it.tier == 0);
    let unexplained: usize = leaves.map(|it| it.count - it.racks.len()).sum();
    if unexplained >= uneven.iter().map(|rack| rack.usual_links - rack.links).sum() {
        for rack in uneven {
            add_to_missing_leaf(design, all, rack);
        }
    }
}

/// False if every missing leaf has its rack already.
fn add_to_missing_leaf<'a>(
    design: &Design,
    all: &mut [MissingSwitch<'a>],
    rack: &'a ShortRack,
) -> bool {
    let pod = design.pod_of.get(&rack.leaves[0]).copied();
    let free = all.iter_mut().filter(|it| it.tier == 0 && it.racks.len() < it.count);
    let Some(missing) = free.max_by_key(|it| it.pod == pod) else { return false };
    missing.racks.push(rack);
    true
}
