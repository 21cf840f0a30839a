//! What a PortInfo says of the subnet manager's settings.

use fabwatch_model::{PortId, PortSettings, Topology};
use fabwatch_wire::{ib, opa};

pub(crate) fn of_infiniband(
    topology: &Topology,
    port: PortId,
    info: &ib::smp::PortInfo,
) -> PortSettings {
    let link = PortSettings {
        mtu: PortSettings::mtu_of_code(info.neighbor_mtu()),
        mtu_cap: PortSettings::mtu_of_code(info.mtu_cap()),
        data_lanes: PortSettings::lanes_of_code(info.operational_vls()),
        head_of_queue_life: info.head_of_queue_life(),
        enforces_partitions: info.enforces_inbound() != 0 || info.enforces_outbound() != 0,
        ..PortSettings::default()
    };
    // A switch's other ports repeat or leave out what is its port 0's.
    if topology.agent_of(port) != port {
        return link;
    }
    let violations = [info.m_key_violations(), info.p_key_violations(), info.q_key_violations()];
    PortSettings {
        manager_lid: info.master_sm_lid().into(),
        prefix: info.gid_prefix(),
        violations,
        ..link
    }
}

pub(crate) fn of_omni_path(
    topology: &Topology,
    port: PortId,
    info: &opa::smp::PortInfo,
) -> PortSettings {
    let link = PortSettings {
        mtu: PortSettings::mtu_of_code(info.neighbor_mtu(0)),
        mtu_cap: PortSettings::mtu_of_code(info.mtu_cap()),
        data_lanes: (0..8).map(|lane| u8::from(info.neighbor_mtu(lane) != 0)).sum(),
        enforces_partitions: true,
        ..PortSettings::default()
    };
    if topology.agent_of(port) != port {
        return link;
    }
    let violations = [info.m_key_violations(), info.p_key_violations(), info.q_key_violations()];
    PortSettings {
        manager_lid: info.master_sm_lid(),
        prefix: info.subnet_prefix(),
        violations,
        ..link
    }
}
