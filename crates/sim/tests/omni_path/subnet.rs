use fabwatch_wire::opa::smp::{CableInfo, NodeInfo, PortStateInfo};

use super::*;

const UNCONFIGURED: &str = "kind = 'no_manager', never_configured = true";

#[test]
fn infinibands_node_info_tells_the_technology() {
    use fabwatch_wire::ib::smp::{NodeInfo, Smp};
    let reply = Fabric::new("", &[])
        .direct(Smp::get_directed::<NodeInfo>(&DirectedPath::LOCAL, 0))
        .unwrap();
    assert_eq!((reply.len(), reply[0], reply[64]), (256, 1, 0x80));
}

#[test]
fn a_switch_describes_many_ports_at_once_and_an_adapter_one() {
    let fabric = Fabric::new("", &[]);
    let reply = fabric.direct(get::<PortInfo>(&[1], smp::blocks(0, 7))).unwrap();
    let [own, .., last] = [0, 6].map(|index| smp::attribute::<PortInfo>(&reply, index).unwrap());
    assert_eq!((own.lid(), last.lid(), last.neighbor_guid()), (LEAF, 6, 0x0011_7501_0000_0060));
    assert_eq!((last.width_active(), last.speed_active(), last.state()), (8, 2, 4));
    assert_eq!(
        fabric.direct(get::<PortStateInfo>(&[1], smp::blocks(0, 49))).unwrap().len(),
        176 + 49 * 8
    );
    for (exits, first, count) in [(&[1][..], 0, 8), (&[1], 47, 3), (&[], 0, 2), (&[], 0, 0)] {
        let reply = fabric.direct(get::<PortInfo>(exits, smp::blocks(first, count))).unwrap();
        assert_eq!((status(&reply), reply.len()), (Status::BAD_VALUE, 176));
    }
}

#[test]
fn cable_memory_is_read_within_a_page() {
    let fabric = Fabric::new("", &[]);
    let read = |port, address, len| {
        fabric.direct(get::<CableInfo>(&[1], CableInfo::modifier(port, address, len))).unwrap()
    };
    assert_eq!(&read(3, 148, 16)[176..185], b"Simulated");
    assert_eq!(read(3, 1024, 64)[176..], [0; 64]);
    assert_eq!(
        [read(3, 100, 64), read(0, 128, 64)].map(|reply| status(&reply)),
        [Status::BAD_VALUE; 2]
    );
}

#[test]
fn lids_may_have_more_than_16_bits() {
    let fabric = Fabric::new("first_lid = 0xFFFE", &[]);
    assert_eq!(
        [fabric.port_info(&[], 1).lid(), fabric.port_info(&[1, 2], 1).lid()],
        [0xFFFE, 0x1_0000]
    );
    assert_eq!(fabric.port_status(0x1_0000, 1).port(), 1);
    assert_eq!(fabric.try_ask(2, PerfRequest::class_port_info()), None);
}

#[test]
fn a_host_that_may_not_manage_reaches_only_itself() {
    let fabric = Fabric::new("", &["kind = 'not_allowed', for = '1s'"]);
    let own = fabric.port_info(&[], 1);
    assert_eq!((own.management_allowed(), own.is_sm(), own.master_sm_lid()), (0, 0, 2));
    assert_eq!(fabric.direct(get::<NodeInfo>(&[1, 3], 0)), None);
    assert_eq!(fabric.try_ask(LEAF, PerfRequest::class_port_info()), None);
    fabric.pass(2);
    assert_eq!(fabric.port_status(3, 1).rcv_constraint_errors(), 1);
    assert_eq!(fabric.error_info(3, 1).rcv_constraint_pkey(), 0x7FFF);
}

#[test]
fn a_manager_brings_a_link_up_by_stages() {
    let fabric = Fabric::new("", &[UNCONFIGURED]);
    let set = |exits: &[u8], port, lid, state| {
        let mut request = with(get::<PortInfo>(exits, smp::blocks(port, 1)), 3, &[2]);
        smp::attribute_mut::<PortInfo>(&mut request, 0).unwrap().set_lid(lid).set_state(state);
        status(&fabric.direct(request).unwrap())
    };
    let own = fabric.port_info(&[], 1);
    assert_eq!((own.lid(), own.state(), own.master_sm_lid()), (0, 2, 0));
    assert_eq!(
        [set(&[], 1, 7, 4), set(&[], 1, 7, 3), set(&[], 1, 7, 4)],
        [Status::BAD_VALUE, Status::OK, Status::BAD_VALUE]
    );
    assert_eq!(
        (fabric.port_info(&[1], 1).neighbor_normal(), fabric.port_info(&[], 1).speed_enabled()),
        (1, 3)
    );

    set(&[1], 0, 9, 3);
    assert!(fabric.exchange(Address::smp(Lid(9)), SmpRequest::get::<NodeInfo>(0)).is_some());
    assert_eq!(fabric.try_ask(9, PerfRequest::class_port_info()), None);
    assert_eq!([set(&[1], 1, 7, 3), set(&[1], 1, 7, 4), set(&[], 1, 7, 4)], [Status::OK; 3]);
    assert_eq!(fabric.port_status(9, 1).link_downed(), 0);

    set(&[1], 1, 7, 1);
    let bounced = fabric.port_info(&[1], 1);
    assert_eq!((bounced.state(), bounced.link_down_reason()), (2, 39));
}

#[test]
fn a_fabric_gets_its_lids_back_with_its_manager() {
    let fabric = Fabric::new("", &[&format!("{UNCONFIGURED}, for = '1s'")]);
    fabric.pass(2);
    assert_eq!(fabric.port_status(LEAF, 1).link_quality(), 5);
}
