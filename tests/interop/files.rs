//! The readers, on real fabrics' files and on what other people's programs write.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::ibsim::{FABWATCH, Ibsim};
use crate::{LEAF1, host, real_file};

/// The exit status and the document.
fn run(arguments: &[&str]) -> (i32, Value) {
    let output =
        Command::new(FABWATCH).args(arguments).args(["--format", "json"]).output().unwrap();
    let document = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{arguments:?}: {}", String::from_utf8_lossy(&output.stderr)));
    (output.status.code().unwrap(), document)
}

fn real(name: &str) -> String {
    real_file(name).display().to_string()
}

/// Switches, hosts, routers and links.
fn counts(topology: &Value) -> Vec<String> {
    let nodes = topology["nodes"].as_array().unwrap();
    let kinds = ["switch", "host", "router"]
        .map(|kind| nodes.iter().filter(|node| node["kind"] == kind).count());
    kinds
        .into_iter()
        .chain([topology["links"].as_array().unwrap().len()])
        .map(|count| count.to_string())
        .collect()
}

#[test]
#[ignore = "needs the real fabrics' files"]
fn real_files_give_the_counts_that_were_made_without_us() {
    let table = fs::read_to_string(real_file("expected.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = table.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    let omni_path = [
        ["omnipath/linksum_swd06.csv", "", "18", "0", "0", "288"],
        ["omnipath/linksum_swd24.csv", "", "72", "0", "0", "1152"],
        ["omnipath/snapshot-synthetic.xml", "", "1", "2", "0", "2"],
    ];
    assert!(rows.len() > 10);
    for row in rows
        .iter()
        .map(Vec::as_slice)
        .chain(omni_path.iter().map(|row| &row[..]))
        .filter(|row| row[2] != "-")
    {
        assert_eq!(counts(&run(&["topology", &real(row[0])]).1), row[2..6], "{}", row[0]);
        // These two contradict themselves, and so cannot be built.
        if !["plan-cabling.csv", "ports-hdr-split.txt"].contains(&row[0]) {
            assert_eq!(
                counts(&run(&["topology", "--sim", &real(row[0])]).1),
                row[2..6],
                "{}",
                row[0]
            );
            let report = run(&[
                "check",
                "--interval",
                "10ms",
                "--sim",
                &real(row[0]),
                "--plan",
                &real(row[0]),
            ])
            .1;
            assert_eq!(report["plan"]["cables_in_place"].to_string(), row[5], "{}", row[0]);
        }
    }
    assert_eq!(
        run(&["topology", &real("plan-cabling.csv")]).1["contradictions"].as_array().unwrap().len(),
        40
    );
}

#[test]
#[ignore = "needs the real fabrics' files"]
fn real_dump_and_its_twin_rank_the_same_nine_cables() {
    let dump = real("ibdiagnet2-ndr.db_csv.gz");
    let ranked = |arguments: &[&str]| {
        let report = run(arguments).1;
        let findings = report["findings"].as_array().unwrap().iter();
        Vec::from_iter(
            findings.take_while(|it| it["kind"] == "bad_cable").map(|it| it["ports"].clone()),
        )
    };
    let from_file = ranked(&["check", "--from", &dump]);
    assert_eq!((from_file.len(), &from_file[0][1]["panel"]), (9, &"1/14/1".into()));
    assert_eq!(ranked(&["check", "--interval", "100ms", "--sim", &dump]), from_file);
    assert_eq!(run(&["diff", &dump, "--sim", &dump]).0, 0);
}

#[test]
#[ignore = "needs opareport and the real fabrics' files"]
fn real_opareport_writes_a_snapshot_and_a_plan_that_we_read() {
    let (sample, directory) =
        (real("omnipath/snapshot-synthetic.xml"), tempfile::tempdir().unwrap());
    let [snapshot, plan] = ["snapshot", "topology"].map(|report| {
        let output = Command::new("/usr/sbin/opareport")
            .args(["-X", &sample, "-o", report])
            .output()
            .unwrap();
        let path = directory.path().join(report);
        fs::write(&path, [output.stderr, output.stdout].concat()).unwrap();
        path.display().to_string()
    });
    assert_eq!(run(&["diff", &sample, &snapshot]).0, 0);
    let report = run(&["check", "--from", &snapshot, "--plan", &plan]).1;
    assert_eq!(report["plan"]["cables_in_place"], 2);
    assert!(report["findings"][0]["summary"].as_str().unwrap().contains("lost 1 of its 4 lanes"));
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn every_form_of_ibnetdiscover_and_iblinkinfo_is_the_fabric_that_we_discover() {
    let (fabric, directory) = (Ibsim::fat_tree(&[], 36), tempfile::tempdir().unwrap());
    let path = directory.path().join("saved").display().to_string();
    for flags in
        [&[][..], &["--grouping"], &["--full", "--show"], &["--ports"], &["--ports", "--show"]]
    {
        let output = fabric.command(&[&["ibnetdiscover"], flags].concat()).output().unwrap();
        fs::write(&path, [output.stderr, output.stdout].concat()).unwrap();
        assert_eq!(counts(&run(&["topology", &path]).1), ["4", "36", "0", "72"], "{flags:?}");
        assert_eq!(fabric.fabwatch(&["diff", &path]).0, 0, "{flags:?}");
    }
    for flags in [&[][..], &["--line"], &["--additional"], &["--line", "--additional"]] {
        fs::write(&path, fabric.run(&[&["iblinkinfo"], flags].concat())).unwrap();
        assert_eq!(counts(&run(&["topology", &path]).1), ["4", "36", "0", "72"], "{flags:?}");
        assert_eq!(fabric.fabwatch(&["diff", &path]).0, 0, "{flags:?}");
        assert_eq!(run(&["check", "--from", &path]).1["findings"], json!([]), "{flags:?}");
    }
    fabric.console("Unlink \"S-248a070301000002\"[25]");
    let (status, diff) = fabric.fabwatch(&["diff", &path]);
    assert_eq!(
        (status, &diff["changes"][0]["kind"], &diff["changes"][1]),
        (1, &"link_removed".into(), &Value::Null)
    );
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn every_form_of_ibqueryerrors_blames_the_ports_that_we_blame() {
    let (fabric, directory) = (Ibsim::fat_tree(&[], 36), tempfile::tempdir().unwrap());
    let path = directory.path().join("saved").display().to_string();
    fabric.plant('S', LEAF1, 3, "PortCounters.PortRcvErrors", 7000);
    fabric.plant('H', &host(9), 1, "PortCounters.SymbolErrorCounter", 5000);
    let blamed = |report: Value| {
        let findings = report["findings"].as_array().unwrap().iter();
        Vec::from_iter(findings.map(|it| {
            let port = &it["ports"][0];
            json!([it["kind"], port["name"], port["port"], it["evidence"]["count"]])
        }))
    };
    let mut live = blamed(fabric.fabwatch(&["check", "--interval", "100ms"]).1);
    live.retain(|finding| finding[0] == "bad_cable");
    assert_eq!(live.len(), 2);
    for flags in [&[][..], &["--report-port"], &["--report-port", "--data", "--details"]] {
        // Its status is 1 when it finds errors.
        let output = fabric.command(&[&["ibqueryerrors", "--skip-sl"], flags].concat()).output();
        fs::write(&path, output.unwrap().stdout).unwrap();
        assert_eq!(blamed(run(&["check", "--from", &path]).1), live, "{flags:?}");
    }
}

#[test]
#[ignore = "needs the real fabrics' files"]
fn real_net_dump_is_the_fabric_of_its_db_csv() {
    let [net_dump, db_csv] =
        ["net_dump", "db_csv"].map(|name| real(&format!("ibdiagnet2-ndr.{name}.gz")));
    assert_eq!(run(&["topology", &net_dump]).1["links"], run(&["topology", &db_csv]).1["links"]);
    let fabric = &run(&["check", "--from", &net_dump]).1["fabric"];
    assert_eq!([&fabric["switches"], &fabric["hosts"], &fabric["adapters"]], [9, 32, 256]);
}
