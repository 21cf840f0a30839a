//! The ports that have series. A port keeps its row when its link goes down or the monitor restarts.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fabwatch_model::text::printable;
use fabwatch_model::{Guid, LinkRate, LinkState, NodeKind, PortId, PortKey, Topology};
use rustc_hash::{FxHashMap, FxHashSet};

/// A switch, or one port of another node, as labels show it.
#[derive(Debug)]
pub(super) struct Device {
    node: Guid,
    pub(super) kind: NodeKind,
    /// The port GUID, as `ibnetdiscover --ports` prints it.
    pub(super) guid: String,
    pub(super) name: String,
    pub(super) lid: String,
}

impl Device {
    fn new(topology: &Topology, agent: PortId) -> Self {
        let (node, port) = (topology.node_of(agent), topology.port(agent));
        Self {
            node: node.guid,
            kind: node.kind,
            guid: if port.guid == Guid(0) { node.guid } else { port.guid }.to_string(),
            name: printable(node.name().unwrap_or_default().trim()).into_owned(),
            lid: port.lid.map(|lid| lid.0.to_string()).unwrap_or_default(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    Up(PortId, LinkState),
    Down,
    /// Both of its ends are beyond a break.
    OutOfSight,
}

#[derive(Debug, Clone)]
pub(super) struct Row {
    pub(super) device: Arc<Device>,
    pub(super) number: u8,
    pub(super) link: Link,
    /// This and the rate are the last known.
    pub(super) peer: Option<(Arc<Device>, u8)>,
    pub(super) rate: Option<LinkRate>,
    /// In the time for which the fabric has been watched.
    lost: Option<Duration>,
}

impl Row {
    pub(super) fn is_switch(&self) -> bool {
        self.device.kind == NodeKind::Switch
    }

    pub(super) fn key(&self) -> PortKey {
        PortKey { guid: self.device.node, port: self.number }
    }

    pub(super) fn labels(&self) -> [(&str, &str); 2] {
        [("guid", &self.device.guid), ("port", decimal(self.number))]
    }
}

pub(super) fn decimal(number: u8) -> &'static str {
    static ALL: LazyLock<Vec<String>> =
        LazyLock::new(|| (0..=u8::MAX).map(|number| number.to_string()).collect());
    &ALL[usize::from(number)]
}

/// Rows are only added, so arrays can be kept by row.
#[derive(Debug, Clone, Default)]
pub(super) struct Rows {
    pub(super) all: Vec<Row>,
    /// Those with series, sorted by their labels, which are unique even where GUIDs are not.
    pub(super) listed: Vec<usize>,
    by_key: FxHashMap<PortKey, usize>,
    /// When the longest lost of those went.
    pub(super) first_lost: Option<Duration>,
}

impl Rows {
    pub(super) fn find(&self, key: PortKey) -> Option<usize> {
        self.by_key.get(&key).copied()
    }

    pub(super) fn follow(&mut self, topology: &Topology, now: Duration) {
        let mut devices: FxHashMap<PortId, Arc<Device>> = FxHashMap::default();
        let mut end = |port: PortId| {
            let agent = topology.agent_of(port);
            let device =
                devices.entry(agent).or_insert_with(|| Device::new(topology, agent).into());
            (Arc::clone(device), topology.port(port).number)
        };
        let present: FxHashSet<Guid> = topology.nodes().map(|(_, node)| node.guid).collect();
        for row in &mut self.all {
            let mut ends = [&row.device].into_iter().chain(row.peer.iter().map(|peer| &peer.0));
            let is_seen = ends.any(|device| present.contains(&device.node));
            row.link = if is_seen { Link::Down } else { Link::OutOfSight };
            row.lost.get_or_insert(now);
        }
        for (id, port) in topology.ports().filter(|(_, port)| port.is_linked()) {
            let (device, number) = end(id);
            let ends = [Some(id), port.peer].into_iter().flatten();
            let state = ends.filter_map(|end| topology.port(end).state).min();
            let mut row = Row {
                device,
                number,
                link: Link::Up(id, state.unwrap_or(LinkState::Active)),
                peer: port.peer.map(&mut end),
                rate: topology.link_rate(id),
                lost: None,
            };
            match self.find(row.key()).map(|index| &mut self.all[index]) {
                // Of two nodes with one GUID, the first that was found has the series.
                Some(Row { link: Link::Up(..), .. }) => {}
                Some(known) => {
                    row.peer = row.peer.or(known.peer.take());
                    *known = row;
                }
                None => {
                    self.by_key.insert(row.key(), self.all.len());
                    self.all.push(row);
                }
            }
        }
    }

    /// Lists all but those that were lost at or before `forgotten`.
    pub(super) fn list(&mut self, forgotten: Option<Duration>) {
        let all = &self.all;
        self.listed = (0..all.len())
            .filter(|index| all[*index].lost.is_none() || all[*index].lost > forgotten)
            .collect();
        let labels = |index: usize| (&all[index].device.guid, all[index].number);
        self.listed.sort_by_key(|index| (labels(*index), all[*index].lost.is_some()));
        self.listed.dedup_by_key(|index| labels(*index));
        self.first_lost = self.listed.iter().filter_map(|index| all[*index].lost).min();
    }
}
