//! What a link should run at: by its ends' ability, by its past, and by the links that are like it.

use fabwatch_model::{Ability, LinkRate, PortId, Speed, Technology, Topology};
use rustc_hash::FxHashMap;

/// A link is judged by its like only if there are this many, and this share of them agree.
const MIN_SIBLINGS: usize = 8;
const SIBLINGS_AGREEING: f64 = 0.9;
/// Between the same two models, so few links are enough to judge one that has at most this share
/// of their rate. No cable is sold for so much less than its ports can do.
const FEW_SIBLINGS: usize = 2;
const FAR_BELOW: f64 = 0.2;
/// Only in split mode does an HDR or NDR switch have more ports.
const MOST_UNSPLIT_PORTS: u8 = 65;

/// Why a faster rate is expected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ground {
    Ability,
    Past,
    /// This many other links between the same two switches have it.
    Parallel(usize),
    /// This many links between the same two models have it.
    Siblings(usize),
    /// It runs on one lane, and every cable has more.
    OneLane,
}

impl Ground {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ability => "ability",
            Self::Past => "past",
            Self::Parallel(_) => "parallel_links",
            Self::Siblings(_) => "siblings",
            Self::OneLane => "one_lane",
        }
    }
}

/// Whether each end is a switch, and its device id.
type Models = [(bool, u16); 2];

#[derive(Debug)]
pub(crate) struct Expectations<'a> {
    topology: &'a Topology,
    /// How many links run at each rate.
    census: FxHashMap<Models, Vec<(LinkRate, usize)>>,
}

impl<'a> Expectations<'a> {
    pub(crate) fn new(topology: &'a Topology) -> Self {
        let mut census: FxHashMap<Models, Vec<(LinkRate, usize)>> = FxHashMap::default();
        for (near, port) in topology.ports() {
            let far = port.peer.filter(|far| near < *far && !topology.is_management_link(near));
            let Some((far, rate)) = far.and_then(|far| Some((far, topology.link_rate(near)?)))
            else {
                continue;
            };
            let rates = census.entry(models(topology, [near, far])).or_default();
            match rates.iter_mut().find(|(known, _)| *known == rate) {
                Some((_, count)) => *count += 1,
                None => rates.push((rate, 1)),
            }
        }
        Self { topology, census }
    }

    /// The faster rate that the link at `near` should have, if any.
    pub(crate) fn shortfall(&self, near: PortId) -> Option<(LinkRate, Ground)> {
        let topology = self.topology;
        if topology.is_management_link(near) {
            return None;
        }
        let (ends, rate) = ([near, topology.port(near).peer?], topology.link_rate(near)?);
        let [a, b] = ends.map(|end| topology.port(end));
        let is_faster = |other: &LinkRate| other.gbps() > rate.gbps();
        let census = self.census.get(&models(topology, ends))?;
        let (best, is_split) = self.ability(ends, rate);
        let able =
            best.filter(|best| is_faster(best) && !self.is_of_half_rate_class(ends, rate, *best));
        let former = a.former_rate.or(b.former_rate).filter(is_faster);
        if let Some(found) =
            able.map(|best| (best, Ground::Ability)).or(former.map(|rate| (rate, Ground::Past)))
        {
            return Some(found);
        }
        if is_split {
            return None;
        }
        if census.iter().any(|(other, _)| is_faster(other)) {
            let by_parallel = self.parallel(ends).filter(|(other, _)| is_faster(other));
            if let Some(found) = by_parallel.or_else(|| self.siblings(ends, rate, census)) {
                return Some(found);
            }
        }
        // Ports that say what they have enabled were judged by that.
        (best.is_none() && has_one_lane_of_four(rate))
            .then_some((LinkRate { width: 4, ..rate }, Ground::OneLane))
    }

    /// The rate of the link at `near` and the one that its ends have enabled, if it is one of a
    /// whole class that runs at half of that.
    pub(crate) fn half_rate(&self, near: PortId) -> Option<(LinkRate, LinkRate)> {
        let (ends, rate) = ([near, self.topology.port(near).peer?], self.topology.link_rate(near)?);
        let best = self.ability(ends, rate).0.filter(|best| best.gbps() > rate.gbps())?;
        self.is_of_half_rate_class(ends, rate, best).then_some((rate, best))
    }

    /// The best that both ends have enabled, and whether the link is half of a split port.
    fn ability(&self, ends: [PortId; 2], rate: LinkRate) -> (Option<LinkRate>, bool) {
        let [a, b] = ends.map(|end| self.topology.port(end));
        let best = a.enabled.best_with(b.enabled);
        let is_split = rate.width == 2
            && can_split(rate.speed)
            && (best.is_some_and(|best| best.width == 2)
                || ends
                    .iter()
                    .any(|end| self.topology.node_of(*end).port_count > MOST_UNSPLIT_PORTS));
        (best.map(|best| if is_split { LinkRate { width: 2, ..best } } else { best }), is_split)
    }

    /// Half-rate adapters, such as HDR100, have the full width and the full speed enabled.
    fn is_of_half_rate_class(&self, ends: [PortId; 2], rate: LinkRate, best: LinkRate) -> bool {
        let census = self.census.get(&models(self.topology, ends)).into_iter().flatten();
        let usual = census.max_by_key(|(_, count)| *count);
        usual.is_some_and(|(usual, agreeing)| *usual == rate && *agreeing > 2)
            && can_split(best.speed)
            && 2.0 * rate.gbps() >= best.gbps()
    }

    /// The usual rate of the links between the same two models, if `rate` stands out below it.
    fn siblings(
        &self,
        ends: [PortId; 2],
        rate: LinkRate,
        census: &[(LinkRate, usize)],
    ) -> Option<(LinkRate, Ground)> {
        let ceiling = ends.into_iter().filter_map(|end| self.speed_ceiling(end)).min();
        let within_reach =
            || census.iter().filter(|(other, _)| ceiling.is_none_or(|speed| other.speed <= speed));
        let others = within_reach().map(|(_, count)| count).sum::<usize>().checked_sub(1)?;
        let (usual, agreeing) = *within_reach().max_by_key(|(_, count)| *count)?;
        let is_outlier =
            agreeing >= MIN_SIBLINGS && agreeing as f64 >= SIBLINGS_AGREEING * others as f64;
        let are_models_known = ends.iter().all(|end| self.topology.node_of(*end).device_id != 0);
        let is_ability_unknown = self.ability(ends, rate).0.is_none();
        let is_far_below = is_ability_unknown
            && agreeing >= FEW_SIBLINGS
            && (has_one_lane_of_four(rate)
                || (are_models_known && rate.gbps() <= FAR_BELOW * usual.gbps()));
        (usual.gbps() > rate.gbps() && (is_outlier || is_far_below))
            .then_some((usual, Ground::Siblings(agreeing)))
    }

    /// A switch of unknown model may be older than the rest. If it has several links, the fastest
    /// of them shows what it can do.
    fn speed_ceiling(&self, port: PortId) -> Option<Speed> {
        let node = self.topology.node_of(port);
        if !node.is_switch() || node.device_id != 0 {
            return None;
        }
        let rates = node.external_ports().filter_map(|port| self.topology.link_rate(port));
        let speeds: Vec<Speed> = rates.map(|rate| rate.speed).collect();
        if speeds.len() > 1 { speeds.into_iter().max() } else { None }
    }

    /// The rate of the other links between the same two switches, if there are several and they agree.
    fn parallel(&self, [near, far]: [PortId; 2]) -> Option<(LinkRate, Ground)> {
        let topology = self.topology;
        let (here, there) = (topology.port(near).node, topology.port(far).node);
        let is_parallel = |port: &PortId| {
            *port != near
                && topology.port(*port).peer.is_some_and(|peer| topology.port(peer).node == there)
        };
        let others = topology.node(here).external_ports().filter(is_parallel);
        let rates: Vec<LinkRate> = others.filter_map(|port| topology.link_rate(port)).collect();
        (here != there && rates.len() > 1 && rates.iter().all(|rate| *rate == rates[0]))
            .then(|| (rates[0], Ground::Parallel(rates.len())))
    }
}

/// An InfiniBand cable has two lanes or more, but each plane of an XDR port is a link of one.
fn has_one_lane_of_four(rate: LinkRate) -> bool {
    rate.width == 1 && rate.speed < Speed::Xdr
}

/// Gives the ends of each link that is narrow or far too slow the rate that is expected of them,
/// where a file does not say what they have enabled. Its twin then has a degraded link, and not
/// one that is slow by design.
pub fn enable_expected_rates(topology: &mut Topology) {
    let expectations = Expectations::new(topology);
    let mut expected = Vec::new();
    for (id, port) in topology.ports() {
        if port.enabled == Ability::default()
            && let Some((best, _)) = expectations.shortfall(id)
            && let Some(rate) = topology.link_rate(id)
            && (rate.width < best.width || rate.gbps() <= FAR_BELOW * best.gbps())
        {
            expected.push((id, Ability::new([rate.width, best.width], [rate.speed, best.speed])));
        }
    }
    for (id, ability) in expected {
        topology.port_mut(id).enabled = ability;
    }
}

fn can_split(speed: Speed) -> bool {
    speed >= Speed::Hdr && speed.technology() == Technology::InfiniBand
}

fn models(topology: &Topology, ends: [PortId; 2]) -> Models {
    let [a, b] =
        ends.map(|end| (topology.node_of(end).is_switch(), topology.node_of(end).device_id));
    [a.min(b), a.max(b)]
}

#[cfg(test)]
mod tests {
    use fabwatch_model::{Guid, NodeKind};

    use super::*;

    /// The shortfall of a switch's first host, beside `others` that run at `usual`.
    fn judged(
        switch_ports: u8,
        rate: &str,
        enabled: Option<&str>,
        (others, usual): (u8, &str),
    ) -> Option<(String, &'static str)> {
        let mut topology = Topology::default();
        let switch = topology.add_node(Guid(1), NodeKind::Switch, switch_ports).unwrap();
        for number in 1..=1 + others {
            let host = topology.add_node(Guid(2), NodeKind::Host, 1).unwrap();
            let ends = [topology.node(switch).port(number), topology.node(host).port(1)];
            topology.connect(ends[0].unwrap(), ends[1].unwrap());
            for end in ends.into_iter().flatten() {
                let port = topology.port_mut(end);
                port.rate = if number == 1 { rate } else { usual }.parse().ok();
                if let Some(best) = enabled.map(|text| text.parse::<LinkRate>().unwrap()) {
                    port.enabled = Ability::new([1, best.width], [Speed::Sdr, best.speed]);
                }
            }
        }
        let found = Expectations::new(&topology).shortfall(PortId(1));
        found.map(|(rate, ground)| (rate.to_string(), ground.name()))
    }

    #[test]
    fn a_link_is_judged_by_its_ends_and_else_by_its_like() {
        let expect = |rate: &str, ground| Some((rate.to_owned(), ground));
        assert_eq!(judged(41, "2xHDR", Some("4xHDR"), (9, "4xHDR")), expect("4xHDR", "ability"));
        assert_eq!(judged(36, "2xEDR", Some("4xEDR"), (9, "2xEDR")), expect("4xEDR", "ability"));
        assert_eq!(judged(36, "4xQDR", None, (9, "4xEDR")), expect("4xEDR", "siblings"));
        assert_eq!(judged(36, "4xQDR", Some("4xQDR"), (9, "4xEDR")), expect("4xEDR", "siblings"));
        assert_eq!(judged(36, "4xQDR", None, (3, "4xEDR")), None);
        assert_eq!(
            judged(81, "2xEDR", Some("4xHDR"), (0, "")).map(|found| found.1),
            Some("ability")
        );
    }

    #[test]
    fn one_lane_is_too_few_even_without_siblings_unless_it_is_a_plane() {
        assert_eq!(judged(40, "1xSDR", None, (3, "4xHDR")), Some(("4xHDR".to_owned(), "siblings")));
        assert_eq!(judged(40, "1xEDR", None, (0, "")), Some(("4xEDR".to_owned(), "one_lane")));
        assert_eq!(judged(149, "1xXDR", None, (3, "1xXDR")), None);
    }

    #[test]
    fn split_ports_and_half_rate_adapters_are_left_alone() {
        assert_eq!(judged(81, "2xHDR", Some("4xHDR"), (20, "4xHDR")), None);
        assert_eq!(judged(81, "2xHDR", None, (20, "4xHDR")), None);
        assert_eq!(judged(65, "2xNDR", Some("2xNDR"), (20, "4xNDR")), None);
        assert_eq!(judged(41, "4xEDR", Some("4xHDR"), (20, "4xEDR")), None);
    }
}
