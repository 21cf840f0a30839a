//! The binary as a user runs it, on the simulator.

mod coverage;
mod design;
mod design_dumps;
mod diagnosis;
mod doctor;
mod dumps;
mod files;
mod generate;
mod history;
mod jobs;
mod lookups;
mod manual;
mod omni_path;
mod physical;
mod pins;
mod plans;
mod routes;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A directory of the user's files, in which commands run.
struct Desk(TempDir);

#[derive(Debug)]
struct Run {
    status: i32,
    out: String,
    err: String,
}

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Has `s.toml`: 36 hosts in virtual time, with these faults.
    fn with_faults(faults: &[&str]) -> Self {
        Self::with_fabric("ib:36", faults)
    }

    fn with_fabric(fabric: &str, faults: &[&str]) -> Self {
        let faults: String = faults
            .iter()
            .map(|fault| format!("[[fault]]\n{}\n", fault.replace("; ", "\n")))
            .collect();
        let desk = Self::new();
        desk.write("s.toml", format!("fabric = '{fabric}'\nclock = 'virtual'\n{faults}"));
        desk
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fabwatch"));
        command
            .args(line.split_whitespace())
            .current_dir(self.0.path())
            .env_remove("FABWATCH_M_KEY");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, line: &str) -> Run {
        self.run_with_input(line, "")
    }

    fn run_with_input(&self, line: &str, input: &str) -> Run {
        let mut child = self.command(line).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { status: output.status.code().unwrap(), out, err }
    }

    /// The last document.
    fn json(&self, line: &str) -> Value {
        let run = self.run(&format!("{line} --format json"));
        serde_json::from_str(run.out.lines().last().unwrap_or_else(|| panic!("{line}: {run:?}")))
            .unwrap()
    }
}

fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[key]).collect()
}

/// The one finding of `report`, which is of this kind and says these words.
#[track_caller]
fn only_finding<'a>(report: &'a Value, kind: &str, words: &str) -> &'a Value {
    assert_eq!(column(&report["findings"], "kind"), [kind], "{:#}", report["findings"]);
    let finding = &report["findings"][0];
    assert!(finding["summary"].as_str().unwrap().contains(words), "no {words:?} in {finding:#}");
    finding
}

/// The state of one check.
fn checked<'a>(report: &'a Value, name: &str) -> &'a Value {
    &report["checked"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["state"]
}

#[test]
fn the_demo_prints_what_the_readme_shows() {
    let run = Desk::new().run("demo");
    assert_eq!((run.status, &*run.err), (0, ""));
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let shown = include_str!("../../README.md")
        .split("```text\n")
        .nth(1)
        .unwrap()
        .split("…")
        .next()
        .unwrap();
    assert!(shown.len() > 400 && words(&run.out).starts_with(&words(shown)), "{}", run.out);

    let report = Desk::new().json("demo");
    assert_eq!(
        column(&report["findings"], "kind"),
        ["bad_cable", "link_flapping", "link_missing", "link_degraded"]
    );
    assert_eq!(
        (&report["schema"], &report["status"], &report["source"]["simulated"]),
        (&json!(1), &json!("critical"), &json!(true))
    );
    assert_eq!(
        report["findings"][0]["ports"][0],
        json!({"guid": "0x248a070301000003", "port": 7, "name": "MF0;leaf003:MQM9700/U1", "panel": "1/4/1"})
    );
}

#[test]
fn check_exits_as_a_monitoring_plugin() {
    for (faults, status, start) in [
        (
            &[][..],
            0,
            "OK: nothing wrong in the simulated fabric s.toml (checked: links, counters, ",
        ),
        (&["kind = 'degrade'; on = '7'; width = 1"], 1, "WARNING: 1 warning"),
        (&["kind = 'flap'; on = '7'; at = 0.1; every = 0.5"], 2, "CRITICAL: 1 critical finding"),
    ] {
        let run = Desk::with_faults(faults).run("check --sim s.toml");
        assert!(run.status == status && run.out.starts_with(start), "{run:?}");
    }
    let partial = Desk::with_faults(&[]).run("check --sim s.toml --skip leaf001");
    let said = ["Watched 108 of 144 ports", "--skip left 36 ports unread."];
    assert!(said.iter().all(|words| partial.out.contains(words)), "{partial:?}");
    let unwatched = Desk::with_faults(&[]).run("check --sim s.toml --interval 0");
    assert!(unwatched.status == 3 && unwatched.out.starts_with("UNKNOWN"), "{unwatched:?}");
}

#[test]
fn bad_input_gets_its_place_its_cure_and_its_status() {
    let desk = Desk::with_faults(&["kind = 'silent'; on = 'nobody'"]);
    desk.write("typo.toml", "\nwindwo = 4");
    desk.write("later.toml", "version = 2\nnew_key = 1");
    desk.write("fault.toml", "fabric = 'ib:2'\n\n[[fault]]\nkind = 'loss'\nprobability = 5");
    let lists = format!("[{}]", "'n[1-200000]',".repeat(6));
    let silence = format!("[[silence]]\nreason = 'r'\nuntil = 2027-03-01\non = {lists}\n");
    desk.write("silences.toml", silence.repeat(2));
    desk.write("groups.toml", format!("[scores.groups]\na = {lists}\nb = {lists}"));
    desk.write("skip.toml", format!("skip = [{}]", "'n[1-200000]',".repeat(11)));
    desk.write("cut.net", "Switch 8 \"a\"\n[1] \"b\"[1]");
    desk.write("names", "0x1 one\nleaf two");
    for (line, status, expected) in [
        ("check --bogus", 3, "--bogus"),
        ("--sim ib:2 check", 3, "--sim"),
        ("check --from cut.net --interval 1h", 3, "one file has no interval"),
        ("clear --yes leaf001 7 --sim ib:36", 2, "for one port write leaf001:7"),
        ("query port-counters leaf1:7 --sim ib:2", 1, "no node is called \"leaf1\";"),
        ("serve --check-config --sim ib:2 --retain 6m", 2, "write 6min, or 180d"),
        ("serve --check-config --sim ib:2 --retain 1h --retain-detail 7d", 2, "shorter than"),
        ("serve --check-config --sim ib:2 --history names", 2, "names is a file"),
        ("serve --check-config --sim missing.toml", 1, "missing.toml"),
        ("serve --check-config --replay names", 2, "leave --replay out"),
        ("check --sim ib:0", 3, "1 to 45272 hosts"),
        ("demo --interval soon", 3, "like 2s"),
        ("", 2, "Usage"),
        ("sweep --sim ib:many", 2, "as in ib:648"),
        ("sweep --sim ib:2 -C mlx5_0", 2, "cannot be used with"),
        ("sweep --sim ib:2 --clear-at 75", 2, "at most 1"),
        ("sweep --sim ib:2 --window 0", 2, "from 1 to 512"),
        ("sweep --sim ib:2 --sl 16", 2, "from 0 to 15"),
        ("sweep --config typo.toml", 2, "typo.toml: line 2: unknown field `windwo`"),
        ("sweep --config later.toml", 2, "upgrade fabwatch"),
        ("sweep --config silences.toml", 2, "the silences name more than 2000000 nodes"),
        ("sweep --sim ib:2 --config groups.toml", 2, "the groups name more than 2000000 nodes"),
        ("sweep --config skip.toml", 2, "--skip name more than 2000000 nodes"),
        ("sweep --sim s.toml", 1, "s.toml: line 3: no node is called \"nobody\""),
        ("sweep --sim fault.toml", 1, "fault.toml: line 3: in this fault: 5 is not a share"),
        ("sweep --sim ib:2 --node-name-map names", 1, "names: line 2: \"leaf\" is not a GUID"),
        (
            "sweep --sim ib:2 --capture nowhere/x.pcap",
            1,
            "cannot create the capture nowhere/x.pcap",
        ),
        ("sweep -C no_such_adapter", 1, "`fabwatch demo`"),
        ("topology cut.net", 1, "cut.net: line 2: this cable leads to \"b\" port 1"),
        ("topology missing.net", 1, "missing.net: cannot read it"),
        ("topology .", 1, "it has no ibdiagnet2.db_csv"),
        ("topology /dev/zero", 1, "not a text file"),
        ("query bogus 1 --sim ib:2", 2, "port-counters"),
        ("query port-counters 0,1 --sim ib:2", 2, "give a LID"),
        ("query port-info leaf001:99 --sim ib:2", 1, "its ports are 1 to 36"),
        ("clear --yes nobody --sim ib:2", 1, "no node is called"),
    ] {
        let run = desk.run(line);
        assert!(
            run.status == status && run.out.is_empty() && run.err.contains(expected),
            "{line}: {run:?}"
        );
    }
}

#[test]
fn a_sweep_says_each_kind_of_unknown_in_every_format() {
    let desk = Desk::with_faults(&[
        "kind = 'agent'; on = '2'; counters = 'narrow'",
        "kind = 'count'; on = '2'; counter = 'link_downed'; add = 300",
        "kind = 'count'; on = '3'; counter = 'rcv_errors'; add = 9",
        "kind = 'foreign_clear'; on = '3'; wide = true; at = 5",
        "kind = 'silent'; on = '4'; to = 'counters'",
        "kind = 'errors'; on = '5'; counter = 'symbol_errors'; per_second = 2",
    ]);
    let line = "sweep --sim s.toml --count 2";
    let sweep = desk.json(line);
    let port = |lid: u32| {
        sweep["ports"].as_array().unwrap().iter().find(|port| port["lid"] == lid).unwrap()
    };
    assert!(
        port(2)["counters"].get("xmit_wait").is_none()
            && port(2)["rates"].get("link_downed").is_none()
    );
    assert_eq!(
        (
            &port(2)["counters"]["link_downed"],
            port(2)["saturated"].as_array().unwrap().last().unwrap()
        ),
        (&json!(255), &json!("link_downed"))
    );
    assert!(
        port(3)["cleared"].as_array().unwrap().contains(&json!("rcv_errors"))
            && port(3)["totals"]["rcv_errors"] == 9
    );
    assert_eq!(
        port(4),
        &json!({"guid": "0xb8599f0300000040", "port": 1, "lid": 4, "status": "no_response", "reason": "timeout", "saturated": [], "cleared": []})
    );
    assert_eq!(
        (
            &port(5)["counters"]["symbol_errors"],
            &port(5)["rates"]["symbol_errors"],
            &port(5)["rates"]["rcv_errors"]
        ),
        (&json!(21), &json!(2.0), &json!(0.0))
    );
    assert!(
        port(5)["counters"].as_object().unwrap().len() == 22
            && port(5)["time"].as_str().unwrap().ends_with('Z')
    );
    assert_eq!(
        (sweep["ports"].as_array().unwrap().len(), &sweep["stats"]["timeouts"]),
        (144, &json!(1))
    );

    let table = desk.run(line);
    for expected in [
        "link_downed 255 (saturated)",
        "rcv_errors 0 (cleared, total 9)",
        "no_response (timeout)",
        "symbol_errors 21 (+20)",
        "1 port gave no response",
    ] {
        assert!(table.status == 0 && table.out.contains(expected), "{expected}");
    }

    let csv = desk.run(&format!("{line} --format csv"));
    let rows: Vec<Vec<&str>> = csv.out.lines().map(|row| row.split(',').collect()).collect();
    let cell = |lid, name| {
        rows.iter().rfind(|row| row[4] == lid).unwrap()
            [rows[0].iter().position(|column| *column == name).unwrap()]
    };
    let cells = [
        ("2", "xmit_wait"),
        ("4", "symbol_errors"),
        ("4", "status"),
        ("5", "symbol_errors_per_second"),
        ("5", "simulated"),
    ];
    assert_eq!(
        (rows.len(), cells.map(|(lid, name)| cell(lid, name))),
        (289, ["", "", "no_response", "2", "true"])
    );
    assert!(
        cell("2", "saturated").ends_with("link_downed")
            && cell("3", "cleared").ends_with("rcv_errors")
            && csv.err.contains("cn00004")
    );
}

#[test]
fn a_topology_survives_the_trip_through_a_file() {
    let desk = Desk::new();
    desk.write("names", "\u{FEFF}0x248a070301000001 \"rack 1\"\r\n");
    let live = desk.json("topology --sim ib:36");
    let saved = desk.run("topology --sim ib:36 --format ibnetdiscover").out;
    desk.write("saved.net", saved.replace('\n', "\r\n"));
    let piped: Value =
        serde_json::from_str(&desk.run_with_input("topology - --format json", &saved).out).unwrap();
    for again in [desk.json("topology saved.net"), desk.json("topology --sim saved.net"), piped] {
        assert_eq!((&again["nodes"], &again["links"]), (&live["nodes"], &live["links"]));
    }
    let link = json!({"a": {"guid": "0x248a070301000001", "port": 1}, "b": {"guid": "0xb8599f0300000010", "port": 1}, "width": 4, "speed": "EDR", "gbps": 100.0});
    assert_eq!(
        (&live["technology"], &live["links"][0], column(&live["links"], "a").len()),
        (&json!("infiniband"), &link, 72)
    );
    for source in ["saved.net", "--sim ib:36"] {
        let named = desk.json(&format!("topology {source} --node-name-map names"));
        assert_eq!(
            (&named["nodes"][3]["name"], &named["nodes"][3]["description"]),
            (&json!("rack 1"), &json!("MF0;leaf001:MSB7800/U1"))
        );
    }
}

#[test]
fn a_hostile_name_stays_text_and_every_output_says_that_it_is_simulated() {
    let desk = Desk::with_faults(&[
        r#"kind = 'describe'; on = '7'; text = "=cmd(\"x\")\u001b[2J\n\u009b\u202e\\\"""#,
        "kind = 'degrade'; on = '7'; width = 1",
        "kind = 'silent'; on = '7'; to = 'counters'",
    ]);
    let commands = ["check", "sweep", "topology", "query node-description 7", "clear --yes hosts"];
    let lines = commands.iter().flat_map(|command| {
        ["table", "json", "csv"].map(|format| format!("{command} --format {format}"))
    });
    for line in
        lines.chain(["ibnetdiscover", "dot"].map(|format| format!("topology --format {format}")))
    {
        let run = desk.run(&format!("{line} --sim s.toml"));
        let all = format!("{}{}", run.out, run.err);
        assert!(all.contains("cmd(") && run.out.contains("simulated"), "{line}: {run:?}");
        assert!(
            !all.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && !all.contains("[2J\n"),
            "{line}"
        );
        assert!(
            !line.ends_with("csv") || !(run.out.contains(",=") || run.out.contains(",\"=")),
            "{line}"
        );
    }
    let name = "=cmd(\"x\")\u{1b}[2J\n\u{9b}\u{202e}\\\"";
    assert_eq!(
        desk.json("query nodedesc 7 --sim s.toml")["results"][0]["fields"]["description"],
        name
    );
    desk.write("saved.net", desk.run("topology --sim s.toml --format ibnetdiscover").out);
    assert_eq!(column(&desk.json("topology saved.net")["links"], "a").len(), 72);
}

#[test]
fn query_takes_names_guids_lids_and_routes_and_keeps_going_past_a_silent_one() {
    let desk = Desk::with_faults(&[
        "kind = 'count'; on = 'leaf002:3'; counter = 'rcv_errors'; add = 5",
        "kind = 'agent'; on = '9'; counters = 'wide_traffic'",
    ]);
    let results = &desk
        .json("query NodeInfo 20 0,1,19 999 cn00003 0xb8599f0300000041 leaf002 --sim s.toml")["results"];
    let guids = [
        "0xb8599f0300000140",
        "0x248a070302000001",
        "",
        "0xb8599f0300000030",
        "0xb8599f0300000040",
        "0x248a070301000002",
    ];
    assert_eq!(
        column(results, "fields")
            .iter()
            .map(|fields| fields["node_guid"].as_str().unwrap_or_default())
            .collect::<Vec<_>>(),
        guids
    );
    assert_eq!(results[2]["error"], "no response");

    let switch = &desk.json("query port-counters 38 --sim s.toml")["results"];
    assert_eq!((column(switch, "port").len(), &switch[2]["fields"]["rcv_errors"]), (36, &json!(5)));
    let lacking = &desk.json("query port-counters-extended 9 --sim s.toml")["results"][0]["fields"];
    assert_eq!(lacking.as_object().unwrap().len(), 8, "what the agent lacks is left out");
    assert_eq!(
        ["20 999", "999"]
            .map(|targets| desk.run(&format!("query node-info {targets} --sim s.toml")).status),
        [0, 1]
    );
}

/// How many performance Sets a capture holds.
fn sets(desk: &Desk) -> usize {
    fs::read(desk.0.path().join("c.pcap"))
        .unwrap()
        .windows(6)
        .filter(|bytes| *bytes == [1, 4, 1, 2, 0, 0])
        .count()
}

#[test]
fn nothing_is_cleared_without_consent() {
    let desk = Desk::with_faults(&["kind = 'count'; counter = 'symbol_errors'; add = 65000"]);
    for (line, input, status, expected_sets) in [
        ("check", "", 1, 0),
        ("sweep --count 3 --details", "", 0, 0),
        ("clear leaf001:3", "", 1, 0),
        ("clear leaf001:3", "n\n", 1, 0),
        ("clear leaf001:3", "Y\n", 0, 4),
        ("clear leaf001:3 cn00002 --yes", "", 0, 8),
        ("sweep --count 3 --clear-at 0.9", "", 0, 144),
    ] {
        let run = desk.run_with_input(&format!("{line} --sim s.toml --capture c.pcap"), input);
        assert_eq!((run.status, sets(&desk)), (status, expected_sets), "{line}: {}", run.err);
    }
}

#[test]
fn a_configuration_gives_settings_and_flags_win() {
    let desk = Desk::new();
    desk.write("etc/fabric.toml", "fabric = 'ib:4'\nclock = 'virtual'");
    desk.write(
        "etc/fabwatch.toml",
        "version = 1\nsim = 'fabric.toml'\nformat = 'json'\ncount = 3\nwindow = 7\ninterval = '1h'",
    );
    let run = desk.run("sweep --config etc/fabwatch.toml");
    assert!(run.out.lines().count() == 3 && run.out.contains("\"counters\":7"), "{}", run.err);
    let overridden = desk.json("sweep --config etc/fabwatch.toml --sim ib:2 --count 1 --window 9");
    assert_eq!(
        (&overridden["source"]["sim"], &overridden["stats"]["windows"]["counters"]),
        (&json!("ib:2"), &json!(9))
    );
}

#[test]
fn the_configuration_in_the_manual_names_every_flag_and_loads() {
    let manual = include_str!("../../docs/configuration.md");
    let desk = Desk::new();
    let help: String = ["sweep --help", "check --help"].map(|line| desk.run(line).out).concat();
    let keyless = manual.split("\n\n").find(|text| text.contains("have no key")).unwrap();
    let flags = help
        .split_whitespace()
        .filter_map(|word| word.trim_end_matches([',', '`']).strip_prefix("--"))
        .filter(|flag| *flag != "help" && !keyless.contains(&format!("`--{flag}`")));
    for key in flags.map(|flag| flag.replace('-', "_")) {
        assert!(
            manual.contains(&format!("\n{key} = ")) || manual.contains(&format!("\n# {key} = ")),
            "{key}"
        );
    }
    desk.write("all.toml", manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap());
    let run = desk.run("sweep --config all.toml --sim ib:2");
    assert_eq!((run.status, &*run.err), (0, ""));
}

#[test]
fn the_management_key_is_never_printed() {
    let desk = Desk::new();
    desk.write("s.toml", "fabric = 'ib:2'\nclock = 'virtual'\nm_key = 987654321");
    desk.write("good.toml", "m_key = '987654321'");
    desk.write("bad.toml", "m_key = 0x987654321z");
    desk.write("odd.toml", "m_key = [987654321]");
    for (settings, status) in [
        ("--m-key 987654321", 0),
        ("--config good.toml", 0),
        ("", 1),
        ("--m-key 987654321z", 2),
        ("--config bad.toml", 2),
        ("--config odd.toml", 2),
    ] {
        let run = desk.run(&format!("query port-info 1 --sim s.toml {settings}"));
        assert!(
            run.status == status && !format!("{run:?}").contains("987654321"),
            "{settings}: {run:?}"
        );
    }
    let help = desk.command("check --help").env("FABWATCH_M_KEY", "987654321").output().unwrap();
    assert!(!String::from_utf8(help.stdout).unwrap().contains("987654321"));
}

#[test]
fn a_closed_pipe_ends_the_program_quietly_and_ctrl_c_after_whole_documents() {
    let desk = Desk::new();
    for format in ["json", "csv", "table"] {
        let mut child = desk
            .command(&format!("sweep --sim ib:36 --count 0 --interval 0 --format {format}"))
            .spawn()
            .unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
    }

    let mut child =
        desk.command("sweep --sim ib:36 --count 0 --interval 0 --format json").spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next();
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    assert!(lines.all(|line| serde_json::from_str::<Value>(&line.unwrap()).is_ok()));
    assert_eq!(child.wait().unwrap().code(), Some(130));
}
