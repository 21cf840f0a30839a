//! Every file that records or plans a fabric. The reader tells the format from the content.
#![no_main]

use std::fs;
use std::io::sink;
use std::sync::LazyLock;
use std::time::Duration;

use fabwatch_formats::saved::{self, Contents, Recording};
use fabwatch_formats::{comparison, csv, json, snapshot, text_file};
use fabwatch_fuzz::{accepted, fabric, in_repository, outputs};
use fabwatch_health::{check_plan, diff, plan_contradiction};
use fabwatch_model::{Assessment, Plan, Snapshot, Source, Technology};
use fabwatch_sim::{Scenario, Sim};

/// What a file is compared with.
static KNOWN: LazyLock<Snapshot> = LazyLock::new(|| known().into_snapshot());

/// Tables and modules of the known fabric.
const ADDITIONS: [&str; 5] = [
    "dump_ucast_routes: Switch 0x00000000000000a0\n0x0001 : 001 : 01\n0x0002 : UNREACHABLE\n",
    "Unicast lids [0-3] of switch Lid 3 guid 0x00000000000000a0 (leaf):\n0x0001 002 : (gpu1)\n1 lids dumped\n",
    "Switch 0x00000000000000a0\n0xC000 : 0x001 0x002\n",
    "Switch 0x00000000000000a0, base LID 3\n1 2 : 0 1 2 3 4 5 6 7 0 1 2 3 4 5 6 7\n0x00000000000000b0 2 1\n",
    "Port=1 Lid=0x0003 GUID=0x00000000000000a0 Port Name=leaf/P1\nSN: X1\nLength: 3 m\nTemperature: 51C\n\
     RX1 Power: -2.1 dBm\nTX1 Bias: 7.5 mA\nAlarmTemperatureHighThresh: 80C\nRXPowerLowThresh: 65530\n",
];

fn known() -> Recording {
    let text = include_str!("../../../crates/formats/tests/files/fabric.db_csv");
    let Ok(Contents::Fabric(recording)) = saved::parse(text) else { unreachable!() };
    recording
}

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
    if input.starts_with(b"PK") {
        let workbook = tempfile::NamedTempFile::new().unwrap();
        fs::write(&workbook, input).unwrap();
        if let Some(Contents::Plan(plan, _)) = accepted(saved::open(workbook.path())) {
            use_plan(&plan);
        }
        return;
    }
    let Some(text) = accepted(text_file::read_from(input, 1)) else { return };
    match saved::parse(&text) {
        Ok(Contents::Fabric(it)) if it.topology.port_slots() > outputs::MAX_PORTS => {}
        Ok(addition) if addition.is_addition() => {
            let mut recording = known();
            accepted(recording.add(addition));
            use_fabric(&recording.into_snapshot());
        }
        Ok(Contents::Fabric(recording)) => use_fabric(&recording.into_snapshot()),
        Ok(Contents::Plan(plan, _)) => use_plan(&plan),
        Ok(Contents::Tables(_)) => unreachable!(),
        Err(error) => assert!((1..=text.lines().count() + 1).contains(&error.line), "{error}"),
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let fixtures = fs::read_dir(in_repository("crates/formats/tests/files")).unwrap();
    let mut seeds = Vec::from_iter(fixtures.map(|file| fs::read(file.unwrap().path()).unwrap()));
    seeds.extend(ADDITIONS.map(Vec::from));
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
