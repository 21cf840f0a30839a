use std::collections::BTreeMap;
use std::time::Duration;

use crate::bench::{Bench, port};
use fabwatch_export::metrics::{Exposition, Shape, TableBuilder};
use fabwatch_export::write_text;
use fabwatch_model::Counter;
use fabwatch_monitor::{Handover, Monitor};

const PORT_7: &str = "{guid=\"0x248a070301000001\",port=\"7\"}";
const SYMBOLS: &str = "infiniband_switch_port_symbol_error_total";

type Series = BTreeMap<String, f64>;

struct Scraper {
    bench: Bench,
    monitor: Monitor,
    handover: Handover,
    tables: TableBuilder,
}

impl Scraper {
    fn new(faults: &[&str]) -> Self {
        let bench = Bench::fat_tree(40, faults);
        let handover = Handover::default();
        let monitor = bench.monitor_with(|options| options.handover = Some(handover.clone()));
        Self { bench, monitor, handover, tables: TableBuilder::new(Duration::from_secs(120)) }
    }

    fn restart(&mut self) {
        self.tables = TableBuilder::new(Duration::MAX);
        let handover = Some(self.handover.clone());
        self.monitor = self.bench.monitor_with(|options| options.handover = handover);
    }

    /// The next sweep's series, none of which may be there twice.
    fn next(&mut self) -> Series {
        let snapshot = self.monitor.next_snapshot().unwrap();
        let (time, table) = (snapshot.time, self.tables.record(&snapshot));
        let exposition =
            Exposition { time, shape: Shape::default(), table, alerts: vec![], families: vec![] };
        let (mut text, mut all) = (Vec::new(), Series::new());
        write_text(&mut text, &exposition, &[]).unwrap();
        for line in str::from_utf8(&text).unwrap().lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            assert!(
                all.insert(series.to_owned(), value.parse().unwrap()).is_none(),
                "twice: {line}"
            );
        }
        all
    }

    fn values(&mut self, name: &str, sweeps: usize) -> Vec<Option<f64>> {
        (0..sweeps).map(|_| self.next().get(&format!("{name}{PORT_7}")).copied()).collect()
    }
}

#[test]
fn no_total_falls_through_clears_reboots_and_moved_lids() {
    let mut scraper = Scraper::new(&[
        "kind = 'errors', share = 0.5, counter = 'rcv_errors', per_second = 3",
        "kind = 'foreign_clear', at = '15s', every = '40s', for = '1s'",
        "kind = 'foreign_clear', wide = true, at = '35s', every = '50s', for = '1s'",
        "kind = 'reboot', on = 'leaf002', at = '52s', for = '25s'",
        "kind = 'lid_change', on = 'cn00003', lid = 900, at = '63s'",
    ]);
    let mut highest = Series::new();
    for sweep in 0..16 {
        for (series, total) in
            scraper.next().into_iter().filter(|(series, _)| series.contains("_total"))
        {
            assert!(
                highest.insert(series.clone(), total).is_none_or(|before| before <= total),
                "{sweep} {series}"
            );
        }
    }
    assert!(highest.values().filter(|total| **total > 0.0).count() > 1000);
}

#[test]
fn a_total_counts_each_error_once_whichever_form_was_cleared_and_across_a_restart() {
    let count = |at| {
        format!(
            "kind = 'count', on = 'leaf001:7', counter = 'symbol_errors', add = 100, at = '{at}s'"
        )
    };
    for agent in ["narrow", "wide", "wide_without_symbols"] {
        let mut scraper = Scraper::new(&[
            &format!("kind = 'agent', counters = '{agent}'"),
            &count(5),
            "kind = 'foreign_clear', at = '15s'",
            &count(25),
            "kind = 'foreign_clear', wide = true, at = '35s'",
            &count(45),
        ]);
        assert_eq!(
            scraper.values(SYMBOLS, 6),
            [0.0, 100.0, 100.0, 200.0, 200.0, 300.0].map(Some),
            "{agent}"
        );
        scraper.restart();
        scraper.bench.inject(&[&count(0)]);
        let sim = &scraper.bench.sim;
        let truth = sim.true_count(port(&sim.topology(), "leaf001:7"), Counter::SymbolErrors);
        assert_eq!((scraper.values(SYMBOLS, 1)[0], truth), (Some(400.0), 400), "{agent}");
    }
}

#[test]
fn an_impossible_leap_shows_only_once_the_next_reading_bears_it_out() {
    let leap = "kind = 'count', on = 'leaf001:7', counter = 'multicast_xmit_packets', add = 1_000_000_000_000_000, at = '5s'";
    let name = "infiniband_switch_port_multicast_transmit_packets_total";
    let is_huge =
        |values: Vec<Option<f64>>| Vec::from_iter(values.into_iter().map(|it| it.unwrap() >= 1e15));
    assert_eq!(is_huge(Scraper::new(&[leap]).values(name, 3)), [false, false, true]);
    let undone = "kind = 'foreign_clear', wide = true, at = '15s'";
    assert_eq!(is_huge(Scraper::new(&[leap, undone]).values(name, 4)), [false; 4]);
}

#[test]
fn a_link_that_goes_down_keeps_every_series_at_both_ends_until_it_is_forgotten() {
    let mut scraper = Scraper::new(&["kind = 'link_down', on = 'leaf001:7', at = '15s'"]);
    let lasting = |all: Series| {
        let is_passing = |series: &String| series.contains("stalled") || series.contains("unread");
        Vec::from_iter(all.into_keys().filter(|series| !is_passing(series)))
    };
    let before = lasting(scraper.next());
    for sweep in 1..13 {
        assert_eq!(lasting(scraper.next()), before, "{sweep}");
    }
    assert_eq!(scraper.values("fabwatch_port_state", 4), [Some(1.0), Some(1.0), None, None]);
    assert!(scraper.next().keys().all(|series| !series.contains("cn00007")));
}

#[test]
fn a_silent_switch_has_no_totals_but_keeps_its_links_and_shows_its_timeout() {
    let mut scraper =
        Scraper::new(&["kind = 'silent', on = 'leaf001', to = 'counters', at = '5s', for = '30s'"]);
    assert_eq!(scraper.values(SYMBOLS, 3), [Some(0.0), Some(0.0), None]);
    let all = scraper.next();
    assert_eq!(
        all["infiniband_switch_collect_timeout{collector=\"switch\",guid=\"0x248a070301000001\"}"],
        1.0
    );
    assert_eq!(all["infiniband_exporter_collect_timeouts{collector=\"switch\"}"], 1.0);
    assert_eq!(
        all[&format!("fabwatch_port_unread{}", PORT_7.replace('}', ",reason=\"timeout\"}"))],
        1.0
    );
    assert!(all.contains_key(&format!("infiniband_switch_port_rate_bytes_per_second{PORT_7}")));
    assert_eq!(scraper.values(SYMBOLS, 1), [Some(0.0)]);
}

#[test]
fn twins_give_no_series_twice_and_a_counter_that_an_agent_lacks_has_none() {
    let all = Scraper::new(&[
        "kind = 'duplicate_guid', on = 'cn00030', of = 'cn00003'",
        "kind = 'agent', on = 'leaf001', counters = 'narrow'",
    ])
    .next();
    assert_eq!(all.keys().filter(|series| series.starts_with("infiniband_hca_info")).count(), 39);
    assert!(
        !all.contains_key(&format!(
            "infiniband_switch_port_unicast_transmit_packets_total{PORT_7}"
        ))
    );
    assert_eq!(all[&format!("{SYMBOLS}{PORT_7}")], 0.0);
}

#[test]
fn a_lost_reply_with_the_wide_counters_is_neither_a_clear_nor_a_leap() {
    let count = |add, at| {
        format!(
            "kind = 'count', on = 'leaf001:7', counter = 'symbol_errors', add = {add}, at = {at}"
        )
    };
    let lose = |at| format!("kind = 'silent', to = 'extended_counters', at = {at}, for = 10");
    let wide = "kind = 'agent', counters = 'wide'";
    let clear = "kind = 'foreign_clear', at = 5";
    let mut scraper =
        Scraper::new(&[wide, &count(500, 0), clear, &lose(15), &count(3, 15), &count(4, 25)]);
    assert_eq!(scraper.values(SYMBOLS, 5), [500.0, 500.0, 503.0, 507.0, 507.0].map(Some));

    let mut scraper =
        Scraper::new(&[wide, &count(500, 0), "kind = 'foreign_clear'", &lose(0), &count(4, 5)]);
    assert_eq!(scraper.values(SYMBOLS, 3), [0.0, 4.0, 4.0].map(Some));
}
