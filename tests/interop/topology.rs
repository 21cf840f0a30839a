use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use super::*;

/// Every node and each end of every link, from ibnetdiscover's text, without our own reader.
pub fn their_facts(text: &str) -> BTreeSet<String> {
    let (mut facts, mut node) = (BTreeSet::new(), "");
    for line in text.lines() {
        let quoted: Vec<&str> = line.split('"').collect();
        let words: Vec<&str> = line.split_whitespace().collect();
        let number = |text: &str| text.split(['[', ']']).nth(1).unwrap().to_owned();
        if let Some((_, kind)) = [("Switch", "switch"), ("Ca", "host"), ("Rt", "router")]
            .into_iter()
            .find(|(word, _)| words.first() == Some(word))
        {
            node = &quoted[1][2..];
            facts.insert(format!("0x{node} {kind} {} {}", words[1], quoted[3]));
        } else if line.starts_with('[') {
            facts.insert(format!(
                "0x{node}:{} 0x{}:{} {}",
                number(quoted[0]),
                &quoted[1][2..],
                number(quoted[2]),
                words.last().unwrap()
            ));
        }
    }
    facts
}

pub fn our_facts(topology: &Value) -> BTreeSet<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let nodes = topology["nodes"].as_array().unwrap().iter();
    let nodes = nodes.map(|node| {
        format!(
            "{} {} {} {}",
            text(&node["guid"]),
            text(&node["kind"]),
            node["ports"],
            text(&node["description"])
        )
    });
    let ends = topology["links"].as_array().unwrap().iter().flat_map(|link| {
        let end = |name: &str| format!("{}:{}", text(&link[name]["guid"]), link[name]["port"]);
        [("a", "b"), ("b", "a")].map(|(near, far)| {
            format!("{} {} {}x{}", end(near), end(far), link["width"], text(&link["speed"]))
        })
    });
    nodes.chain(ends).collect()
}

#[track_caller]
pub fn assert_same(ours: &BTreeSet<String>, theirs: &BTreeSet<String>) {
    assert!(
        ours == theirs,
        "{:#?}",
        ours.symmetric_difference(theirs).take(10).collect::<Vec<_>>()
    );
}

/// We see what ibnetdiscover sees; and ibsim, given what we write, is the same fabric again.
fn assert_agreement(fabric: &Ibsim, nodes: usize, links: usize) {
    let theirs = their_facts(&fabric.run(&["ibnetdiscover"]));
    assert_eq!(theirs.len(), nodes + 2 * links);
    assert_same(&our_facts(&fabric.fabwatch(&["topology"]).1), &theirs);

    let written = fabric.path("written.net");
    fs::write(&written, fabric.run(&[FABWATCH, "topology", "--format", "ibnetdiscover"])).unwrap();
    assert_same(&their_facts(&Ibsim::start(&[], &written).run(&["ibnetdiscover"])), &theirs);
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn a_fat_tree_agrees_with_ibnetdiscover() {
    assert_agreement(&Ibsim::fat_tree(&[], 648), 702, 1296);
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn every_width_and_every_speed_that_ibsim_has_agrees_with_ibnetdiscover() {
    let mut text = "devid=0xcf08\nswitchguid=0x10\nSwitch 36 \"hub\"\n".to_owned();
    let speeds = ["SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR"];
    let rates: Vec<String> = speeds
        .iter()
        .flat_map(|speed| [1, 2, 4, 8, 12].map(|width| format!("{width}x{speed}")))
        .collect();
    for (port, rate) in (1..).zip(&rates) {
        text += &format!("[{port}] \"h{port}\"[1] # \"h\" lid 0 {rate}\n");
    }
    for (port, rate) in (1..).zip(&rates) {
        text += &format!(
            "\ndevid=0x1017\ncaguid={:#x}\nCa 1 \"h{port}\" # \"h{port}\"\n[1] \"hub\"[{port}] # lid 0 lmc 0 \"hub\" lid 0 {rate}\n",
            256 * port
        );
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let fabric = Ibsim::start(&[], file.path());
    let theirs = their_facts(&fabric.run(&["ibnetdiscover"]));
    assert!(rates.iter().all(|rate| theirs.iter().any(|fact| fact.ends_with(&format!(" {rate}")))));
    assert_same(&our_facts(&fabric.fabwatch(&["topology"]).1), &theirs);
}

const REAL_FABRICS: [(&str, usize, usize); 4] = [
    ("netdiscover-2007-grouping.txt", 6, 7),
    ("netdiscover-fdr10-qdr.txt", 152, 192),
    ("netdiscover-ndr-dgx.txt", 622, 1114),
    ("netdiscover-warning-loopback.txt", 8, 10),
];

#[test]
#[ignore = "needs ibsim, OpenSM, infiniband-diags and the real fabrics' files"]
fn real_fabrics_agree_with_ibnetdiscover() {
    for (name, nodes, links) in REAL_FABRICS {
        assert_agreement(&Ibsim::start(&[], &real_file(name)), nodes, links);
    }
}

#[test]
#[ignore = "needs the real fabrics' files"]
fn real_files_are_read_and_simulated_as_they_are_written() {
    let facts = |arguments: &[&str]| {
        let output = Command::new(FABWATCH)
            .args(["topology", "--format", "json"])
            .args(arguments)
            .output()
            .unwrap();
        our_facts(&serde_json::from_slice(&output.stdout).unwrap())
    };
    for (name, nodes, links) in REAL_FABRICS {
        let path = real_file(name).display().to_string();
        let ours = facts(&[&path]);
        assert_eq!(ours.len(), nodes + 2 * links);
        assert_same(&facts(&["--sim", &path]), &ours);
        // In the file of 2007 the ends of two links disagree, and we take the narrower.
        assert_eq!(
            ours.difference(&their_facts(&fs::read_to_string(&path).unwrap())).count(),
            if name.contains("2007") { 2 } else { 0 }
        );
    }
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn repeated_sweeps_follow_links_and_lids() {
    let fabric = Ibsim::fat_tree(&["--keep-sm"], 36);
    let mut sweeps = fabric.sweep_for_ever(&["--interval", "300ms"]);
    assert_eq!(ports(&sweeps.nth_from_now(1)).len(), 144);

    fabric.console(&format!("Unlink \"S-{}\"[25]", &LEAF2[2..]));
    // The request that is lost there takes longer to time out than this interval.
    assert!(find_port(&sweeps.nth_from_now(3), LEAF2, 25).is_none());
    fabric.console(&format!("Unlink \"S-{}\"[5]", &LEAF1[2..]));
    assert_eq!(ports(&sweeps.nth_from_now(2)).len(), 140);
    fabric.console(&format!("Baselid \"H-{}\"[1] 100", &host(20)[2..]));
    assert_eq!(find_port(&sweeps.nth_from_now(2), &host(20), 1).unwrap()["lid"], 100);
    assert_eq!(sweeps.interrupt(), Some(130));
}

#[test]
#[ignore = "needs the real fabrics' files"]
fn on_a_real_cluster_the_topology_checks_cost_at_most_a_tenth_more() {
    let directory = tempfile::tempdir().unwrap();
    let scenario = directory.path().join("dgx.toml");
    fs::write(
        &scenario,
        format!("clock = 'virtual'\nfabric = '{}'", real_file("netdiscover-ndr-dgx.txt").display()),
    )
    .unwrap();
    let output = Command::new(FABWATCH)
        .args(["sweep", "--count", "14", "--format", "json", "--sim"])
        .arg(&scenario)
        .output()
        .unwrap();
    let mut mads: Vec<u64> = output
        .stdout
        .lines()
        .skip(1)
        .map(|line| {
            serde_json::from_str::<Value>(&line.unwrap()).unwrap()["stats"]["mads_sent"]
                .as_u64()
                .unwrap()
        })
        .collect();
    // The second sweep also asks each of the 622 nodes, once, for the unit of its wait.
    mads[0] -= 622;
    assert!(
        mads.len() == 13 && mads.iter().all(|mads| (4456..=4456 + 445).contains(mads)),
        "{mads:?}"
    );
}
