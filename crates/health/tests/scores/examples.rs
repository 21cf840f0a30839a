//! Six examples whose results were taken from opa-fm 10.14's own code. Where that is wrong, the
//! right value is asserted and opa-fm's is given beside it. docs/scores.md has the reasons.

use fabwatch_health::scores::Category::{self, *};
use fabwatch_health::scores::{PortScore, Scores};
use fabwatch_model::Counter::*;
use fabwatch_model::PortId;
use serde_json::json;

use crate::bench::{A, B, Bench};

const GIGA: u64 = 1_000_000_000;

fn link() -> Bench {
    Bench::new("4x25G", 1)
}

/// The score and its bucket.
fn of(bench: &Bench, port: PortId, category: Category) -> (u32, usize) {
    let score = bench.score(port).category(category).unwrap();
    (score, Category::bucket(score, bench.scoring.threshold(category)))
}

fn wait_weight(weight: u8) -> serde_json::Value {
    json!({"congestion_weights": {"xmit_wait": weight}})
}

fn thousandths(share: Option<f64>) -> f64 {
    (share.unwrap() * 1000.0).floor()
}

#[test]
fn example_1_utilization() {
    let mut bench = link();
    bench.rise(A, &[(XmitData, 9 * GIGA), (XmitPackets, 17_000_000), (XmitDiscards, 350_000)]);
    bench.rise(B, &[(RcvData, 9_100_000_000), (RcvPackets, 17_250_000)]);
    let score = bench.score(A);
    assert_eq!((score.bytes, score.packets), (Some(7280e6), Some(1725e3)));
    assert_eq!((thousandths(score.utilization), thousandths(score.discards)), (582.0, 20.0));
    // opa-fm has these the other way round: it measures sending against the lanes that receive.
    assert_eq!(thousandths(bench.lanes(4, 3).score(A).utilization), 582.0);
    assert_eq!(thousandths(bench.lanes(3, 4).score(A).utilization), 776.0);
}

#[test]
fn capacity_is_right_at_every_speed_and_width() {
    // opa-fm takes the first for 4545 MB/s, and loses the speed of the second.
    for (rate, bytes_per_second) in [("3x12.5G", 4_687_500_000), ("4x100G", 50 * GIGA)] {
        let half = Bench::new(rate, 1).rise(A, &[(XmitData, bytes_per_second * 5 / 8)]).score(A);
        assert_eq!(half.utilization, Some(0.5), "{rate}");
    }
}

#[test]
fn example_2_integrity() {
    let mut bench = link();
    bench.quality = 3;
    bench.lanes(3, 4).rise(B, &[(ExcessiveBufferOverruns, 1)]);
    bench.rise(A, &[(RcvErrors, 2), (LinkDowned, 1), (UncorrectableErrors, 1)]);
    bench.rise(A, &[(LocalLinkIntegrityErrors, 5000), (LinkErrorRecoveries, 3)]);
    assert_eq!([A, B].map(|port| of(&bench, port, Integrity)), [(645, 4), (0, 0)]);
    bench.configure(json!({"integrity_weights": {"link_error_recoveries": 10, "lanes_lost": 0}}));
    assert_eq!(of(&bench, A, Integrity).0, 575);
}

#[test]
fn example_3_link_quality() {
    let integrity = |quality| of(&Bench { quality, ..link() }, A, Integrity).0;
    assert_eq!([7, 5, 4, 3, 2, 1, 0].map(integrity), [0, 0, 40, 120, 280, 600, 1240]);
}

#[test]
fn example_4_congestion() {
    let mut bench = link();
    bench.rise(A, &[(XmitData, GIGA), (XmitPackets, 2_000_000), (XmitWait, 4_000_000)]);
    bench.rise(A, &[(XmitTimeCongestion, 500_000), (MarkFecn, 1000)]);
    bench.rise_on(A, 0, &[(XmitWait, 3_000_000)]).rise_on(A, 1, &[(XmitWait, 1_000_000)]);
    bench.rise(B, &[(RcvFecn, 1000), (XmitPackets, 500_000), (RcvPackets, 2_000_000)]);
    bench.rise(B, &[(RcvBecn, 8000)]).configure(wait_weight(0));
    // Each of opa-fm's is 8 more (46, 493, 962, 839), since it divides the marks that B received
    // by the packets that B sent.
    assert_eq!([A, B].map(|port| of(&bench, port, Congestion)), [(38, 1), (4, 0)]);
    assert_eq!(of(bench.configure(wait_weight(10)), A, Congestion), (485, 4));
    assert_eq!(of(bench.lanes(2, 4), A, Congestion).0, 954);
    // opa-fm: 493, as on four lanes.
    assert_eq!(of(bench.lanes(3, 4), A, Congestion).0, 643);
    bench.vls.clear();
    assert_eq!(of(bench.lanes(4, 4), A, Congestion).0, 831);
}

#[test]
fn example_5_management_lane() {
    let mut bench = link();
    bench.rise_on(A, 15, &[(XmitData, 100_000), (XmitWait, 250), (CongestionDiscards, 1)]);
    assert_eq!(of(bench.configure(wait_weight(0)), A, SmaCongestion), (100, 4));
    assert_eq!(of(bench.configure(wait_weight(10)), A, SmaCongestion).0, 597);
    bench.vls.clear();
    // opa-fm: 0.
    assert_eq!(bench.score(A).category(SmaCongestion), None);
}

#[test]
fn example_6_bubble_security_and_routing() {
    let mut bench = link();
    bench.rise(A, &[(XmitData, GIGA), (XmitWastedBandwidth, 1_000_000), (XmitWaitData, 2_000_000)]);
    bench.rise(A, &[(XmitConstraintErrors, 3), (RcvSwitchRelayErrors, 30)]);
    bench.rise(B, &[(RcvData, GIGA), (RcvConstraintErrors, 4)]);
    assert_eq!([Bubble, Security, Routing].map(|it| of(&bench, A, it)), [(59, 2), (7, 2), (30, 1)]);
    // opa-fm gives A 196 for these, but they came in what B sent.
    bench.rise(A, &[(RcvBubble, 10_000_000), (RcvData, GIGA)]);
    assert_eq!([A, B].map(|port| of(&bench, port, Bubble).0), [59, 196]);
    assert_eq!(of(bench.rise(B, &[(RcvBubble, 10_000_000)]), A, Bubble).0, 99);
}

#[test]
fn the_worst_scores_are_in_the_worst_bucket() {
    // opa-fm puts 6400 and 12800 in bucket 0.
    let scores = [24, 25, 99, 100, 6399, 6400, 12_800, u32::MAX];
    assert_eq!(scores.map(|score| Category::bucket(score, 100)), [0, 1, 3, 4, 4, 4, 4, 4]);
    assert_eq!(Category::bucket(u32::MAX, 0), 0);
    // opa-fm keeps the low 32 bits.
    assert_eq!(of(link().rise(A, &[(RcvErrors, 1 << 32)]), A, Integrity), (u32::MAX, 4));
}

#[test]
fn a_score_means_the_same_at_any_interval() {
    let integrity = |seconds, errors| {
        of(Bench { seconds, ..link() }.rise(A, &[(RcvErrors, errors)]), A, Integrity).0
    };
    // opa-fm: 100, 500 and 3000.
    assert_eq!([integrity(2, 1), integrity(10, 5), integrity(60, 30)], [500; 3]);
    assert_eq!(integrity(3600, 1), 1);
}

#[test]
fn wait_alone_meets_the_threshold_on_both_technologies() {
    // 5% of the time, with 95% sending. With its shipped settings, opa-fm gives 0.
    let mut opa = Bench { vls: Vec::new(), ..link() };
    opa.rise(B, &[(XmitData, 14_843_750_000), (XmitWait, 781_250_000)]);
    let mut ib = Bench::new("4xEDR", 1);
    ib.rise(B, &[(XmitData, 29_687_500_000), (XmitWait, 781_250_000)]);
    for bench in [opa, ib] {
        assert_eq!((of(&bench, B, Congestion), bench.score(B).stall), ((100, 4), Some(0.05)));
    }
}

#[test]
fn a_virtual_fabric_counts_its_own_lanes() {
    let mut bench = link();
    bench.rise(A, &[(XmitData, 3 * GIGA), (XmitPackets, 50_000_000), (XmitWait, 4_000_000)]);
    bench.rise_on(A, 0, &[(XmitData, GIGA), (XmitPackets, 17_000_000), (XmitWait, 4_000_000)]);
    bench.rise_on(A, 1, &[(XmitData, 2 * GIGA), (XmitPackets, 33_000_000)]);
    bench.configure(wait_weight(10));
    let on = |vls: &[u8]| {
        let score =
            *Scores::new(&bench.snapshot(), &bench.scoring, vls.to_vec().try_into().ok()).port(A);
        (score.bytes, score.packets, score.category(Congestion), score.category(Integrity))
    };
    // opa-fm: 13 thousand packets a second, and no congestion.
    assert_eq!(on(&[0]), (Some(800e6), Some(1700e3), Some(793), None));
    assert_eq!(on(&[1]), (Some(1600e6), Some(3300e3), Some(0), None));
    assert_eq!(on(&[0, 1]), (Some(2400e6), Some(5000e3), Some(265), None));
    assert_eq!(on(&[4]), (None, None, None, None));
}

#[test]
fn infiniband_has_every_category_but_bubble() {
    let mut bench = Bench::new("4xEDR", 1);
    bench.rise(A, &[(SymbolErrors, 3), (LinkDowned, 1), (Vl15Dropped, 2)]);
    bench.rise(A, &[(RcvSwitchRelayErrors, 30)]).rise(B, &[(RcvConstraintErrors, 4)]);
    let score = bench.score(A);
    let expected = [Some(325), Some(0), Some(200), None, Some(4), Some(30)];
    assert_eq!(Category::ALL.map(|category| score.category(category)), expected);
    assert!((score.errors.unwrap() - 3.6).abs() < 1e-9);
}

#[test]
fn what_was_not_seen_is_unknown() {
    let all = |score: PortScore| Category::ALL.map(|category| score.category(category));
    for rate in ["4x25G", "4xEDR"] {
        let mut bench = Bench { silent: vec![A], ..Bench::new(rate, 1) };
        let score = bench.rise(B, &[(RcvData, GIGA)]).score(A);
        // opa-fm: 0 in each. What it sent is known from the other end.
        assert_eq!((all(score), score.errors, score.stall), ([None; 6], None, None));
        assert!(score.utilization > Some(0.0));

        let first = fabwatch_model::Snapshot { earlier: Vec::new().into(), ..bench.snapshot() };
        let score = *Scores::new(&first, &bench.scoring, None).port(B);
        assert_eq!((all(score), score.utilization, score.errors), ([None; 6], None, None));
    }
    let mut stuck = link().rise(A, &[(UncorrectableErrors, 255)]).snapshot();
    let before = std::sync::Arc::make_mut(&mut stuck.earlier)[A.index()].omni_path_mut();
    before.errors.store(
        before.errors.at,
        UncorrectableErrors.into(),
        &[(UncorrectableErrors, 255)],
    );
    let score = *Scores::new(&stuck, &link().scoring, None).port(A);
    assert_eq!((score.category(Integrity), score.errors), (None, None));
}
