//! The survey and the blame, on results that a model of a fat tree makes up.

mod model;

use std::collections::BTreeSet;
use std::time::Duration;

use fabwatch_model::{
    Assessment, Finding, FindingKind, Observation, PortId, ProbeEvidence, Verdict,
};
use fabwatch_probe::{Bandwidth, Pair, Pattern};

use self::model::{Cluster, FULL_RATE};

const QUICK: Pattern = Pattern::Quick(3);
const LASTING: Pattern = Pattern::Lasting(Duration::from_secs(600));

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("FABWATCH_SEEDS").map_or(2, |count| count.parse().unwrap())
}

fn evidence(finding: &Finding) -> &ProbeEvidence {
    let Observation::Probe(evidence) = &finding.evidence.observed else { panic!("{finding:?}") };
    evidence
}

/// Each finding as its kind, its hosts' numbers and its direction.
fn accused(report: &Assessment) -> BTreeSet<String> {
    let line = |finding: &Finding| {
        let hosts = evidence(finding).hosts.iter();
        let hosts = hosts.map(|host| host.trim_start_matches(['c', 'n', '0']));
        let words = [finding.kind.name()]
            .into_iter()
            .chain(hosts)
            .chain(evidence(finding).direction.as_deref());
        Vec::from_iter(words).join(" ")
    };
    report.findings.iter().map(line).collect()
}

fn set<const N: usize>(lines: [&str; N]) -> BTreeSet<String> {
    lines.map(String::from).into()
}

/// Slows 30 hosts to between 10% and 60%, and returns the findings that are due.
fn plant_hosts(cluster: &mut Cluster, random: &mut fastrand::Rng) -> BTreeSet<String> {
    let hosts = random.choose_multiple(0..cluster.ends.len(), 30);
    let plant = |(host, direction): (usize, &str)| {
        let share = 0.1 + 0.5 * random.f64();
        if direction != "receive" {
            cluster.sends.insert(host, share);
        }
        if direction != "send" {
            cluster.receives.insert(host, share);
        }
        format!("slow_host {} {direction}", host + 1)
    };
    hosts.into_iter().zip(["send", "receive", "both"].into_iter().cycle()).map(plant).collect()
}

#[test]
fn the_quick_screen_of_2000_hosts_finds_every_slow_host_and_every_slow_link_that_two_pairs_cross() {
    for seed in seeds() {
        let (mut cluster, mut random) = (Cluster::new(2000, seed), fastrand::Rng::with_seed(seed));
        let due = plant_hosts(&mut cluster, &mut random);
        let cables = random.choose_multiple(cluster.trunks(), 30);
        for (a, b) in &cables {
            let share = 0.1 + 0.5 * random.f64();
            cluster.links.extend([(*a, share), (*b, share)]);
        }
        let (outcome, report) = cluster.probe(QUICK, true);
        let results = &outcome.rails[0].results;

        let hosts = accused(&report).into_iter().filter(|line| line.starts_with("slow_host"));
        assert_eq!(BTreeSet::from_iter(hosts), due, "seed {seed}");
        let links = Vec::from_iter(
            report.findings.iter().filter(|finding| finding.kind == FindingKind::SlowLink),
        );
        let mut crossed_twice = 0;
        for (a, b) in &cables {
            let crosses = |pair: &&Pair| {
                pair.directions()
                    .into_iter()
                    .flat_map(|it| cluster.route(it))
                    .any(|hop| hop == *a || hop == *b)
            };
            if results.pairs.keys().filter(crosses).count() >= 2 {
                crossed_twice += 1;
                assert!(
                    links.iter().any(|finding| finding.ports.contains(a)),
                    "seed {seed}: {a:?} is missed"
                );
            }
        }
        let is_planted = |port: &PortId| cluster.links.contains_key(port);
        for finding in
            report.findings.iter().filter(|finding| finding.kind != FindingKind::SlowHost)
        {
            assert!(finding.ports.iter().any(is_planted), "seed {seed}: {}", finding.summary);
        }
        let alone = links.iter().filter(|finding| finding.ports.len() == 2).count();
        println!(
            "seed {seed}: {} pairs in {} rounds; {crossed_twice} links crossed twice, {alone} of {} named alone",
            results.pairs.len(),
            results.rounds,
            links.len()
        );
        assert!(crossed_twice >= 15 && results.pairs.len() < 4000 && results.rounds < 100);
    }
}

#[test]
fn without_routes_the_slow_hosts_are_still_told_from_tests_that_met_on_a_link() {
    for seed in seeds() {
        let mut cluster = Cluster::new(2000, seed);
        let due = plant_hosts(&mut cluster, &mut fastrand::Rng::with_seed(seed));
        let (outcome, report) = cluster.probe(QUICK, false);
        println!("seed {seed}: {} rounds without routes", outcome.rails[0].results.rounds);
        assert_eq!(accused(&report), due, "seed {seed}");
    }
}

#[test]
fn a_sound_fabric_has_no_findings() {
    for (hosts, pattern) in [
        (2000, QUICK),
        (2000, Pattern::Ring),
        (72, Pattern::All),
        (72, LASTING),
        (2, QUICK),
        (3, QUICK),
    ] {
        for knows_routes in [false, true] {
            let report = Cluster::new(hosts, 0).probe(pattern, knows_routes).1;
            assert_eq!(
                (accused(&report), report.verdict),
                (set([]), Verdict::Ok),
                "{hosts} {pattern:?}"
            );
        }
    }
}

#[test]
fn a_slow_host_is_told_from_its_partners_in_every_pattern_from_three_hosts_up() {
    for (hosts, pattern) in [3, 4, 5, 8, 41]
        .into_iter()
        .flat_map(|hosts| [QUICK, Pattern::Ring, Pattern::All].map(|it| (hosts, it)))
    {
        let mut cluster = Cluster::new(hosts, 0);
        cluster.receives.insert(1, 0.55);
        let report = cluster.probe(pattern, false).1;
        assert_eq!(
            (accused(&report), report.verdict),
            (set(["slow_host 2 receive"]), Verdict::Warning),
            "{hosts} {pattern:?}"
        );
    }
}

#[test]
fn of_two_hosts_neither_can_be_blamed() {
    let mut cluster = Cluster::new(2, 0);
    cluster.sends.insert(1, 0.2);
    let report = cluster.probe(QUICK, false).1;
    assert_eq!((accused(&report), report.verdict), (set(["slow_pair 1 2"]), Verdict::Critical));
    assert_eq!(evidence(&report.findings[0]).sender.as_deref(), Some("cn00002"));
}

#[test]
fn a_fabric_that_is_slow_all_over_is_one_finding_against_the_expected_rate() {
    let mut cluster = Cluster::new(16, 0);
    cluster.expected = Some(Bandwidth(2.0 * FULL_RATE));
    let report = cluster.probe(QUICK, false).1;
    assert_eq!(report.findings.len(), 1);
    assert!(report.findings[0].summary.starts_with("The rate in 24 of the 24 pairs tested is"));
}

#[test]
fn a_slow_link_that_serves_one_host_is_not_blamed_on_the_host() {
    for knows_routes in [false, true] {
        let mut cluster = Cluster::new(648, 0);
        let route = cluster.route(Pair::new(3, 300).directions()[0]);
        let down = route[route.len() - 2];
        cluster.links.insert(down, 0.3);
        let report = cluster.probe(QUICK, knows_routes).1;
        let due = if knows_routes { "slow_link send" } else { "slow_pair 301" };
        assert_eq!(accused(&report), set([due]));
        assert_eq!(report.findings[0].ports.first(), knows_routes.then_some(&down));
    }
}

#[test]
fn each_other_fault_names_its_host_and_no_partner() {
    for pattern in [QUICK, Pattern::Ring, Pattern::All] {
        let mut cluster = Cluster::new(36, 0);
        cluster.cut_off = Some(4);
        cluster.dying = Some(5);
        cluster.corrupting = Some(20);
        cluster.laggard = Some(30);
        let (outcome, report) = cluster.probe(pattern, false);
        assert_eq!(
            accused(&report),
            set(["unreachable 5", "corrupt_data 21", "slow_host 31 both"]),
            "{pattern:?}"
        );
        let rail = &outcome.rails[0];
        assert_eq!(rail.summaries().iter().flatten().count(), 34);
        let timeouts: usize =
            rail.results.pairs.values().filter(|it| it.best.is_none()).map(|it| it.tries).sum();
        assert!(timeouts <= 6, "{pattern:?}: {timeouts}");
    }
}

#[test]
fn a_host_that_gives_way_under_a_lasting_load_is_not_cleared_by_its_good_start() {
    for hosts in [8, 72] {
        let mut cluster = Cluster::new(hosts, 0);
        cluster.troubled = 300..u64::MAX;
        cluster.cut_off = Some(4);
        cluster.sends.insert(1, 0.3);
        let (outcome, report) = cluster.probe(LASTING, false);
        assert_eq!(accused(&report), set(["slow_host 2 send", "unreachable 5"]), "{hosts}");
        assert!(outcome.rails[0].results.pairs.len() <= 17 * hosts / 2 + 40);
    }
}

#[test]
fn a_lasting_load_remembers_corrupt_data_and_takes_back_a_host_that_recovers() {
    let mut cluster = Cluster::new(72, 0);
    cluster.troubled = 100..110;
    cluster.cut_off = Some(4);
    cluster.corrupting = Some(20);
    let (outcome, report) = cluster.probe(LASTING, false);
    assert_eq!(accused(&report), set(["corrupt_data 21"]));
    assert!(report.notes.iter().any(|note| note.contains("failed one try and passed another")));
    let partners = outcome.rails[0].results.pairs.keys().filter(|pair| pair.hosts().contains(&4));
    assert!(partners.count() >= 16);
}
