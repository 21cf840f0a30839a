use super::*;

#[test]
fn an_adapter_refuses_as_hfi1_does() {
    let fabric = Fabric::new("", &[]);
    let (info, one) = (PerfRequest::class_port_info(), ports([1]));
    let errors = |mask| PerfRequest::get::<ErrorPortCounters>(mask, 0);
    let data = |mask| with(PerfRequest::get::<DataPortCounters>(mask, 0), 20, &[1]);
    for (request, expected, len) in [
        (with(&info, 0, &[0x80]), 0, 104),
        (with(&info, 2, &[1]), 0x04, 40),
        (with(&info, 3, &[0x12]), 0x08, 24),
        (with(&info, 17, &[0x41]), 0x0C, 24),
        (with(PerfRequest::port_status(1, 0), 3, &[2]), 0x0C, 24),
        (with(&info, 23, &[1]), 0x1C, 104),
        (with(PerfRequest::port_status(9, 0x1_FFFF), 20, &[1]), 0x100, 24),
        (with(PerfRequest::port_status(0, 0x8001), 20, &[1]), 0, 464),
        (with(PerfRequest::port_status(1, 0), 20, &[2]), 0x1C, 24),
        (with(PerfRequest::port_status(2, 0), 20, &[1]), 0x1C, 24),
        (with(PerfRequest::port_status(1, 0x100), 20, &[1]), 0x1C, 24),
        (data(ports([1, 2])), 0, 200),
        (data(ports([0, 1])), 0x1C, 24),
        (with(errors(ports([1, 2])), 20, &[1]), 0x1C, 24),
        (with(errors(ports([1, 70])), 20, &[1]), 0, 160),
        (with(PerfRequest::clear_counters(one, ALL_COUNTERS), 20, &[1]), 0, 64),
        (with(PerfRequest::clear_error_info(one, 0), 20, &[1]), 0, 136),
    ] {
        let reply = fabric.ask(2, &request);
        assert_eq!((status(&reply).0, reply.len()), (expected, len), "{request:02x?}");
    }
    assert_eq!(fabric.ask(2, &info)[24..32], [0x80, 0x80, 0, 0, 0, 0, 0, 0x12]);
    assert_eq!(fabric.try_ask(2, with(&info, 3, &[5])), None);
    assert_eq!(fabric.port_status(2, 0).port(), 1);
    assert_eq!(fabric.exchange(Address::general(Lid(2)), &info).unwrap().0.pkey, Some(0x7FFF));
    // A full member wants the full key for its counters, even from its own host.
    let mut own = Address::general(Lid(1));
    assert!(fabric.exchange(own, &info).is_some());
    own.pkey = Some(0x7FFF);
    assert!(fabric.exchange(own, &info).is_none());
}

#[test]
fn a_switch_answers_for_as_many_ports_as_fit() {
    let fabric = Fabric::new("", &[]);
    let data = |mask| PerfRequest::get::<DataPortCounters>(mask, 0x8001);
    let reply = fabric.ask(LEAF, data(ports([0, 1, 7, 25, 48])));
    let shape = Shape::<DataPortCounters>::new(5, 0x8001);
    assert_eq!(
        [0, 1, 2, 3, 4].map(|index| shape.port(&reply, index).unwrap().port()),
        [0, 1, 7, 25, 48]
    );
    assert_eq!(reply.len(), 64 + 5 * 344);
    assert_eq!(status(&fabric.ask(LEAF, data(ports(1..=6)))), TOO_LARGE);
    assert_eq!(status(&fabric.ask(LEAF, with(data(ports(1..=2)), 20, &[1]))), PORT_COUNT_MISMATCH);
    assert_eq!(status(&fabric.ask(LEAF, data(ports([1, 49])))), Status::BAD_VALUE);
}

#[test]
fn the_summary_adds_each_error_once_at_its_resolution() {
    let counts = [
        ("local_link_integrity_errors", 20_000),
        ("link_error_recoveries", 3000),
        ("rcv_errors", 2),
        ("link_downed", 1),
        ("rcv_switch_relay_errors", 4),
    ];
    let faults = counts.map(|(name, add)| {
        format!("kind = 'count', on = 'leaf001:5', counter = '{name}', add = {add}")
    });
    let fabric = Fabric::new("", &faults.each_ref().map(String::as_str));
    let summary = |integrity, recovery| {
        let request = PerfRequest::get::<DataPortCounters>(ports([5]), 0)
            .with_resolutions(integrity, recovery);
        DataPortCounters::parse(&fabric.ask(LEAF, request)[64..]).unwrap().error_summary()
    };
    assert_eq!((summary(5, 8), summary(0, 0)), (11, 23_007));
    fabric.inject("kind = 'count', on = 'leaf001:5', counter = 'uncorrectable_errors', add = 300");
    assert_eq!((summary(5, 8), fabric.port_status(LEAF, 5).uncorrectable_errors()), (266, 255));
}

#[test]
fn lanes_add_up_to_their_port_and_traffic_is_in_flits() {
    let fabric = Fabric::new("data_vls = 3\nload = 1.0", &[]);
    let reply = fabric.ask(LEAF, PerfRequest::port_status(3, 0x800F));
    let shape = Shape::<PortStatus>::new(1, 0x800F);
    let lanes = [0, 1, 2, 3, 4].map(|vl| shape.vl(&reply, 0, vl).unwrap().xmit_data());
    assert_eq!(lanes.iter().sum::<u64>(), shape.port(&reply, 0).unwrap().xmit_data());
    assert!(lanes[..3].iter().all(|count| *count > 0) && lanes[3..] == [0, 0]);

    let sent =
        || (1..=48).map(|port| fabric.port_status(LEAF, port).xmit_data()).collect::<Vec<_>>();
    let before = sent();
    fabric.pass(1);
    assert_eq!(
        sent().iter().zip(before).map(|(after, before)| after - before).max(),
        Some(1_562_500_000)
    );
}

#[test]
fn a_clear_takes_the_named_counters_but_not_an_adapters_lane_discards() {
    let fabric = Fabric::new(
        "",
        &[
            "kind = 'count', counter = 'xmit_discards', add = 7",
            "kind = 'count', counter = 'rcv_errors', add = 3",
        ],
    );
    for (lid, lane_discards) in [(LEAF, 0), (2, 7)] {
        assert_eq!(
            status(&fabric.ask(lid, PerfRequest::clear_counters(ports([1]), 1 << 14))),
            Status::OK
        );
        let (reply, shape) =
            (fabric.ask(lid, PerfRequest::port_status(1, 1)), Shape::<PortStatus>::new(1, 1));
        let port = shape.port(&reply, 0).unwrap();
        assert_eq!((port.xmit_discards(), port.rcv_errors()), (0, 3));
        assert_eq!(shape.vl(&reply, 0, 0).unwrap().xmit_discards(), lane_discards);
    }
    assert_eq!(fabric.port_status(LEAF, 2).xmit_discards(), 7);
}

#[test]
fn a_record_keeps_its_first_event_until_it_is_cleared() {
    let fabric = Fabric::new("", &[]);
    let error = |code| {
        fabric.inject(&format!(
            "kind = 'count', on = 'leaf001:5', counter = 'rcv_errors', add = 1, code = {code}"
        ))
    };
    let record = || {
        let info = fabric.error_info(LEAF, 5);
        (info.rcv_status(), info.rcv_code())
    };
    assert_eq!(record(), (0, 0));
    [4, 7].into_iter().for_each(error);
    fabric.ask(LEAF, PerfRequest::clear_counters(ports([5]), ALL_COUNTERS));
    fabric.ask(LEAF, PerfRequest::clear_error_info(ports([5]), ErrorInfo::SELECT_RELAY));
    assert_eq!(record(), (1, 4));
    fabric.ask(LEAF, PerfRequest::clear_error_info(ports([5]), ErrorInfo::SELECT_RCV));
    assert_eq!(record(), (0, 0));
    error(9);
    assert_eq!(record(), (1, 9));
}

#[test]
fn an_adapter_answers_infinibands_requests_in_flits() {
    use fabwatch_wire::ib::perf::{PerfMad, PortCountersExtended};
    let fabric = Fabric::new("", &[]);
    let reply = fabric.ask(2, PerfMad::get::<PortCountersExtended>(1));
    let counters = PerfMad::parse(&reply).unwrap().attribute::<PortCountersExtended>();
    assert_eq!(
        (counters.xmit_data(), counters.unicast_xmit_packets()),
        (fabric.port_status(2, 1).xmit_data(), 0)
    );
}
