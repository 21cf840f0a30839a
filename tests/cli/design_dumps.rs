//! What is missing from a dump, which shows no dead ports: trees of three tiers, and directors.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::Value;

use crate::{Desk, column};

type End = (String, usize);

/// A name that begins with `cn` is an adapter's, and the chips of `dir/` share a system GUID.
#[derive(Default)]
struct Cabling(Vec<[End; 2]>);

impl Cabling {
    fn join(&mut self, a: &str, a_port: usize, b: &str, b_port: usize) {
        self.0.push([(a.to_owned(), a_port), (b.to_owned(), b_port)]);
    }

    fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|ends| !ends.iter().any(|end| names.iter().any(|it| end.0.starts_with(it))));
        self
    }

    /// As ibnetdiscover prints it.
    fn text(&self) -> String {
        let mut nodes: BTreeMap<&str, BTreeMap<usize, &End>> = BTreeMap::new();
        for [a, b] in &self.0 {
            nodes.entry(&a.0).or_default().insert(a.1, b);
            nodes.entry(&b.0).or_default().insert(b.1, a);
        }
        let lids: BTreeMap<&str, usize> = nodes.keys().copied().zip(1..).collect();
        let is_adapter = |name: &str| name.starts_with("cn");
        let id = |name: &str| {
            format!("\"{}-{:016x}\"", if is_adapter(name) { 'H' } else { 'S' }, lids[name] << 8)
        };
        let mut text = String::new();
        for (name, ports) in &nodes {
            let (lid, own) = (lids[name], id(name));
            let system = if name.starts_with("dir/") { 1 } else { lid << 8 };
            writeln!(text, "\nsysimgguid={system:#x}").unwrap();
            if is_adapter(name) {
                let (far, port, guid) = (id(&ports[&1].0), ports[&1].1, (lid << 8) + 1);
                writeln!(text, "Ca 1 {own} # \"{name}\"").unwrap();
                writeln!(text, "[1]({guid:x}) {far}[{port}] # lid {lid} lmc 0 \"\" 4xEDR").unwrap();
                continue;
            }
            writeln!(text, "Switch 36 {own} # \"{name}\" base port 0 lid {lid} lmc 0").unwrap();
            for (number, (far, port)) in ports {
                writeln!(text, "[{number}] {}[{port}] # \"{far}\" 4xEDR", id(far)).unwrap();
            }
        }
        text
    }

    /// Four pods of six leaves and six spines. Each row of spines has six cores.
    fn three_tiers() -> Self {
        let mut cabling = Self::default();
        for (pod, n, m) in (1..=4).flat_map(|pod| grid(6, 6).map(move |(n, m)| (pod, n, m))) {
            let leaf = format!("leaf{pod}{n}");
            cabling.join(&format!("cn{pod}{n}{m} mlx5_0"), 1, &leaf, m);
            cabling.join(&leaf, 18 + m, &format!("spine{pod}{m}"), n);
            cabling.join(&format!("spine{pod}{n}"), 18 + m, &format!("core{n}{m}"), pod);
        }
        cabling
    }

    /// Eight groups of ten leaves. Each group is linked to four line chips, in these slots.
    fn director(slots: impl Iterator<Item = usize>) -> Self {
        let mut cabling = Self::default();
        for (leaf, host) in grid(80, 4) {
            cabling.join(&format!("cn{leaf:02}{host} mlx5_0"), 1, &format!("leaf{leaf:02}"), host);
        }
        for ((group, uplink), slot) in grid(8, 4).zip(slots) {
            let chip = format!("dir/L{slot:02}");
            for port in 1..=10 {
                let leaf = format!("leaf{:02}", 10 * (group - 1) + port);
                cabling.join(&leaf, 18 + uplink, &chip, port);
            }
            for spine in 1..=18 {
                cabling.join(&chip, 18 + spine, &format!("dir/S{spine:02}"), slot);
            }
        }
        cabling
    }

    /// Nine racks of twelve hosts with two rails, under six spines.
    fn two_rails() -> Self {
        let mut cabling = Self::default();
        for (rack, rail) in grid(9, 2) {
            let (leaf, number) = (format!("leaf{rack}{rail}"), 2 * (rack - 1) + rail);
            for host in 1..=12 {
                cabling.join(&format!("cn{rack}{host:02} mlx5_{rail}"), 1, &leaf, host);
            }
            for spine in 1..=6 {
                cabling.join(&leaf, 18 + spine, &format!("spine{spine}"), number);
            }
        }
        cabling
    }

    fn kinds(&self) -> Vec<String> {
        let report = check(&self.text());
        column(&report["findings"], "kind")
            .iter()
            .map(|it| it.as_str().unwrap().to_owned())
            .collect()
    }
}

fn grid(rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
    (1..=rows).flat_map(move |row| (1..=columns).map(move |column| (row, column)))
}

fn check(text: &str) -> Value {
    let desk = Desk::new();
    desk.write("f", text);
    desk.json("check --from f")
}

const NONE: [&str; 0] = [];

#[test]
fn whole_fabrics_and_those_with_empty_leaves_or_slots_have_no_finding() {
    assert_eq!(Cabling::three_tiers().kinds(), NONE);
    assert_eq!(Cabling::three_tiers().without(&["cn26", "cn41"]).kinds(), NONE);
    assert_eq!(Cabling::director(1..).kinds(), NONE);
    assert_eq!(Cabling::director(1..).without(&["cn11", "cn12"]).kinds(), NONE);
    assert_eq!(Cabling::director((1..).filter(|slot| *slot != 4)).kinds(), NONE);
    assert_eq!(Cabling::two_rails().kinds(), NONE);
}

#[test]
fn a_missing_switch_is_one_finding_at_either_end_of_its_row_and_in_the_middle() {
    for name in ["spine21", "spine23", "spine26", "core31", "core33", "core36"] {
        assert_eq!(Cabling::three_tiers().without(&[name]).kinds(), ["switch_missing"], "{name}");
    }
}

#[test]
fn a_chip_that_is_missing_from_a_director_is_one_finding() {
    assert_eq!(Cabling::director(1..).without(&["dir/L04"]).kinds(), ["switch_missing"]);
}

#[test]
fn a_host_with_one_of_two_rails_lacks_the_other() {
    assert_eq!(Cabling::two_rails().without(&["cn912 mlx5_2"]).kinds(), ["link_missing"]);
    assert_eq!(Cabling::two_rails().without(&["leaf92"]).kinds(), ["switch_missing"]);
}

#[test]
fn many_ports_without_a_lid_are_one_finding() {
    let text = (1..=12).fold(Cabling::two_rails().text(), |text, lid| {
        text.replace(&format!("lid {lid} lmc"), "lid 0 lmc")
    });
    let findings = &check(&text)["findings"];
    assert_eq!(column(findings, "kind"), ["lid_missing"]);
    assert!(findings[0]["summary"].as_str().unwrap().starts_with("12 ports have no LID"));
}
