use super::*;

#[test]
fn lost_lanes_show_at_both_ends_and_the_link_stays_up() {
    let fabric =
        Fabric::new("", &["kind = 'lost_lanes', on = 'leaf001:2', xmit = 1, rcv = 2, at = '1s'"]);
    fabric.pass(2);
    let widths = |info: PortInfo| {
        [info.width_active(), info.downgrade_tx_active(), info.downgrade_rx_active()]
    };
    assert_eq!(
        [fabric.port_info(&[1], 2), fabric.port_info(&[1, 2], 1)].map(widths),
        [[8, 4, 2], [8, 2, 4]]
    );
    assert_eq!(fabric.port_status(LEAF, 2).link_downed(), 0);
}

#[test]
fn link_quality_falls_a_grade_at_a_time() {
    let fabric =
        Fabric::new("", &["kind = 'link_quality', on = 'leaf001:2', quality = 2, step = '10s'"]);
    let grades = [0, 10, 10, 10, 10].map(|seconds| {
        fabric.pass(seconds);
        fabric.port_status(LEAF, 2).link_quality()
    });
    assert_eq!(grades, [5, 4, 3, 2, 2]);
}

#[test]
fn a_bounce_leaves_its_reason_and_resets_four_counters() {
    let fabric = Fabric::new(
        "",
        &[
            "kind = 'count', counter = 'rcv_errors', add = 5",
            "kind = 'count', counter = 'fm_config_errors', add = 6",
            "kind = 'link_down', on = 'leaf001:2', reason = 32, at = '1s', for = '2s'",
        ],
    );
    fabric.pass(2);
    let down = fabric.port_status(LEAF, 2);
    assert_eq!(
        (down.link_quality(), down.rcv_errors(), fabric.port_info(&[1], 2).neighbor_guid()),
        (0, 5, 0)
    );
    fabric.pass(2);
    for (lid, port, exits, reasons) in [(LEAF, 2, &[1][..], (32, 36)), (2, 1, &[1, 2], (36, 32))] {
        let (counters, records) = (fabric.port_status(lid, port), fabric.error_info(lid, port));
        assert_eq!(
            (counters.link_downed(), counters.rcv_errors(), counters.fm_config_errors()),
            (1, 0, 6)
        );
        assert_eq!((records.rcv_status(), records.fm_config_status()), (0, 1));
        let info = fabric.port_info(exits, port.into());
        assert_eq!((info.link_down_reason(), info.neighbor_link_down_reason()), reasons);
    }
}

#[test]
fn a_port_has_the_lanes_that_it_is_given() {
    let info = Fabric::new("", &["kind = 'data_vls', on = 'leaf001:2', vls = [1, 4]"])
        .port_info(&[1, 2], 1);
    assert_eq!(Vec::from_iter((0..32).filter(|vl| info.neighbor_mtu(*vl) != 0)), [1, 4, 15]);
}

#[test]
fn a_port_spoils_the_requests_that_it_shares() {
    let fabric = Fabric::new(
        "",
        &[
            "kind = 'spoil', on = 'leaf001:2'",
            "kind = 'spoil', on = 'leaf001:9', even_alone = true",
        ],
    );
    let outcomes = [ports([1, 2]), ports([2]), ports([1, 3]), ports([9])]
        .map(|mask| status(&fabric.ask(LEAF, PerfRequest::get::<DataPortCounters>(mask, 0))));
    assert_eq!(outcomes, [FAILED, Status::OK, Status::OK, FAILED]);
}

#[test]
fn a_clear_can_fail_in_four_ways() {
    for (outcome, answer, left) in [
        ("refused", Some(FAILED), 3),
        ("lost", None, 3),
        ("unconfirmed", None, 0),
        ("ignored", Some(Status::OK), 3),
    ] {
        let fault = format!("kind = 'clears', outcome = '{outcome}'");
        let fabric = Fabric::new("", &["kind = 'count', counter = 'rcv_errors', add = 3", &fault]);
        let reply = fabric.try_ask(LEAF, PerfRequest::clear_counters(ports([2]), ALL_COUNTERS));
        assert_eq!(
            (reply.as_deref().map(status), fabric.port_status(LEAF, 2).rcv_errors()),
            (answer, left)
        );
    }
}

#[test]
fn a_fault_that_cannot_happen_is_refused() {
    let [opa, ib] = [opa_fat_tree(2), fabwatch_sim::fat_tree(2)].map(Result::unwrap);
    for (topology, fault, expected) in [
        (
            &opa,
            "kind = 'count', counter = 'symbol_errors', add = 1",
            "Omni-Path has no counter `symbol_errors`",
        ),
        (&opa, "kind = 'degrade', speed = 'FDR'", "for InfiniBand alone"),
        (&opa, "kind = 'degrade', width = 8", "[1, 2, 3, 4]"),
        (&opa, "kind = 'count', counter = 'rcv_errors', add = 1, code = 8", "has no code 8"),
        (
            &opa,
            "kind = 'errors', on = 'leaf001:0', counter = 'rcv_errors', per_second = 1",
            "port 0",
        ),
        (&ib, "kind = 'lost_lanes', rcv = 1", "for Omni-Path alone"),
        (&ib, "kind = 'lid_change', lid = 70000", "LIDs end at 49151"),
    ] {
        let error = Sim::new(topology.clone(), &scenario("", &[fault])).unwrap_err().to_string();
        assert!(error.starts_with("line 3: ") && error.contains(expected), "{error}");
    }
}
