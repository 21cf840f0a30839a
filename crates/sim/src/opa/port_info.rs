//! PortInfo and PortStateInfo: what a manager has set, under what the hardware says.

use fabwatch_model::{Lid, LinkState, PortId, Speed};
use fabwatch_wire::opa::MAX_UNICAST_LID;
use fabwatch_wire::opa::smp::PortInfo;
use fabwatch_wire::{Layout, Status};

use super::{get, put};
use crate::counters::Time;
use crate::fabric::Fabric;
use crate::local::DEFAULT_PREFIX;

pub(super) type Setting = [u8; PortInfo::LEN];

/// The first bit of a field, and its width.
type Bits = (usize, usize);

const OPERATIONAL_VLS: Bits = (203, 5);
const CLIENT_REREGISTER: Bits = (376, 1);
const SPEED_ENABLED: Bits = (400, 16);
const WIDTH_ENABLED: Bits = (448, 16);
const DOWNGRADE_ENABLED: Bits = (496, 16);
const LINK_MODE_ENABLED: Bits = (550, 5);
const CRC_MODE_ENABLED: Bits = (568, 4);
const ACTIVE_OPTIMIZE: Bits = (585, 1);
const PACKET_FORMATS_ENABLED: Bits = (608, 16);
const FLIT_DISTANCE_ENABLED: Bits = (628, 2);

/// In a Set, 0 leaves these alone. Beside each, what it is until then, unless the link decides.
const KEPT_IF_ZERO: [(Bits, u32); 8] = [
    (OPERATIONAL_VLS, 0),
    (SPEED_ENABLED, 0),
    (WIDTH_ENABLED, 0),
    (DOWNGRADE_ENABLED, 0xF),
    (LINK_MODE_ENABLED, 4),
    (CRC_MODE_ENABLED, 3),
    (PACKET_FORMATS_ENABLED, 2),
    (FLIT_DISTANCE_ENABLED, 1),
];

/// What the hardware can do. Only a manager reads these.
const FIXED: [(Bits, u32); 16] = [
    ((112, 8), 16),      // Entries in the table of high-priority arbitration,
    ((120, 8), 16),      // and of low.
    ((545, 5), 4),       // Link modes supported: Omni-Path's,
    ((555, 5), 4),       // and active.
    ((564, 4), 3),       // CRC modes supported: 14 and 16 bits,
    ((572, 4), 1),       // and active.
    ((592, 16), 0xA),    // Packet formats supported: 9B and 16B.
    ((626, 2), 1),       // Flit distances supported.
    ((809, 12), 0x110),  // VL15's first credits.
    ((829, 3), 3),       // The size of a credit.
    ((1785, 1), 1),      // SC-to-VL tables may change on an Active link.
    ((1788, 1), 1),      // VLs can share buffer space.
    ((1824, 16), 0x880), // All of the buffer space.
    ((1872, 8), 0x80),   // The depth of the replay buffer,
    ((1880, 8), 0x0D),   // and of the wire.
    (CLIENT_REREGISTER, 0),
];

const MTU_2048: u8 = 4;
const MTU_10240: u8 = 7;
const PHYSICAL_POLLING: u8 = 2;
const PHYSICAL_LINK_UP: u8 = 5;
const PHYSICAL_OFFLINE: u8 = 9;
const OFFLINE_NO_MODULE: u8 = 2;
const TYPE_FIXED: u8 = 2;

fn view(setting: &mut Setting) -> &mut PortInfo {
    PortInfo::parse_mut(setting).expect("a setting is a whole PortInfo")
}

fn width_bit(lanes: u8) -> u16 {
    1 << (lanes - 1)
}

fn speed_bit(speed: Speed) -> u16 {
    Speed::OMNI_PATH.iter().position(|known| *known == speed).map_or(0, |bit| 1 << bit)
}

/// What no port differs in, worked out once: a discovery asks for every port's.
static TEMPLATE: std::sync::LazyLock<Setting> = std::sync::LazyLock::new(|| {
    let mut setting = [0; _];
    for (bits, value) in KEPT_IF_ZERO.into_iter().chain(FIXED) {
        put(&mut setting, bits, value);
    }
    view(&mut setting).set_subnet_prefix(DEFAULT_PREFIX);
    setting
});

impl Fabric {
    /// The port as the simulated manager would leave it, or as it is before any has run.
    fn default_setting(&self, id: PortId) -> Setting {
        let (mut setting, port) = (*TEMPLATE, self.topology.port(id));
        let info = view(&mut setting);
        info.set_speed_enabled(port.enabled.speeds().map(speed_bit).sum())
            .set_width_enabled(port.enabled.widths().map(width_bit).sum())
            .set_neighbor_mtu(15, MTU_2048);
        if self.is_configured {
            let lid = |port: Option<PortId>| self.topology.lid_of(port?).map(|lid| lid.0);
            for vl in (0..8).filter(|vl| port.vls >> vl & 1 != 0) {
                info.set_neighbor_mtu(vl, MTU_10240).set_operational_vls(vl + 1);
            }
            info.set_lid(lid(port.peer.filter(|_| port.rate.is_some())).unwrap_or(0))
                .set_master_sm_lid(lid(Some(self.manager())).unwrap_or(0))
                .set_sm_configuration_started(1)
                .set_m_key(self.m_key);
        }
        setting
    }

    fn setting(&self, id: PortId) -> Setting {
        self.opa.settings.ports.get(&id).map_or_else(|| self.default_setting(id), |set| **set)
    }

    /// The manager's LID and the subnet's prefix, as `port` has been told them.
    pub(crate) fn subnet_of(&self, port: PortId) -> (Lid, u64) {
        let mut setting = self.setting(port);
        (Lid(view(&mut setting).master_sm_lid()), view(&mut setting).subnet_prefix())
    }

    pub(super) fn follows_into_active(&self, port: PortId) -> bool {
        self.state_of(port) == LinkState::Armed && get(&self.setting(port), ACTIVE_OPTIMIZE) != 0
    }

    pub(super) fn port_info(&self, entry: PortId, id: PortId) -> Setting {
        let (topology, mut setting) = (&self.topology, self.setting(id));
        let (info, port) = (view(&mut setting), topology.port(id));
        if topology.agent_of(id) == id {
            let runs_manager = port.runs_manager || (id == self.origin && self.has_outside_manager);
            info.set_lid(port.lid.map_or(0, |lid| lid.0))
                .set_lmc(port.lmc)
                .set_is_sm(runs_manager.into());
        }
        let (state, has_cable) = (self.state_of(id), port.peer.is_some());
        let (physical_state, offline_reason) = match state {
            LinkState::Down if has_cable => (PHYSICAL_POLLING, 0),
            LinkState::Down => (PHYSICAL_OFFLINE, OFFLINE_NO_MODULE),
            _ => (PHYSICAL_LINK_UP, 0),
        };
        info.set_state(state as u8 + 1)
            .set_physical_state(physical_state)
            .set_offline_reason(offline_reason)
            .set_neighbor_normal(self.has_normal_neighbour(id).into())
            .set_link_init_reason((state == LinkState::Initialize).into())
            .set_link_down_reason(port.down_reason.map_or(0, |reason| reason.0))
            .set_neighbor_link_down_reason(port.peer_down_reason.map_or(0, |reason| reason.0))
            .set_port_type(if port.number == 0 { TYPE_FIXED } else { PortInfo::TYPE_QSFP })
            .set_local_port(topology.port(entry).number)
            .set_management_allowed(self.may_manage(id).into())
            .set_vl_cap(8)
            .set_mtu_cap(MTU_10240)
            .set_response_time(18);

        let far = if port.rate.is_some() { port.peer } else { None };
        let far_node = far.map(|far| topology.node_of(far));
        info.set_neighbor_guid(far_node.map_or(0, |node| node.guid.0))
            .set_neighbor_port(far.map_or(0, |far| topology.port(far).number))
            .set_neighbor_type(far_node.is_some_and(|node| node.is_switch()).into());

        if let Some(planted) = self.configuration.ports.get(&id) {
            let manager_lid = planted.manager_lid.map_or(info.master_sm_lid(), u32::from);
            info.set_neighbor_mtu(0, planted.mtu.unwrap_or(info.neighbor_mtu(0)))
                .set_master_sm_lid(manager_lid);
        }

        // Port 0 has no cable, and claims the best that it has enabled.
        let rate = port.rate.or(port.enabled.best_with(port.enabled).filter(|_| port.number == 0));
        let width = rate.map_or(0, |rate| width_bit(rate.width));
        info.set_speed_supported(port.enabled.speeds().map(speed_bit).sum())
            .set_speed_active(rate.map_or(0, |rate| speed_bit(rate.speed)))
            .set_width_supported(port.enabled.widths().map(width_bit).sum())
            .set_width_active(width)
            .set_downgrade_supported(0xF)
            .set_downgrade_tx_active(port.lanes.map_or(width, |lanes| width_bit(lanes.xmit)))
            .set_downgrade_rx_active(port.lanes.map_or(width, |lanes| width_bit(lanes.rcv)));
        setting
    }

    /// It is a part of PortInfo.
    pub(super) fn port_state_info(&self, id: PortId) -> [u8; 8] {
        let info = self.port_info(id, id);
        std::array::from_fn(|index| info[if index < 4 { 16 + index } else { 60 + index }])
    }

    /// The manager says that it has begun with this port, which even a Get can do.
    pub(super) fn begin_configuration(&mut self, id: PortId) {
        let mut setting = self.setting(id);
        view(&mut setting).set_sm_configuration_started(1);
        self.opa.settings.ports.insert(id, Box::new(setting));
    }

    pub(super) fn set_port_info(
        &mut self,
        now: Time,
        id: PortId,
        mut new: Setting,
    ) -> Result<(), Status> {
        let mut old = self.setting(id);
        for (bits, _) in KEPT_IF_ZERO {
            if get(&new, bits) == 0 {
                put(&mut new, bits, get(&old, bits));
            }
        }
        for (bits, value) in FIXED {
            put(&mut new, bits, value);
        }
        let info = view(&mut new);
        info.set_sm_configuration_started(view(&mut old).sm_configuration_started());
        // On a switch's other ports it is the LID that the neighbour may send from, or all ones for any.
        let is_lid_free = self.topology.agent_of(id) != id && info.lid() == u32::MAX;
        if (info.lid() > MAX_UNICAST_LID && !is_lid_free) || info.operational_vls() > 8 {
            return Err(Status::BAD_VALUE);
        }
        if self.topology.agent_of(id) == id {
            self.order_lid(id, Some(Lid(info.lid())).filter(|lid| lid.0 != 0));
            self.topology.port_mut(id).lmc = info.lmc();
        }
        let in_use = (0..info.operational_vls()).filter(|vl| info.neighbor_mtu(*vl) != 0);
        self.topology.port_mut(id).vls = in_use.fold(0x8000, |mask, vl| mask | 1 << vl);
        let state = info.state();
        self.opa.settings.ports.insert(id, Box::new(new));
        self.order_state(now, id, state)
    }
}
