//! Both directions against MADs that infiniband-diags exchanged with ibsim: our requests equal
//! theirs, replies decode to what the tools printed, and those values encode to the same bytes.

use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::ib::perf::*;
use fabwatch_wire::ib::sa::{self, PathRecord, SaMad};
use fabwatch_wire::ib::smp::*;
use fabwatch_wire::ib::{DATA_OFFSET, DirectedPath};
use fabwatch_wire::{Layout, MadHeader, Method, Status};

const VECTORS: &str = include_str!("ib-vectors.txt");

struct Vector(&'static str);

fn vector(name: &str) -> Vector {
    let start = VECTORS.find(&format!("\n[{name}]\n")).expect("no such vector");
    Vector(VECTORS[start + 1..].split("\n\n").next().unwrap())
}

impl Vector {
    fn lines(&self, key: &'static str) -> impl Iterator<Item = &'static str> {
        self.0
            .lines()
            .filter_map(move |line| Some(line.strip_prefix(key)?.strip_prefix(' ')?.trim()))
    }

    fn bytes(&self, key: &'static str) -> Vec<u8> {
        let hex: String = self.lines(key).flat_map(str::split_whitespace).collect();
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let mut bytes: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect();
        bytes.resize(256, 0);
        bytes
    }

    fn reply<L: Layout>(&self) -> L {
        L::parse(&self.bytes("reply")).unwrap().clone()
    }

    fn printed(&self, label: &str) -> &'static str {
        let value =
            self.lines("printed").find_map(|line| line.strip_prefix(label)?.strip_prefix(": "));
        value.unwrap_or_else(|| panic!("{label} was not printed"))
    }

    fn number<T: TryFrom<u64>>(&self, label: &str) -> T {
        let text = self.printed(label);
        let value =
            text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16));
        T::try_from(value.unwrap()).ok().unwrap()
    }

    /// Our request equals the tool's but for the transaction id, and the reply's header follows.
    fn assert_exchange(&self, request: &impl Layout, status: Status) {
        let (theirs, mut ours) = (self.bytes("request"), request.as_bytes().to_vec());
        let id = MadHeader::parse(&theirs).unwrap().transaction_id();
        MadHeader::parse_mut(&mut ours).unwrap().set_transaction_id(id);
        assert_eq!(ours, theirs);

        let (reply, header) = (self.reply::<MadHeader>(), MadHeader::parse_mut(&mut ours).unwrap());
        assert_eq!(reply.low_transaction_id(), header.low_transaction_id());
        assert_eq!((reply.method(), reply.status()), (Method::GET_RESPONSE, status));
        assert_eq!(header.make_response(status).set_transaction_id(reply.transaction_id()), &reply);
    }

    fn assert_data<L: Layout>(&self, built: &L) {
        assert_eq!(built.as_bytes(), &self.bytes("reply")[DATA_OFFSET..][..L::LEN]);
    }
}

/// Checks each getter against the printed value, and returns what the setters make of them.
macro_rules! rebuild {
    ($vector:ident, $decoded:expr, $type:ty { $($get:ident, $set:ident = $label:literal;)* }) => {{
        let mut built = <$type>::default();
        $(
            assert_eq!(u64::from($decoded.$get()), $vector.number($label), $label);
            built.$set($vector.number($label));
        )*
        built
    }};
}

fn path(exits: &[u8]) -> DirectedPath {
    DirectedPath::new(exits).unwrap()
}

#[test]
fn every_vector_has_a_test() {
    let source = include_str!("vectors.rs");
    let names: Vec<_> =
        VECTORS.lines().filter_map(|line| line.strip_prefix('[')?.strip_suffix(']')).collect();
    assert_eq!(names.len(), 17);
    for name in names {
        assert!(source.contains(&format!("\"{name}\"")), "{name} is not tested");
    }
}

#[test]
fn node_info() {
    for (name, exits, kind) in [
        ("node-info-switch", &[1][..], NodeInfo::SWITCH),
        ("node-info-host-four-hops", &[1, 19, 10, 2], NodeInfo::HOST),
    ] {
        let v = vector(name);
        v.assert_exchange(&Smp::get_directed::<NodeInfo>(&path(exits), 0), Status::OK);
        let reply = v.reply::<Smp>();
        assert!(v.lines("command").next().unwrap().ends_with(&reply.path().unwrap().to_string()));
        let info = reply.attribute::<NodeInfo>();
        assert_eq!(info.node_type(), kind);
        let mut built = rebuild!(v, info, NodeInfo {
            base_version, set_base_version = "BaseVers";
            class_version, set_class_version = "ClassVers";
            port_count, set_port_count = "NumPorts";
            system_guid, set_system_guid = "SystemGuid";
            node_guid, set_node_guid = "Guid";
            port_guid, set_port_guid = "PortGuid";
            partition_cap, set_partition_cap = "PartCap";
            device_id, set_device_id = "DevId";
            revision, set_revision = "Revision";
            local_port, set_local_port = "LocalPort";
            vendor_id, set_vendor_id = "VendorId";
        });
        v.assert_data(built.set_node_type(kind));
    }
}

#[test]
fn node_description() {
    let v = vector("node-description");
    v.assert_exchange(&Smp::get_directed::<NodeDescription>(&path(&[1]), 0), Status::OK);
    let printed = v.printed("Node Description").as_bytes();
    assert_eq!(v.reply::<Smp>().attribute::<NodeDescription>().text(), printed);
    v.assert_data(&NodeDescription::new(printed));
    assert_eq!(v.reply::<Smp>().data(), NodeDescription::new(printed).as_bytes());
    assert_eq!(NodeDescription::new(&[b'x'; 70]).text(), [b'x'; 64]);
}

#[test]
fn switch_info() {
    let v = vector("switch-info");
    v.assert_exchange(&Smp::get_directed::<SwitchInfo>(&path(&[1]), 0), Status::OK);
    v.assert_data(&rebuild!(v, v.reply::<Smp>().attribute::<SwitchInfo>(), SwitchInfo {
        linear_fdb_cap, set_linear_fdb_cap = "LinearFdbCap";
        random_fdb_cap, set_random_fdb_cap = "RandomFdbCap";
        multicast_fdb_cap, set_multicast_fdb_cap = "McastFdbCap";
        linear_fdb_top, set_linear_fdb_top = "LinearFdbTop";
        default_port, set_default_port = "DefPort";
        default_multicast_primary_port, set_default_multicast_primary_port = "DefMcastPrimPort";
        default_multicast_other_port, set_default_multicast_other_port = "DefMcastNotPrimPort";
        life_time, set_life_time = "LifeTime";
        port_state_change, set_port_state_change = "StateChange";
        optimized_sl_to_vl, set_optimized_sl_to_vl = "OptSLtoVLMapping";
        lids_per_port, set_lids_per_port = "LidsPerPort";
        partition_enforcement_cap, set_partition_enforcement_cap = "PartEnforceCap";
        inbound_enforcement_cap, set_inbound_enforcement_cap = "InboundPartEnf";
        outbound_enforcement_cap, set_outbound_enforcement_cap = "OutboundPartEnf";
        filter_raw_inbound_cap, set_filter_raw_inbound_cap = "FilterRawInbound";
        filter_raw_outbound_cap, set_filter_raw_outbound_cap = "FilterRawOutbound";
        enhanced_port0, set_enhanced_port0 = "EnhancedPort0";
        multicast_fdb_top, set_multicast_fdb_top = "MulticastFDBTop";
    }));
}

/// The mask whose bits, lowest first, smpquery spells as `words`.
fn mask(printed: &str, words: &[&str]) -> u8 {
    let bit = |word| words.iter().position(|known| *known == word).map_or(0, |bit| 1 << bit);
    printed.split(" or ").map(bit).sum()
}

#[test]
fn port_info() {
    const WIDTHS: &[&str] = &["1X", "4X", "8X", "12X", "2X"];
    const SPEEDS: &[&str] = &["2.5 Gbps", "5.0 Gbps", "10.0 Gbps"];
    const EXTENDED: &[&str] = &["14.0625 Gbps", "25.78125 Gbps", "53.125 Gbps"];
    for (name, request) in [
        ("port-info-switch-port-0", Smp::get_directed::<PortInfo>(&path(&[1]), 0)),
        ("port-info-switch-port-edr", Smp::get_directed::<PortInfo>(&path(&[1]), 3)),
        ("port-info-host-lid-routed", Smp::get::<PortInfo>(1)),
    ] {
        let v = vector(name);
        v.assert_exchange(&request, Status::OK);
        let reply = v.reply::<Smp>();
        let info = reply.attribute::<PortInfo>();
        let mut built = rebuild!(v, info, PortInfo {
            gid_prefix, set_gid_prefix = "GidPrefix";
            lid, set_lid = "Lid";
            master_sm_lid, set_master_sm_lid = "SMLid";
            capability_mask, set_capability_mask = "CapMask";
            local_port, set_local_port = "LocalPort";
            m_key_protection, set_m_key_protection = "ProtectBits";
            lmc, set_lmc = "LMC";
            master_sm_sl, set_master_sm_sl = "SMSL";
            capability_mask2, set_capability_mask2 = "CapabilityMask2";
        });
        let code = |label, words: &[&str]| {
            u8::try_from(words.iter().position(|word| *word == v.printed(label)).unwrap() + 1)
                .unwrap()
        };
        const LANES: &[&str] = &["VL0", "VL0-1", "VL0-3", "VL0-7"];
        built
            .set_width_enabled(mask(v.printed("LinkWidthEnabled"), WIDTHS))
            .set_width_supported(mask(v.printed("LinkWidthSupported"), WIDTHS))
            .set_width_active(mask(v.printed("LinkWidthActive"), WIDTHS))
            .set_speed_supported(mask(v.printed("LinkSpeedSupported"), SPEEDS))
            .set_speed_active(mask(v.printed("LinkSpeedActive"), SPEEDS))
            .set_speed_enabled(mask(v.printed("LinkSpeedEnabled"), SPEEDS))
            .set_speed_ext_active(mask(v.printed("LinkSpeedExtActive"), EXTENDED))
            .set_speed_ext_supported(mask(v.printed("LinkSpeedExtSupported"), EXTENDED))
            .set_speed_ext_enabled(mask(v.printed("LinkSpeedExtEnabled"), EXTENDED))
            .set_state(code("LinkState", &["Down", "Initialize", "Armed", "Active"]))
            .set_physical_state(code("PhysLinkState", &["Sleep", "Polling", "", "", "LinkUp"]))
            .set_link_down_default_state(code("LinkDownDefState", &["Sleep", "Polling"]))
            .set_neighbor_mtu(code("NeighborMTU", &["256", "512", "1024", "2048"]))
            .set_mtu_cap(info.mtu_cap())
            .set_head_of_queue_life(info.head_of_queue_life())
            .set_vl_cap(code("VLCap", LANES))
            .set_operational_vls(code("OperVLs", LANES));
        assert!(built.fields().eq(info.fields()), "{built:?}\n{info:?}");
        assert_eq!(
            (info.state(), info.physical_state()),
            (PortInfo::STATE_ACTIVE, PortInfo::PHYSICAL_LINK_UP)
        );
        // The excerpt leaves out the fields between these, which we do not name.
        for range in [0..24, 28..38, 56..64] {
            assert_eq!(built.as_bytes()[range.clone()], info.as_bytes()[range]);
        }
    }
}

#[test]
fn class_port_info() {
    let v = vector("class-port-info");
    v.assert_exchange(&PerfMad::get::<ClassPortInfo>(3), Status::OK);
    let reply = v.reply::<PerfMad>();
    let info = reply.attribute::<ClassPortInfo>();
    assert_eq!((info.capability_mask(), info.capability_mask2()), (0x1300, 0));
    let mut built = ClassPortInfo::default();
    built.set_base_version(1).set_class_version(1).set_response_time(18);
    v.assert_data(built.set_capability_mask(1 << 8 | CAP_EXTENDED | CAP_XMIT_WAIT));
    assert_eq!(built.set_capability_mask2(CAP2_WIDE_ERRORS).as_bytes()[4..8], [0, 0, 0, 0x52]);
}

#[test]
fn port_counters() {
    let v = vector("port-counters");
    v.assert_exchange(&PerfMad::get::<PortCounters>(3), Status::OK);
    // QP1Dropped stays 0: this perfquery prints VL15Dropped under that name.
    v.assert_data(&rebuild!(v, v.reply::<PerfMad>().attribute::<PortCounters>(), PortCounters {
        port_select, set_port_select = "PortSelect";
        symbol_errors, set_symbol_errors = "SymbolErrorCounter";
        link_error_recoveries, set_link_error_recoveries = "LinkErrorRecoveryCounter";
        link_downed, set_link_downed = "LinkDownedCounter";
        rcv_errors, set_rcv_errors = "PortRcvErrors";
        rcv_remote_physical_errors, set_rcv_remote_physical_errors = "PortRcvRemotePhysicalErrors";
        rcv_switch_relay_errors, set_rcv_switch_relay_errors = "PortRcvSwitchRelayErrors";
        xmit_discards, set_xmit_discards = "PortXmitDiscards";
        xmit_constraint_errors, set_xmit_constraint_errors = "PortXmitConstraintErrors";
        rcv_constraint_errors, set_rcv_constraint_errors = "PortRcvConstraintErrors";
        local_link_integrity_errors, set_local_link_integrity_errors = "LocalLinkIntegrityErrors";
        excessive_buffer_overruns, set_excessive_buffer_overruns = "ExcessiveBufferOverrunErrors";
        vl15_dropped, set_vl15_dropped = "VL15Dropped";
        xmit_data, set_xmit_data = "PortXmitData";
        rcv_data, set_rcv_data = "PortRcvData";
        xmit_packets, set_xmit_packets = "PortXmitPkts";
        rcv_packets, set_rcv_packets = "PortRcvPkts";
        xmit_wait, set_xmit_wait = "PortXmitWait";
    }));
}

#[test]
fn port_counters_extended() {
    let v = vector("port-counters-extended");
    v.assert_exchange(&PerfMad::get::<PortCountersExtended>(3), Status::OK);
    let reply = v.reply::<PerfMad>();
    v.assert_data(&rebuild!(v, reply.attribute::<PortCountersExtended>(), PortCountersExtended {
        port_select, set_port_select = "PortSelect";
        xmit_data, set_xmit_data = "PortXmitData";
        rcv_data, set_rcv_data = "PortRcvData";
        xmit_packets, set_xmit_packets = "PortXmitPkts";
        rcv_packets, set_rcv_packets = "PortRcvPkts";
        unicast_xmit_packets, set_unicast_xmit_packets = "PortUnicastXmitPkts";
        unicast_rcv_packets, set_unicast_rcv_packets = "PortUnicastRcvPkts";
        multicast_xmit_packets, set_multicast_xmit_packets = "PortMulticastXmitPkts";
        multicast_rcv_packets, set_multicast_rcv_packets = "PortMulticastRcvPkts";
    }));
}

#[test]
fn rcv_error_details() {
    let v = vector("rcv-error-details");
    v.assert_exchange(&PerfMad::get::<PortRcvErrorDetails>(3), Status::OK);
    let reply = v.reply::<PerfMad>();
    v.assert_data(&rebuild!(v, reply.attribute::<PortRcvErrorDetails>(), PortRcvErrorDetails {
        port_select, set_port_select = "PortSelect";
        local_physical_errors, set_local_physical_errors = "PortLocalPhysicalErrors";
        malformed_packet_errors, set_malformed_packet_errors = "PortMalformedPktErrors";
        buffer_overrun_errors, set_buffer_overrun_errors = "PortBufferOverrunErrors";
        dlid_mapping_errors, set_dlid_mapping_errors = "PortDLIDMappingErrors";
        vl_mapping_errors, set_vl_mapping_errors = "PortVLMappingErrors";
        looping_errors, set_looping_errors = "PortLoopingErrors";
    }));
}

#[test]
fn xmit_discard_details() {
    let v = vector("xmit-discard-details");
    v.assert_exchange(&PerfMad::get::<PortXmitDiscardDetails>(3), Status::OK);
    let reply = v.reply::<PerfMad>();
    v.assert_data(&rebuild!(v, reply.attribute::<PortXmitDiscardDetails>(), PortXmitDiscardDetails {
        port_select, set_port_select = "PortSelect";
        inactive_discards, set_inactive_discards = "PortInactiveDiscards";
        neighbor_mtu_discards, set_neighbor_mtu_discards = "PortNeighborMTUDiscards";
        sw_lifetime_limit_discards, set_sw_lifetime_limit_discards = "PortSwLifetimeLimitDiscards";
        sw_hoq_lifetime_limit_discards, set_sw_hoq_lifetime_limit_discards = "PortSwHOQLifetimeLimitDiscards";
    }));
}

#[test]
fn vl_xmit_wait() {
    let v = vector("vl-xmit-wait");
    v.assert_exchange(&PerfMad::get::<PortVlXmitWait>(3), Status::OK);
    let mut built = rebuild!(v, v.reply::<PerfMad>().attribute::<PortVlXmitWait>(), PortVlXmitWait {
        vl0, set_vl0 = "PortVLXmitWait0";
        vl1, set_vl1 = "PortVLXmitWait1";
        vl15, set_vl15 = "PortVLXmitWait15";
    });
    v.assert_data(built.set_port_select(3));
}

#[test]
fn clear_error_counters() {
    let v = vector("clear-error-counters");
    let request =
        PerfMad::set(PortCounters::default().set_port_select(3).set_counter_select(0x0FFF));
    v.assert_exchange(&request, Status::OK);
    let reply = v.reply::<PerfMad>();
    let counters = reply.attribute::<PortCounters>();
    assert_eq!((counters.symbol_errors(), counters.rcv_data()), (0, 555_885_348));
}

#[test]
fn bad_port() {
    vector("bad-port").assert_exchange(&PerfMad::get::<PortCounters>(99), Status::BAD_VALUE);
}

#[test]
fn a_timeout_hands_the_request_back() {
    let mut returned = vector("timeout").reply::<PerfMad>();
    assert!(!returned.header().method().is_response());
    assert_eq!(returned.header().low_transaction_id(), 0x727a_015f);
    returned.header_mut().set_transaction_id(0);
    assert_eq!(returned, PerfMad::get::<ClassPortInfo>(1));
}

#[test]
fn sa_path_record() {
    let v = vector("sa-path-record");
    let mut pattern = PathRecord::default();
    pattern.set_destination_prefix(0xfe80 << 48).set_destination_guid(0x248a_0703_0100_0001);
    pattern.set_source_prefix(0xfe80 << 48).set_source_guid(0xb859_9f03_0000_0011);
    v.assert_exchange(&SaMad::get(&pattern, PathRecord::BY_GIDS), Status::OK);
    let reply = v.bytes("reply");
    let record = PathRecord::parse(&reply[sa::RECORD_OFFSET..120]).unwrap();
    pattern.set_destination_lid(37).set_source_lid(1).set_pkey(0xFFFF);
    assert!(record.fields().eq(pattern.fields()), "{record:?}");
}

#[test]
fn a_short_buffer_is_an_error() {
    let error = Smp::parse(&[0; 255]).unwrap_err();
    assert_eq!((error.need, error.got), (256, 255));
}

#[test]
fn keys_are_never_listed_or_printed() {
    let mut smp = Smp::get::<PortInfo>(1);
    smp.set_m_key(987_654_321).attribute_mut::<PortInfo>().set_m_key(987_654_321);
    assert_eq!(smp.attribute::<PortInfo>().m_key(), 987_654_321);
    assert!(!format!("{smp:?} {:?}", smp.attribute::<PortInfo>()).contains("987654321"));
}
