//! The documents, from sweeps of the simulator.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::scores::SortKey;
use fabwatch_history::{Retention, Writer};
use fabwatch_mad::{Config, Port};
use fabwatch_model::{Snapshot, Source};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim, fat_tree};
use fabwatch_sweep::Driver;
use fabwatch_view::{Documents, LinkPage, LinkQuery, Refusal, SweepCache, SweepView};
use jiff::{SignedDuration, Timestamp};

const FAULTS: &str = r#"
clock = "virtual"
fault = [
    { kind = "errors", on = "leaf002:3", counter = "symbol_errors", per_second = 40, at = "20s" },
    { kind = "silent", on = "cn00021", to = "counters", at = "35s", for = "10s" },
    { kind = "flow", on = "cn0000[2-5]", to = "cn00040" },
    { kind = "link_down", on = "cn00060", at = "15s" },
]"#;

fn source() -> Source {
    Source::Simulator("test".to_owned())
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

/// One every ten seconds, from just after `at(0)`.
fn sweeps(hosts: usize) -> impl Iterator<Item = Snapshot> {
    let sim = Sim::new(fat_tree(hosts).unwrap(), &Scenario::parse(FAULTS).unwrap()).unwrap();
    let driver = Driver::new(Port::new(Arc::new(sim), Config::default()), Arc::default()).unwrap();
    let options = Options {
        interval: Duration::from_secs(10),
        virtual_start: Some(at(0)),
        ..Options::default()
    };
    let mut monitor = Monitor::start(driver, options).unwrap();
    std::iter::repeat_with(move || monitor.next_snapshot().unwrap())
}

fn view(snapshot: Snapshot) -> SweepView {
    SweepView::assessed(source(), snapshot, Arc::default())
}

fn cache(count: usize) -> SweepCache {
    let cache = SweepCache::default();
    for snapshot in sweeps(72).take(count) {
        cache.push(view(snapshot));
    }
    cache
}

fn rates(page: &LinkPage, counter: &str) -> Vec<Option<f64>> {
    let row = page.a.counters.iter().find(|row| row.name == counter).unwrap();
    row.series.iter().map(|rate| rate.map(f64::round)).collect()
}

#[test]
fn the_overview_leads_to_each_finding_and_its_victims() {
    let cache = cache(7);
    let overview = cache.overview(None).unwrap();
    assert_eq!((&*overview.status, overview.trend.len()), ("critical", 7));
    assert_eq!(
        (overview.trend[0].bytes_per_second, overview.trend[6]),
        (None, overview.throughput)
    );
    assert_eq!(
        overview.groups[0].internal.buckets.iter().sum::<usize>(),
        overview.sweep.read_ports
    );

    let find = |kind| overview.findings.iter().find(|row| row.kind == kind).unwrap();
    let page = cache.link(None, &find("bad_cable").ports[0].target(), None).unwrap();
    assert_eq!((&*page.link.a.place.label, &page.findings[0]), ("leaf002", find("bad_cable")));
    assert_eq!(page.link.severity.as_deref(), Some("critical"));

    let finding = Some(find("congestion").id.clone());
    let query = LinkQuery { sort: SortKey::Stall, finding, ..LinkQuery::default() };
    let table = cache.links(None, &query, 0, 100).unwrap();
    assert_eq!(table.total, find("congestion").victims + 1);
    let victim = cache.link(None, &table.links[0].a.place.target(), None).unwrap();
    assert_eq!(&victim.held_up_by[0], find("congestion"));
}

#[test]
fn documents_read_back_as_they_were_written() {
    fn read_back<T>(document: T)
    where
        T: serde::Serialize + serde::de::DeserializeOwned + PartialEq + std::fmt::Debug,
    {
        let read: T = serde_json::from_value(serde_json::to_value(&document).unwrap()).unwrap();
        assert_eq!(read, document);
    }
    let cache = cache(5);
    read_back(cache.overview(None).unwrap());
    read_back(cache.links(None, &LinkQuery::default(), 0, 1000).unwrap());
    read_back(cache.link(None, "cn00021", None).unwrap());
}

#[test]
fn a_filter_is_part_of_a_name_a_port_or_a_host_list() {
    let cache = cache(4);
    let table = |text: &str| {
        cache.links(
            None,
            &LinkQuery { filter: Some(text.to_owned()), ..LinkQuery::default() },
            0,
            5,
        )
    };
    let guid = table("cn00007").unwrap().links[0].a.place.target();
    for (text, links) in [
        ("", 144),
        ("CN0001", 10),
        ("leaf002:", 36),
        ("leaf002:3", 1),
        ("cn[00001-00004,00900],leaf004", 40),
        (&guid, 1),
        ("nothing", 0),
    ] {
        assert_eq!(table(text).unwrap().total, links, "{text}");
    }
    assert!(matches!(table("cn[1-"), Err(Refusal::Invalid(_))));
    assert_eq!(table("cn00060").unwrap().links[0].state, "down");
    let last = cache.links(None, &LinkQuery::default(), usize::MAX, 10).unwrap();
    assert_eq!((last.offset, last.links.len(), &*last.links[9].state), (134, 10, "down"));
}

#[test]
fn a_step_back_shows_what_was_true_then_and_a_missed_sweep_is_a_gap() {
    let cache = cache(7);
    let (mut at, mut causes) = (None, Vec::new());
    while let Ok(overview) = cache.overview(at) {
        causes.push(overview.findings.iter().any(|row| row.kind == "bad_cable"));
        at = Some(overview.head.time - SignedDuration::from_micros(1));
    }
    assert_eq!((causes.len(), causes[0], causes[5]), (7, true, false));
    let host = cache.link(None, "cn00021", None).unwrap();
    let known = Vec::from_iter(rates(&host, "rcv_errors").iter().map(Option::is_some));
    assert_eq!(known, [false, true, true, true, false, true, true]);
}

#[test]
fn whole_sweeps_are_kept_for_a_viewer_alone() {
    let (idle, viewed) = (SweepCache::default(), SweepCache::default());
    for snapshot in sweeps(648).take(10) {
        idle.push(view(snapshot.clone()));
        viewed.push(view(snapshot));
        viewed.overview(None).unwrap();
    }
    assert!(matches!(idle.overview(Some(at(15))), Err(Refusal::Missing(_))));
    assert!(viewed.overview(Some(at(15))).is_ok());
}

#[test]
fn a_sweep_that_someone_paused_at_outlasts_the_others() {
    let (cache, mut sweeps) = (SweepCache::default(), sweeps(72));
    let mut push = |count| sweeps.by_ref().take(count).for_each(|it| cache.push(view(it)));
    push(3);
    let paused = Some(cache.overview(Some(at(15))).unwrap().head.time);
    for _ in 0..16 {
        push(20);
        assert!(cache.links(paused, &LinkQuery::default(), 0, 1).is_ok());
    }
    assert!(cache.overview(Some(at(25))).is_err());
}

#[test]
fn a_history_gives_the_same_figures_as_memory() {
    let directory = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(directory.path(), Retention::default()).unwrap();
    let (live, stored) = (SweepCache::default(), SweepCache::default());
    for snapshot in sweeps(72).take(7) {
        writer.append(&source(), &snapshot, &[]).unwrap();
        live.push(view(snapshot));
    }
    writer.close();
    stored.set_history(Some(directory.path().to_owned()), &Arc::default());
    for time in [None, Some(at(55)), Some(at(15))] {
        let [now, then] = [&live, &stored].map(|cache| cache.overview(time).unwrap());
        assert_eq!((now.head.time, now.fabric), (then.head.time, then.fabric));
        let bytes = [now, then].map(|overview| overview.throughput.bytes_per_second.unwrap());
        assert!((bytes[0] / bytes[1] - 1.0).abs() < 1e-3);
        let [now, then] =
            [&live, &stored].map(|cache| cache.link(time, "leaf002:3", None).unwrap());
        assert_eq!(
            (&now.times, rates(&now, "symbol_errors")),
            (&then.times, rates(&then, "symbol_errors"))
        );
    }
    assert_eq!(stored.overview(None).unwrap().findings[0].kind, "bad_cable");
    assert!(matches!(stored.overview(Some(at(-5))), Err(Refusal::Missing(_))));
}
