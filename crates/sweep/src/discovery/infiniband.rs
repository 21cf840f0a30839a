//! InfiniBand's SMPs: one for each port, and for some a second to tell FDR10 from QDR.

use fabwatch_model::{Ability, LinkRate, LinkState, Port, PortId, Speed};
use fabwatch_wire::ib::smp::{
    MlnxExtPortInfo, NodeDescription, NodeInfo, PortInfo, Smp, SwitchInfo,
};

use super::Explorer;
use super::ports::{PortFacts, link_state};
use super::task::{Kind, Task};
use crate::Route;
use crate::ib::decode::{self, SpeedFields, unicast};
use crate::identity::SmpGet;

impl Explorer {
    pub(super) fn ib_request(&self, task: Task, route: Route) -> SmpGet {
        let number = u32::from(self.topology.port(task.port).number);
        match task.kind {
            Kind::Describe => SmpGet::ib::<NodeDescription>(route, 0),
            Kind::SwitchInfo => SmpGet::ib::<SwitchInfo>(route, 0),
            Kind::Fdr10 => SmpGet::ib::<MlnxExtPortInfo>(route, number),
            Kind::FarLid => SmpGet::ib::<PortInfo>(route, 0),
            Kind::Probe | Kind::Tour(_) => SmpGet::ib::<NodeInfo>(route, 0),
            Kind::Refresh | Kind::Explore | Kind::Recheck | Kind::Survey => {
                let flag = if self.uses_speed_flag(task.port) {
                    PortInfo::MODIFIER_EXTENDED_SPEEDS
                } else {
                    0
                };
                SmpGet::ib::<PortInfo>(route, number | flag)
            }
        }
    }

    /// A switch may withhold extended speeds from an asker that does not say it knows them.
    pub(super) fn uses_speed_flag(&self, port: PortId) -> bool {
        let memo = &self.nodes[self.topology.port(port).node.index()];
        self.topology.agent_of(port) != port
            && memo.speed_fields.extended
            && !memo.refuses_shortcuts
    }

    pub(super) fn store_ib(&mut self, task: Task, smp: &Smp) {
        match task.kind {
            Kind::Describe => self.store_description(task.port, smp.attribute()),
            Kind::SwitchInfo => self.store_enhanced_port0(
                task.port,
                smp.attribute::<SwitchInfo>().enhanced_port0() != 0,
            ),
            Kind::Fdr10 => self.store_fdr10(task.port, smp.attribute()),
            Kind::FarLid => {
                self.ports[task.port.index()].far_lid = unicast(smp.attribute::<PortInfo>().lid())
            }
            _ => self.store_ib_port(task, smp.attribute()),
        }
    }

    fn store_ib_port(&mut self, task: Task, info: &PortInfo) {
        let facts = PortFacts {
            lid: unicast(info.lid()),
            lmc: info.lmc(),
            runs_manager: info.capability_mask() & PortInfo::CAP_IS_SM != 0,
            manager_lid: unicast(info.master_sm_lid()),
            state: link_state(info.state(), info.physical_state()),
        };
        self.settings
            .push((task.port, crate::settings::of_infiniband(&self.topology, task.port, info)));
        let mut port = *self.topology.port(task.port);
        if self.topology.agent_of(task.port) == task.port {
            self.memo_of(task.port).speed_fields = SpeedFields::of(info);
        }
        if port.number != 0 {
            self.read_rate(task.port, &mut port, info, facts.state != LinkState::Down);
        }
        if let Some(probe) = self.store_port_facts(task, port, facts) {
            self.queue_task(probe);
        }
    }

    fn read_rate(&mut self, id: PortId, port: &mut Port, info: &PortInfo, is_up: bool) {
        let (fields, old) = (self.memo_of(id).speed_fields, *port);
        // A port without a link claims a rate that means nothing.
        port.rate = if is_up { fields.rate(info) } else { None };
        port.enabled = fields.enabled(info);
        let node = self.topology.node_of(id);
        if let Some(rate) = port.rate.filter(|rate| {
            rate.speed == Speed::Qdr && decode::knows_fdr10(node.vendor_id, node.device_id)
        }) {
            // The last answer stands until the next one comes.
            let was_fdr10 = old.rate.is_some_and(|rate| rate.speed == Speed::Fdr10);
            set_fdr10(
                port,
                rate,
                was_fdr10,
                old.enabled.speeds().any(|speed| speed == Speed::Fdr10),
            );
            self.queue(Kind::Fdr10, id);
        }
    }

    fn store_fdr10(&mut self, id: PortId, info: &MlnxExtPortInfo) {
        let mut port = *self.topology.port(id);
        if let Some(rate) = port.rate.filter(|rate| matches!(rate.speed, Speed::Qdr | Speed::Fdr10))
        {
            let [is_active, is_enabled] = [info.speed_active(), info.speed_enabled()]
                .map(|speeds| speeds & MlnxExtPortInfo::FDR10 != 0);
            set_fdr10(&mut port, rate, is_active, is_enabled);
            self.store_port(id, port);
        }
    }
}

fn set_fdr10(port: &mut Port, rate: LinkRate, is_active: bool, is_enabled: bool) {
    port.rate = Some(LinkRate { speed: if is_active { Speed::Fdr10 } else { Speed::Qdr }, ..rate });
    let others = port.enabled.speeds().filter(|speed| *speed != Speed::Fdr10);
    port.enabled =
        Ability::new(port.enabled.widths(), others.chain(is_enabled.then_some(Speed::Fdr10)));
}
