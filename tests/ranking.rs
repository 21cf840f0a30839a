//! `sweep --sort` and `sweep --groups`, as a user runs them.

use std::process::Command;

use serde_json::{Value, json};

const FAULTS: &str = r#"
clock = "virtual"
fault = [
    { kind = "errors", on = "leaf002:3", counter = "rcv_errors", per_second = 5 },
    { kind = "silent", on = "cn00007", to = "counters" },
    { kind = "flow", on = "cn0000[2-5]", to = "cn00040" },
    { kind = "describe", on = "cn00009", text = "=1+1\u001b[2J" },
]"#;

const SETTINGS: &str = r#"
[scores]
thresholds = { integrity = 10000 }
groups = { job = ["cn[00002-00005,00999]"] }
virtual_fabrics = { mpi = [0], everything = [0, 15] }
"#;

fn run(fabric: &str, line: &str) -> (i32, String, String) {
    let desk = tempfile::tempdir().unwrap();
    std::fs::write(desk.path().join("s.toml"), format!("fabric = '{fabric}'{FAULTS}")).unwrap();
    std::fs::write(desk.path().join("c.toml"), SETTINGS).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_fabwatch"))
        .args(format!("sweep --sim s.toml {line}").split(' '))
        .current_dir(desk.path())
        .output()
        .unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    (output.status.code().unwrap(), out, err)
}

fn document(fabric: &str, line: &str) -> Value {
    let (_, out, err) = run(fabric, &format!("{line} --config c.toml --format json"));
    serde_json::from_str(&out).unwrap_or_else(|error| panic!("{error}: {err}"))
}

#[test]
fn the_planted_faults_rank_first_on_both_technologies() {
    for fabric in ["ib:72", "opa:72"] {
        let worst = document(fabric, "--sort integrity --top 3");
        let first = &worst["links"][0]["a"];
        assert_eq!((&first["label"], &first["port"]), (&json!("leaf002"), &json!(3)));
        assert!(first["scores"]["integrity"].as_u64().unwrap().abs_diff(5000) <= 500, "{first}");
        assert_eq!((worst["links"].as_array().unwrap().len(), &worst["unknown"]), (3, &json!(1)));
        assert_eq!(worst["group"]["internal_categories"]["integrity"]["buckets"][4], 0);

        let busiest = &document(fabric, "--top 1 --group hosts")["links"][0];
        assert!(busiest["b"]["name"].as_str().unwrap().starts_with("cn00040"), "{busiest}");
        assert!(busiest["a"]["utilization"].as_f64() > Some(0.95));

        let job = document(fabric, "--sort stall --group job");
        assert_eq!((&job["total"], &job["missing"]), (&json!(4), &json!("cn00999")));
        assert!(job["links"][3]["a"]["stall"].as_f64() > Some(0.05), "{job}");

        let silent = &document(fabric, "--only no_response")["links"][0];
        let end = if silent["a"]["status"] == "ok" { &silent["b"] } else { &silent["a"] };
        assert_eq!(
            (&end["reason"], &end["scores"]["integrity"]),
            (&json!("timeout"), &Value::Null)
        );
    }
}

#[test]
fn virtual_fabrics_count_their_own_lanes() {
    let groups = document("opa:72", "--groups");
    let sent = |stats: &Value| stats["internal"]["bytes_per_second"]["total"].as_f64().unwrap();
    assert!((sent(&groups["virtual_fabrics"][1]) / sent(&groups["groups"][0]) - 1.0).abs() < 0.01);
    assert!(sent(&document("opa:72", "--virtual-fabric vl15")["group"]) < 1e6);
    assert_eq!(document("opa:72", "--virtual-fabric mpi")["shared_with"], json!(["everything"]));
    let says_why = |line| run("opa:72", line).1.contains("No port here has a lane of");
    assert!(says_why("--virtual-fabric vl7") && !says_why("--virtual-fabric vl0"));
}

#[test]
fn tables_and_csv_keep_names_as_text_and_one_header() {
    let (_, table, _) = run("ib:72", "--top 0");
    assert!(table.contains("=1+1\\u{1b}[2J") && table.contains("no_response (timeout)"), "{table}");
    let (_, csv, _) = run("ib:72", "--top 0 --count 3 --format csv");
    assert_eq!((csv.lines().count(), csv.matches(",'=1+1").count()), (1 + 2 * 144, 2));
    let (_, csv, _) = run("ib:72", "--groups --format csv");
    assert_eq!(csv.lines().count(), 1 + 6, "{csv}");
    assert!(run("ib:72", "--groups").1.contains("5.00k (1)"));
}

#[test]
fn what_cannot_be_ranked_is_refused() {
    for (line, cure) in [
        ("--sort bubble", "InfiniBand has no counters for bubble"),
        ("--sort speed", "utilization, idle"),
        ("--group storage", "one of all, hosts, switches"),
        ("--virtual-fabric vl0", "only Omni-Path"),
    ] {
        let (status, out, err) = run("ib:72", line);
        assert!(status == 2 && out.is_empty() && err.contains(cure), "{line}: {err}");
    }
}
