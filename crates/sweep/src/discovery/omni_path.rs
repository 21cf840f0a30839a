//! Omni-Path's SMPs. One of them reads seven ports, or the state of a whole switch, and a port
//! knows its neighbour without being looked through.

use fabwatch_model::{Guid, LinkState, PortId};
use fabwatch_wire::Class;
use fabwatch_wire::opa::smp::{
    self, NodeDescription, NodeInfo, PortInfo, PortStateInfo, SwitchInfo,
};

use super::Explorer;
use super::backlog::Priority;
use super::ports::{PortFacts, link_state};
use super::task::{Kind, Task};
use super::upkeep::SURVEY_PERIOD;
use crate::identity::{Identity, SmpGet};
use crate::opa::decode;
use crate::{Rota, Route, SweepError};

impl Explorer {
    /// Takes out the queued tasks whose ports the SMP of `task` can read too.
    pub(super) fn take_companions(&mut self, task: Task) -> Vec<Task> {
        let port = self.topology.port(task.port);
        let memo = &mut self.nodes[port.node.index()];
        let mut companions = Vec::new();
        if task.kind.reads_port()
            && task.failures == 0
            && port.number != 0
            && !memo.refuses_shortcuts
        {
            let reach = task.port.0 + 1
                ..task.port.0 + u32::from(smp::max_blocks::<PortInfo>(Class::SMP_DIRECTED));
            let is_switch = self.topology.node(port.node).is_switch();
            memo.tasks.retain(|other| {
                let joins = is_switch && other.kind.reads_port() && reach.contains(&other.port.0);
                if joins {
                    companions.push(*other);
                }
                !joins
            });
        }
        companions
    }

    pub(super) fn opa_request(&self, task: Task, companions: &[Task], route: Route) -> SmpGet {
        let first = self.topology.port(task.port).number;
        match task.kind {
            Kind::Describe => SmpGet::opa::<NodeDescription>(route, 0),
            Kind::SwitchInfo => SmpGet::opa::<SwitchInfo>(route, 0),
            Kind::Probe | Kind::Tour(_) => SmpGet::opa::<NodeInfo>(route, 0),
            Kind::FarLid => SmpGet::opa::<PortInfo>(route, smp::blocks(0, 1)),
            Kind::Survey => SmpGet::opa::<PortStateInfo>(
                route,
                smp::blocks(first.into(), self.survey_len(task.port)),
            ),
            Kind::Refresh | Kind::Explore | Kind::Recheck | Kind::Fdr10 => {
                let last =
                    companions.iter().map(|other| self.topology.port(other.port).number).max();
                SmpGet::opa::<PortInfo>(
                    route,
                    smp::blocks(first.into(), last.unwrap_or(first) - first + 1),
                )
            }
        }
    }

    /// `first` is the port that the SMP started at. The engine has checked the reply's length.
    pub(super) fn store_opa(
        &mut self,
        task: Task,
        first: PortId,
        reply: &[u8],
    ) -> Result<(), SweepError> {
        let info = smp::attribute::<PortInfo>(reply, task.port.index() - first.index());
        match (task.kind, info) {
            (Kind::Describe, _) => smp::attribute(reply, 0)
                .into_iter()
                .for_each(|text| self.store_description(task.port, text)),
            (Kind::SwitchInfo, _) => {
                let info = smp::attribute::<SwitchInfo>(reply, 0);
                self.store_enhanced_port0(
                    task.port,
                    info.is_ok_and(|info| info.enhanced_port0() != 0),
                );
            }
            (Kind::Survey, _) => self.store_survey(task.port, reply),
            (Kind::FarLid, Ok(info)) => {
                self.ports[task.port.index()].far_lid = decode::unicast(info.lid())
            }
            (_, Ok(info)) => self.store_opa_port(task, info)?,
            (_, Err(_)) => {}
        }
        Ok(())
    }

    fn store_opa_port(&mut self, task: Task, info: &PortInfo) -> Result<(), SweepError> {
        let facts = PortFacts {
            lid: decode::unicast(info.lid()),
            lmc: info.lmc(),
            runs_manager: info.is_sm() != 0,
            manager_lid: decode::unicast(info.master_sm_lid()),
            state: link_state(info.state(), info.physical_state()),
        };
        let mut port = *self.topology.port(task.port);
        port.vls = decode::vls(info);
        self.settings
            .push((task.port, crate::settings::of_omni_path(&self.topology, task.port, info)));
        if port.number != 0 {
            decode::read_link(&mut port, info, facts.state != LinkState::Down);
        }
        let Some(probe) = self.store_port_facts(task, port, facts) else { return Ok(()) };
        match self.known_neighbour(info).filter(|_| task.kind == Kind::Explore && !task.is_unlikely)
        {
            Some(neighbour) => self.store_probe(probe, &neighbour)?,
            None => self.queue_task(probe),
        }
        Ok(())
    }

    /// What a probe would find, if the port names a switch about which there is no doubt.
    fn known_neighbour(&self, info: &PortInfo) -> Option<Identity> {
        let guid = Guid(info.neighbor_guid());
        let [id] = self.by_guid.get(&guid)?[..] else { return None };
        let node = self.topology.node(id);
        let is_sure = info.neighbor_type() == PortInfo::NEIGHBOR_SWITCH
            && node.present
            && self.is_answering(id)
            && (1..=node.port_count).contains(&info.neighbor_port());
        Some(Identity {
            guid,
            kind: Some(node.kind),
            port_count: node.port_count,
            local_port: info.neighbor_port(),
            port_guid: self.topology.port(node.port(0).filter(|_| is_sure)?).guid,
            system_guid: node.system_guid,
            vendor_id: node.vendor_id,
            device_id: node.device_id,
        })
    }

    /// Schedules a look at the state and the lanes of every port of the switches that are due,
    /// which without a rota are all.
    pub(super) fn schedule_surveys(&mut self, rota: Option<Rota>) {
        let step = usize::from(smp::max_blocks::<PortStateInfo>(Class::SMP_DIRECTED));
        let switches =
            self.topology.nodes().filter(|(id, node)| node.is_switch() && self.is_answering(*id));
        let firsts =
            Vec::from_iter(switches.flat_map(|(_, node)| node.external_ports().step_by(step)));
        for first in firsts
            .into_iter()
            .filter(|first| rota.is_none_or(|it| it.is_due(*first, SURVEY_PERIOD)))
        {
            self.backlog.add(Priority::Routine, Kind::Survey, first);
        }
    }

    /// For a switch that will not be surveyed.
    pub(super) fn explore_surveyed(&mut self, first: PortId) {
        for id in (first.0..).take(self.survey_len(first).into()) {
            self.queue(Kind::Explore, PortId(id));
        }
    }

    fn survey_len(&self, first: PortId) -> u8 {
        let left = self.topology.node_of(first).port_count - self.topology.port(first).number + 1;
        left.min(smp::max_blocks::<PortStateInfo>(Class::SMP_DIRECTED))
    }

    /// A port that has changed is read in full, and so is the other end of its cable.
    fn store_survey(&mut self, first: PortId, reply: &[u8]) {
        for (index, id) in (first.0..).map(PortId).take(self.survey_len(first).into()).enumerate() {
            let Ok(info) = smp::attribute::<PortStateInfo>(reply, index) else { return };
            let (port, state) =
                (*self.topology.port(id), link_state(info.state(), info.physical_state()));
            let is_up = state != LinkState::Down;
            let lanes = if is_up {
                decode::lanes(info.downgrade_tx_active(), info.downgrade_rx_active())
            } else {
                None
            };
            if (port.state, port.lanes, port.is_linked()) != (Some(state), lanes, is_up) {
                self.queue(Kind::Explore, id);
                if let Some(peer) = port
                    .peer
                    .filter(|peer| is_up && self.is_answering(self.topology.port(*peer).node))
                {
                    self.queue(Kind::Refresh, peer);
                }
            }
        }
    }
}
