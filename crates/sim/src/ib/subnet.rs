//! The subnet management agent. It answers Gets; nothing here configures it.

use crate::counters::Time;
use fabwatch_model::{Lid, LinkRate, LinkState, NodeKind, PortId, Speed};
use fabwatch_wire::ib::smp::{
    LinearForwardingTable, MlnxAdaptiveRoutingInfo, MlnxCableInfo, MlnxExtPortInfo,
    MulticastForwardingTable, NodeDescription, NodeInfo, PKeyTable, PortInfo, SlToVlTable, SmInfo,
    Smp, SmpAttribute, SwitchInfo, VlArbitrationTable,
};
use fabwatch_wire::{Method, Status};

use crate::fabric::Fabric;
use crate::scenario::Offer;

pub(super) fn answer(
    fabric: &mut Fabric,
    now: Time,
    entry: PortId,
    smp: &mut Smp,
) -> Option<Status> {
    if fabric.m_key != 0 && smp.m_key() != fabric.key_of(entry) {
        fabric.note_wrong_key(entry);
        return None;
    }
    if smp.header().method() != Method::GET {
        return Some(Status::UNSUPPORTED);
    }
    let (id, node) = (fabric.topology.port(entry).node, fabric.topology.node_of(entry));
    let behaviour = &fabric.behaviours[id.index()];
    let modifier = smp.header().modifier();
    let port = match u8::try_from(modifier & !PortInfo::MODIFIER_EXTENDED_SPEEDS) {
        Ok(0) if !node.is_switch() => Some(entry),
        number => number.ok().and_then(|number| node.port(number)),
    };
    match (smp.header().attribute_id(), port) {
        (NodeInfo::ID, _) => node_info(fabric, entry, smp.attribute_mut()),
        (NodeDescription::ID, _) => {
            *smp.attribute_mut() =
                NodeDescription::new(node.description.as_deref().unwrap_or_default().as_bytes())
        }
        (SwitchInfo::ID, _) if node.is_switch() => {
            smp.attribute_mut::<SwitchInfo>()
                .set_linear_fdb_cap(0xC000)
                .set_enhanced_port0(node.enhanced_port0.into());
            smp.attribute_mut::<SwitchInfo>()
                .set_linear_fdb_top(fabric.top_lid().try_into().unwrap_or(0));
        }
        (LinearForwardingTable::ID, _) if node.is_switch() => {
            *smp.attribute_mut() =
                LinearForwardingTable::new(fabric.forwarding_block(id, modifier));
        }
        (MulticastForwardingTable::ID, _) if node.is_switch() => {
            let mask = if modifier & 0x1FF == 0 {
                fabric.multicast_mask(id, 16 * (modifier >> 28))
            } else {
                0
            };
            smp.data_mut()[..2].copy_from_slice(&mask.to_be_bytes()[6..]);
        }
        (SlToVlTable::ID, _) => *smp.attribute_mut() = SlToVlTable::default(),
        // Lanes 0 to 7, with equal weights.
        (VlArbitrationTable::ID, _) => {
            for (lane, pair) in (0..8).zip(smp.data_mut().chunks_exact_mut(2)) {
                pair.copy_from_slice(&[lane, 64]);
            }
        }
        (PKeyTable::ID, _) => {
            let port =
                if node.is_switch() { node.port(modifier.to_be_bytes()[1]) } else { Some(entry) };
            let Some(port) = port else { return Some(Status::BAD_VALUE) };
            let keys = fabric.configuration.keys.get(&port).map_or(&[0xFFFF][..], Vec::as_slice);
            let block = keys.chunks(32).nth((modifier & 0xFFFF) as usize);
            *smp.attribute_mut() = PKeyTable::new(block.unwrap_or_default());
        }
        (SmInfo::ID, _) if fabric.topology.port(fabric.topology.agent_of(entry)).runs_manager => {
            let (guid, priority, state) = fabric.manager_info(entry)?;
            smp.attribute_mut::<SmInfo>().set_guid(guid).set_priority(priority).set_state(state);
        }
        (MlnxAdaptiveRoutingInfo::ID, _) if node.is_switch() => {
            smp.attribute_mut::<MlnxAdaptiveRoutingInfo>()
                .set_enabled(behaviour.routes_adaptively.into());
        }
        (MlnxCableInfo::ID, Some(port)) if behaviour.offer != Offer::Narrow => {
            return Some(
                cable_info(fabric, port, smp.attribute_mut()).unwrap_or(Status::BAD_VALUE),
            );
        }
        (PortInfo::ID, Some(port)) => {
            port_info(fabric, entry, port, smp.attribute_mut());
            fabric.add_settings(now, port, smp.attribute_mut());
        }
        (MlnxExtPortInfo::ID, Some(port)) => {
            let port = fabric.topology.port(port);
            let is_enabled = port.enabled.speeds().any(|speed| speed == Speed::Fdr10);
            let is_active = port.rate.is_some_and(|rate| rate.speed == Speed::Fdr10);
            smp.attribute_mut::<MlnxExtPortInfo>()
                .set_speed_supported(1)
                .set_speed_enabled(is_enabled.into())
                .set_speed_active(is_active.into());
        }
        (PortInfo::ID | MlnxExtPortInfo::ID, None) => return Some(Status::BAD_VALUE),
        _ => return Some(Status::UNSUPPORTED),
    }
    Some(Status::OK)
}

fn cable_info(fabric: &Fabric, port: PortId, info: &mut MlnxCableInfo) -> Option<Status> {
    let is_page_0 = (info.i2c_address(), info.page()) == (MlnxCableInfo::MODULE, 0);
    if !is_page_0 {
        return None;
    }
    let memory = fabric.module_memory(port)?;
    let (address, size) = (usize::from(info.address()), usize::from(info.size()));
    info.data_mut().get_mut(..size)?.copy_from_slice(memory.get(address..address + size)?);
    Some(Status::OK)
}

pub(crate) fn node_info(fabric: &Fabric, entry: PortId, info: &mut NodeInfo) {
    let topology = &fabric.topology;
    let node = topology.node_of(entry);
    let node_type = match node.kind {
        NodeKind::Host => NodeInfo::HOST,
        NodeKind::Switch => NodeInfo::SWITCH,
        NodeKind::Router => NodeInfo::ROUTER,
    };
    info.set_base_version(1)
        .set_class_version(1)
        .set_node_type(node_type)
        .set_port_count(node.port_count);
    info.set_system_guid(node.system_guid.0)
        .set_node_guid(node.guid.0)
        .set_port_guid(topology.port(topology.agent_of(entry)).guid.0);
    info.set_partition_cap(8)
        .set_device_id(node.device_id)
        .set_vendor_id(node.vendor_id)
        .set_local_port(topology.port(entry).number);
}

fn port_info(fabric: &Fabric, entry: PortId, id: PortId, info: &mut PortInfo) {
    let topology = &fabric.topology;
    let port = topology.port(id);
    info.set_local_port(topology.port(entry).number)
        .set_link_down_default_state(2)
        .set_neighbor_mtu(5)
        .set_mtu_cap(5)
        .set_head_of_queue_life(18)
        .set_vl_cap(4)
        .set_operational_vls(4);
    if topology.agent_of(id) == id {
        let lid = |lid: Option<Lid>| {
            lid.filter(|_| fabric.is_configured).and_then(|lid| lid.0.try_into().ok()).unwrap_or(0)
        };
        let manager = if port.runs_manager { PortInfo::CAP_IS_SM } else { 0 };
        info.set_m_key(fabric.key_of(id))
            .set_gid_prefix(0xFE80 << 48)
            .set_lid(lid(port.lid))
            .set_lmc(port.lmc);
        info.set_master_sm_lid(lid(topology.port(fabric.origin).lid));
        info.set_capability_mask(PortInfo::CAP_EXTENDED_SPEEDS | PortInfo::CAP_MASK2 | manager)
            .set_capability_mask2(PortInfo::CAP2_EXTENDED_SPEEDS2);
    }
    let (state, physical_state) = match port.state {
        Some(LinkState::Active) => (PortInfo::STATE_ACTIVE, PortInfo::PHYSICAL_LINK_UP),
        Some(LinkState::Armed) => (PortInfo::STATE_ARMED, PortInfo::PHYSICAL_LINK_UP),
        Some(LinkState::Initialize) => (PortInfo::STATE_INITIALIZE, PortInfo::PHYSICAL_LINK_UP),
        Some(LinkState::Down) | None => (PortInfo::STATE_DOWN, PortInfo::PHYSICAL_POLLING),
    };
    info.set_state(state).set_physical_state(physical_state);

    let widths = port.enabled.widths().map(width_bit).sum();
    let [basic, extended, extended2] = port
        .enabled
        .speeds()
        .map(speed_bits)
        .fold([0; 3], |all, one| [0, 1, 2].map(|field| all[field] | one[field]));
    info.set_width_supported(widths)
        .set_width_enabled(widths)
        .set_speed_supported(basic)
        .set_speed_enabled(basic);
    info.set_speed_ext_supported(extended)
        .set_speed_ext_enabled(extended)
        .set_speed_ext2_supported(extended2)
        .set_speed_ext2_enabled(extended2);

    // Like real ones, a port without a link claims a rate that means nothing.
    let rate = port.rate.unwrap_or(LinkRate { width: 4, speed: Speed::Sdr });
    let [basic, extended, extended2] = speed_bits(rate.speed);
    info.set_width_active(width_bit(rate.width))
        .set_speed_active(basic)
        .set_speed_ext_active(extended)
        .set_speed_ext2_active(extended2);
}

fn width_bit(lanes: u8) -> u8 {
    match lanes {
        1 => 1,
        2 => 16,
        8 => 4,
        12 => 8,
        _ => 2,
    }
}

/// A speed in each of the three speed fields. The older fields go on showing their highest.
fn speed_bits(speed: Speed) -> [u8; 3] {
    match speed {
        Speed::Sdr => [1, 0, 0],
        Speed::Ddr => [2, 0, 0],
        Speed::Qdr | Speed::Fdr10 => [4, 0, 0],
        Speed::Fdr => [4, 1, 0],
        Speed::Edr => [4, 2, 0],
        Speed::Hdr => [4, 4, 0],
        Speed::Ndr => [4, 8, 0],
        Speed::Xdr => [4, 8, 1],
        Speed::Opa12 | Speed::Opa25 | Speed::Opa50 | Speed::Opa100 => [0; 3],
    }
}
