//! Discovery by directed route, and keeping its result true.
//!
//! The explorer works off small tasks (read this port, look through that one), each of which
//! corrects the topology and may queue more. A first discovery is the same work on an empty one.

mod backlog;
mod infiniband;
mod links;
mod omni_path;
mod ports;
mod postponed;
mod routes;
mod run;
mod task;
mod tours;
mod upkeep;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{
    Guid, Lid, LinkState, NodeId, PortId, PortKey, PortSettings, Technology, Topology,
};
use fabwatch_wire::ib::DirectedPath;

use rustc_hash::{FxHashMap, FxHashSet};

use self::backlog::Backlog;
use self::postponed::Postponed;
use self::run::{Round, Turn};
use self::task::{Kind, Task};
pub use self::upkeep::{Allowance, EMPTY_PORT_PERIOD, Suspicions};
use crate::backoff::Backoff;
use crate::ib::decode::SpeedFields;
use crate::{Driver, SweepError, TOPOLOGY_CHECKS};

pub(crate) const PHASE: &str = "discovery";
/// A fabric that changes during every discovery is taken as it was last seen.
const MAX_DISCOVERIES: u8 = 2;

/// How much is learnt about a link between two switches. Who is at each end is always asked of both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PortDetail {
    /// Enough for its width and speed. On Omni-Path that takes both ends.
    OneEnd,
    /// Each end's state and what it has enabled, which judging the link needs.
    BothEnds,
}

#[derive(Debug)]
pub struct Explorer {
    /// It may be half explored while a run is paused.
    topology: Arc<Topology>,
    /// The topology at the end of the last run, which is the one that others see.
    settled: Arc<Topology>,
    origin: PortId,
    detail: PortDetail,
    names: FxHashMap<Guid, String>,
    by_guid: FxHashMap<Guid, Vec<NodeId>>,
    nodes: Vec<NodeMemo>,
    ports: Vec<PortMemo>,
    /// The nodes that have tasks.
    busy_nodes: VecDeque<NodeId>,
    /// Tasks that wait for a route to their node.
    stranded: FxHashSet<(Kind, PortId)>,
    tours: Vec<Vec<PortId>>,
    round: Round,
    postponed: Postponed,
    backlog: Backlog,
    /// The routine checks that fell due up to this time have been added to the backlog.
    scheduled_until: Duration,
    /// When each silent node, and each link that may lead to one, is tried again.
    backoffs: FxHashMap<PortId, Backoff>,
    /// The ports whose links have just dropped, and when.
    outages: Vec<(PortId, Duration)>,
    /// How many discoveries have begun since the topology last settled.
    discoveries: u8,
    /// How many looks through a port have been answered. It tells which came first.
    looks: u64,
    has_duplicate_switches: bool,
    routes_are_stale: bool,
    has_lost_links: bool,
    /// As when a cable to a switch leads somewhere new, and answers may have come from the wrong nodes.
    needs_rediscovery: bool,
    /// Those of the ports that have been read since they were last taken.
    settings: Vec<(PortId, PortSettings)>,
}

#[derive(Debug, Default)]
struct NodeMemo {
    tasks: VecDeque<Task>,
    /// For a switch, the last exit port on the way to it.
    via: Option<PortId>,
    speed_fields: SpeedFields,
    has_port_tasks: bool,
    /// It does not answer for its counters, so routes pass through it only if they must.
    is_avoided: bool,
    /// It refused InfiniBand's flag for extended speeds, or Omni-Path's request for several ports.
    refuses_shortcuts: bool,
    refuses_fdr10: bool,
    /// The last round in which a request to it timed out, and in which one was answered.
    failed_in: u32,
    answered_in: u32,
}

#[derive(Debug, Clone, Copy, Default)]
struct PortMemo {
    /// The node and port that answered when we looked out through this port.
    seen: Option<PortKey>,
    /// The count of looks at that time, and when the dispute began.
    seen_at: u64,
    disputed_at: u64,
    /// A request that left by this port was lost, so routes use it only if they must.
    is_distrusted: bool,
    /// How often what we saw here has contradicted the topology.
    disputes: u8,
    /// In a dispute, the LID of the node behind this port.
    far_lid: Option<Lid>,
}

impl Explorer {
    /// Finds everything that directed routes reach. `names` is the node name map.
    pub fn discover(
        driver: &Driver,
        detail: PortDetail,
        names: FxHashMap<Guid, String>,
    ) -> Result<Self, SweepError> {
        Self::start(driver, detail, names, false)
    }

    /// Finds only what a sweep needs: the nodes, their LIDs, and one end of each link.
    /// [`Self::fill_in`] must follow.
    pub fn outline(driver: &Driver, names: FxHashMap<Guid, String>) -> Result<Self, SweepError> {
        Self::start(driver, PortDetail::BothEnds, names, true)
    }

    /// Asks what an outline has left out.
    pub fn fill_in(&mut self, driver: &Driver) -> Result<(), SweepError> {
        self.end_outline();
        self.discoveries = 1;
        self.settle(driver, Turn::UNLIMITED)?;
        self.scheduled_until = driver.elapsed();
        Ok(())
    }

    fn start(
        driver: &Driver,
        detail: PortDetail,
        names: FxHashMap<Guid, String>,
        is_outline: bool,
    ) -> Result<Self, SweepError> {
        let mut explorer = Self {
            topology: Arc::default(),
            settled: Arc::default(),
            origin: PortId(0),
            detail,
            names,
            by_guid: FxHashMap::default(),
            nodes: Vec::new(),
            ports: Vec::new(),
            busy_nodes: VecDeque::new(),
            stranded: FxHashSet::default(),
            tours: Vec::new(),
            round: Round::default(),
            postponed: Postponed::default(),
            backlog: Backlog::default(),
            scheduled_until: Duration::ZERO,
            backoffs: FxHashMap::default(),
            outages: Vec::new(),
            discoveries: 0,
            looks: 0,
            has_duplicate_switches: false,
            routes_are_stale: false,
            has_lost_links: false,
            needs_rediscovery: false,
            settings: Vec::new(),
        };
        explorer.begin_discovery(driver)?;
        // An Omni-Path port names its neighbour, and one SMP reads several.
        if !explorer.is_omni_path() {
            explorer.postponed = Postponed::new(is_outline);
        }
        explorer.settle(driver, Turn::UNLIMITED)?;
        explorer.scheduled_until = driver.elapsed();
        Ok(explorer)
    }

    /// The same `Arc` for as long as nothing changes. Ids stay valid in all later ones.
    #[allow(clippy::misnamed_getters)] // The field of that name may be half explored.
    pub fn topology(&self) -> &Arc<Topology> {
        &self.settled
    }

    /// Labels the ports that have been found.
    pub fn set_panel_labels(&mut self, labels: &[(fabwatch_model::PortKey, String)]) {
        let index = fabwatch_model::PortIndex::new(&self.topology);
        let found = labels.iter().filter_map(|(key, label)| Some((index.find(*key)?, label)));
        for (port, label) in Vec::from_iter(found) {
            self.edit().set_panel_label(port, label);
        }
    }

    pub fn take_settings(&mut self) -> Vec<(PortId, PortSettings)> {
        std::mem::take(&mut self.settings)
    }

    /// The directed route to the agent of `port`.
    pub fn path_to(&self, port: PortId) -> Option<DirectedPath> {
        self.path(port, &[])
    }

    /// Adds what is known of the fabric's past. `change` may be called twice, and may add nodes only
    /// right after the discovery.
    pub fn amend(&mut self, mut change: impl FnMut(&mut Topology)) {
        let (was_settled, known) = (Arc::ptr_eq(&self.settled, &self.topology), self.nodes.len());
        change(self.edit());
        if was_settled {
            self.settled = Arc::clone(&self.topology);
        } else {
            change(Arc::make_mut(&mut self.settled));
        }
        for id in self.topology.all_node_ids().skip(known) {
            self.by_guid.entry(self.topology.node(id).guid).or_default().push(id);
            self.nodes.push(NodeMemo::default());
        }
        self.ports.resize(self.topology.port_slots(), PortMemo::default());
    }

    /// Works off the tasks, discovers anew if they call for that, and shows the result to others.
    /// Returns false if some of the work is left for the next call.
    fn settle(&mut self, driver: &Driver, mut turn: Turn) -> Result<bool, SweepError> {
        loop {
            let phase = if self.discoveries > 0 { PHASE } else { TOPOLOGY_CHECKS };
            if !self.run(driver, phase, turn)? {
                return Ok(false);
            }
            if self.look_back() {
                continue;
            }
            // When a manager arrives, every LID and link state is new.
            self.needs_rediscovery |=
                self.discoveries == 0 && !is_managed(&self.settled) && is_managed(&self.topology);
            if !self.needs_rediscovery || self.discoveries == MAX_DISCOVERIES {
                self.needs_rediscovery = false;
                break;
            }
            match self.begin_discovery(driver) {
                // The old topology is untouched, and serves until the next try.
                Err(SweepError::LocalPortSilent(_)) => break,
                result => result?,
            }
            turn = Turn { deadline: turn.deadline, ..Turn::UNLIMITED };
        }
        self.discoveries = 0;
        self.settled = Arc::clone(&self.topology);
        Ok(!self.needs_rediscovery)
    }

    /// Starts again from the local port. Nodes that are found again keep their ids.
    fn begin_discovery(&mut self, driver: &Driver) -> Result<(), SweepError> {
        let info = driver.local_identity()?;
        let kind = info.kind.ok_or(SweepError::LocalPortInvalid)?;
        self.edit().technology = driver.technology()?;
        if self.is_omni_path() {
            self.detail = PortDetail::BothEnds;
        }
        self.postponed = Postponed::default();
        for node in Vec::from_iter(self.topology.nodes().map(|(id, _)| id)) {
            self.remove_node(node);
        }
        self.origin = self.admit_node(&info, kind)?;
        // A switch manages from its port 0, whatever port it names.
        self.origin = self.topology.agent_of(self.origin);
        Arc::make_mut(&mut self.topology).origin = Some(self.origin);
        self.explore_node(self.origin);
        self.backlog = Backlog::default();
        self.needs_rediscovery = false;
        self.discoveries += 1;
        Ok(())
    }

    fn is_omni_path(&self) -> bool {
        self.topology.technology == Technology::OmniPath
    }

    fn edit(&mut self) -> &mut Topology {
        Arc::make_mut(&mut self.topology)
    }

    fn memo_of(&mut self, port: PortId) -> &mut NodeMemo {
        &mut self.nodes[self.topology.port(port).node.index()]
    }
}

fn is_managed(topology: &Topology) -> bool {
    let is_active = |origin| topology.port(origin).state == Some(LinkState::Active);
    topology.manager_lid.is_some() && topology.origin.is_some_and(is_active)
}
