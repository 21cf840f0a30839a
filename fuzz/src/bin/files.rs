//! Every file that records or plans a fabric. The reader tells the format from the content.
#![no_main]

use std::fs;
use std::io::sink;
use std::sync::LazyLock;
use std::time::Duration;

use fabwatch_formats::saved::{self, Contents};
use fabwatch_formats::{comparison, csv, json, snapshot, text_file};
use fabwatch_fuzz::{accepted, fabric, in_repository, outputs};
use fabwatch_health::{check_plan, diff, plan_contradiction};
use fabwatch_model::{Source, Plan, Assessment, Snapshot, Technology};
use fabwatch_sim::{Scenario, Sim};

/// What a file is compared with.
static KNOWN: LazyLock<Snapshot> = LazyLock::new(|| {
    let text = fs::read_to_string(in_repository("crates/formats/tests/files/fabric.db_csv"));
    let Ok(Contents::Fabric(recording)) = saved::parse(&text.unwrap()) else { unreachable!() };
    recording.into_snapshot()
});

fn use_fabric(snapshot: &Snapshot) {
    outputs::use_snapshot(snapshot);
    diff(&KNOWN.topology, &snapshot.topology);
    check_plan(&Plan::of_topology(&KNOWN.topology), snapshot, &mut Assessment::default());
    if snapshot.topology.technology == KNOWN.topology.technology {
        outputs::use_snapshot(&snapshot.clone().following(&KNOWN, Duration::from_secs(60)));
    }
    accepted(Sim::new((*snapshot.topology).clone(), &Scenario::default()));
}

fn use_plan(plan: &Plan) {
    check_plan(plan, &KNOWN, &mut Assessment::default());
    let contradiction = plan_contradiction(plan);
    comparison::write_plan_json(&mut sink(), &Source::Host, plan, contradiction.as_ref()).unwrap();
    comparison::write_plan_csv(&mut sink(), &Source::Host, plan).unwrap();
    if let Ok(topology) = plan.to_topology() {
        accepted(Sim::new(topology, &Scenario::default()));
    }
}

fn run(input: &[u8]) {
    let Some(text) = accepted(text_file::read_from(input, 1)) else { return };
    match saved::parse(&text) {
        Ok(Contents::Fabric(it)) if it.topology.port_slots() > outputs::MAX_PORTS => {}
        Ok(Contents::Fabric(recording)) => use_fabric(&recording.into_snapshot()),
        Ok(Contents::Plan(plan, _)) => use_plan(&plan),
        Ok(Contents::Tables(_)) => {}
        Err(error) => assert!((1..=text.lines().count() + 1).contains(&error.line), "{error}"),
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let fixtures = fs::read_dir(in_repository("crates/formats/tests/files")).unwrap();
    let mut seeds = Vec::from_iter(fixtures.map(|file| fs::read(file.unwrap().path()).unwrap()));
    for swept in Technology::ALL.map(fabric::snapshot) {
        let [mut document, mut table] = [Vec::new(), Vec::new()];
        json::write_topology(&mut document, &Source::Host, &swept.topology, None).unwrap();
        csv::write_topology(&mut table, &Source::Host, &swept.topology).unwrap();
        let directory = tempfile::tempdir().unwrap();
        let packed = directory.path().join("snapshot.gz");
        snapshot::save(&packed, &Source::Host, &swept).unwrap();
        seeds.extend([document, table, fs::read(packed).unwrap()]);
    }
    let merged =
        "\u{FEFF}Source;;;Destination;\r\nHost;HCA;Port;Switch;Port\r\na;mlx5_0;1;b;1/4/1\r\n";
    seeds.push(merged.encode_utf16().flat_map(u16::to_le_bytes).collect());
    seeds.push(merged.into());
    seeds.push("100g,,,,c7,,1,FI,a hfi1_0,Blade 1_Port 2/3,SW,b\n".into());
    seeds
}

libfuzzer_sys::fuzz_target!(init: fabwatch_fuzz::plant(seeds), |input: &[u8]| run(input));
