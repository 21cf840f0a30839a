//! Routes, ticks and FEC counters as other programs read them, and the real NDR dump.

use super::served::Served;
use super::*;

const DUMP: &str = "ibdiagnet2-ndr.db_csv.gz";

/// The exit port of each hop and the GUID beyond it, from lines like `[19] -> switch port {0x…}[1]`.
fn traced(text: &str) -> Vec<(u64, String)> {
    let hop = |line: &str| {
        let (exit, rest) = line.strip_prefix('[')?.split_once("] -> ")?;
        Some((exit.parse().ok()?, rest.split(['{', '}']).nth(1)?[..17].to_owned()))
    };
    text.lines().filter_map(hop).collect()
}

/// The same. A host's port GUID differs from its node's in the last digit, which is left out.
fn hops(route: &Value) -> Vec<(u64, String)> {
    let hop = |hop: &Value| {
        (
            hop["from"]["port"].as_u64().unwrap(),
            hop["to"]["guid"].as_str().unwrap()[..17].to_owned(),
        )
    };
    route["hops"].as_array().unwrap().iter().map(hop).collect()
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn paths_through_opensms_tables_are_those_of_ibtracert() {
    let ibsim = Ibsim::fat_tree(&[], 144);
    for (a, b) in [(1, 2), (3, 144), (70, 19), (130, 64)] {
        let (status, ours) = ibsim.fabwatch(&["path", &host(a), &host(b), "--interval", "0"]);
        let routes = &ours["routes"];
        let [to, from] = [0, 1].map(|way| routes[way]["lid"].to_string());
        for (route, ends) in [(&routes[0], [&from, &to]), (&routes[1], [&to, &from])] {
            let theirs = traced(&ibsim.run(&["ibtracert", ends[0], ends[1]]));
            assert!(theirs.len() >= 2);
            assert_eq!((status, hops(route)), (0, theirs));
        }
    }
}

#[test]
#[ignore = "needs infiniband-diags"]
fn ibtracert_and_perfquery_read_of_our_simulator_what_we_do() {
    let served = Served::start(
        "fabric = 'ib:54'\nload = 0\nfault = [
            { kind = 'degrade', on = 'leaf002:5', speed = 'FDR' },
            { kind = 'count', on = 'leaf002:5', counter = 'symbol_errors', add = 1234 },
        ]",
        &[],
    );
    let json = |line: &str| {
        serde_json::from_str::<Value>(&served.run(&format!("fabwatch {line} --format json")))
            .unwrap()
    };
    let ours = json("path 23 50 --interval 0");
    let theirs = traced(&served.run("ibtracert 23 50"));
    assert_eq!((theirs.len(), hops(&ours["routes"][0])), (4, theirs));

    let field = |text: &str, name: &str| {
        let line = text.lines().find(|line| line.starts_with(&format!("{name}:"))).unwrap();
        line.rsplit('.').next().unwrap().to_owned()
    };
    let fec = &ours["findings"][0]["evidence"]["ends"][0]["fec"]["totals"];
    let theirs = served.run("perfquery -T 56 5");
    assert_eq!(field(&theirs, "FECUncorrectableBlockCtrLane3"), "1234");
    assert_eq!(fec["uncorrectable_blocks"], 1234);
    assert_eq!(
        field(&theirs, "FECCorrectableBlockCtrLane3"),
        fec["corrected_on_lane"]["3"].to_string()
    );
    assert_eq!(field(&served.run("perfquery -c 56 5"), "Tick"), "0x1f");
}

#[test]
#[ignore = "needs the real fabrics' files"]
fn the_real_ndr_dump_and_its_live_twin_rank_the_same_nine_cables_first() {
    let run = |source: &str, format: &str| {
        let mut command = Command::new(FABWATCH);
        let output = command
            .args(["check", "--format", format, source])
            .arg(real_file(DUMP))
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stdout).unwrap()
    };
    let worst = [
        "27 mlx5_11",
        "7 mlx5_3",
        "8 mlx5_0",
        "1 mlx5_3",
        "10 mlx5_0",
        "25 mlx5_9",
        "24 mlx5_10",
        "5 mlx5_3",
        "20 mlx5_1",
    ];
    for source in ["--from", "--sim"] {
        let report: Value = serde_json::from_str(&run(source, "json")).unwrap();
        let (cables, others) = report["findings"].as_array().unwrap().split_at(worst.len());
        for (finding, name) in cables.iter().zip(worst) {
            assert_eq!(
                [&finding["kind"], &finding["evidence"]["basis"], &finding["ports"][0]["name"]],
                ["bad_cable", "lifetime_total", &format!("is-north-7-compute-{name}")]
            );
            assert!(finding["ports"][1]["panel"].is_string());
        }
        assert!(others.iter().all(|finding| finding["kind"] == "counter_saturated"));
    }
    let table = run("--from", "table");
    let ranking = table.lines().take_while(|line| !line.contains("counter_saturated"));
    let screen_lines: usize = ranking.map(|line| line.chars().count().div_ceil(80).max(1)).sum();
    assert!(screen_lines <= 24 && table.contains("Judged lifetime totals"), "{table}");
}
