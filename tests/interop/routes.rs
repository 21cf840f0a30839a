//! Routes that OpenSM and opa-fm made, judged by us, by ibdmchk and by opareport.

use std::fs;

use tempfile::{NamedTempFile, TempDir};

use super::opa_fm::OpaFm;
use super::served::Served;
use super::*;

/// Five switches in a ring. Each has its host on port 1, and the next switch on port 2.
pub fn ring() -> NamedTempFile {
    let switch = |number: u64| format!("S-{:016x}", 0x248a_0703_0100_0001 + (number + 4) % 5);
    let mut text = String::new();
    for (number, guid) in (1..=5).map(|it| (it, host(it))) {
        let (adapter, own) = (format!("H-{}", &guid[2..]), switch(number));
        text += &format!(
            "vendid=0x2c9\ncaguid={guid}\nCa 1 \"{adapter}\" # \"cn{number} mlx5_0\"\n[1] \"{own}\"[1] # lid {number} lmc 0 \"sw\" lid 0 4xEDR\n\n"
        );
    }
    for (number, guid) in (1..=5).map(|it| (it, host(it))) {
        let [before, own, next] = [4, 0, 1].map(|step| switch(number + step));
        text += &format!(
            "switchguid=0x{}\nSwitch 8 \"{own}\" # \"sw{number}\" enhanced port 0 lid {} lmc 0\n",
            &own[2..],
            number + 5
        );
        for (port, (peer, peer_port)) in
            (1..).zip([(format!("H-{}", &guid[2..]), 1), (next, 3), (before, 2)])
        {
            text += &format!("[{port}] \"{peer}\"[{peer_port}] # \"peer\" lid 0 4xEDR\n");
        }
        text += "\n";
    }
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

fn tree() -> NamedTempFile {
    let (file, mut write) = (NamedTempFile::new().unwrap(), Command::new(FABWATCH));
    write.args(["topology", "--format", "ibnetdiscover", "--sim", "ib:54"]);
    assert!(write.stdout(file.reopen().unwrap()).status().unwrap().success());
    file
}

/// The number of broken routes, and whether there is a credit loop. Nothing else may be found.
fn verdict(report: &Value) -> (u64, bool) {
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.len() < 2, "{report:#}");
    match findings.first().map(|it| (it["kind"].as_str().unwrap(), it)) {
        None => (0, false),
        Some(("credit_loop", _)) => (0, true),
        Some(("route_broken", finding)) => (finding["evidence"]["routes"].as_u64().unwrap(), false),
        Some(_) => panic!("{report:#}"),
    }
}

impl Ibsim {
    /// Its verdict on OpenSM's dumps, and on the files in `more`.
    fn ibdmchk(&self, more: &[&str]) -> (u64, bool) {
        let mut command = self.host_command("stdbuf");
        command.args([
            "-oL",
            "ibdmchk",
            "-s",
            "opensm-subnet.lst",
            "-f",
            "opensm.fdbs",
            "-m",
            "opensm.mcfdbs",
        ]);
        // Debian's build crashes as it exits, so only its text counts.
        let text = String::from_utf8(command.args(more).output().unwrap().stdout).unwrap();
        let broken = text.lines().find_map(|line| {
            line.strip_prefix("-E- Found ")?.split_once(" missing paths")?.0.parse().ok()
        });
        assert!(broken.is_some() || text.contains("credit loops"), "{text}");
        (broken.unwrap_or(0), text.contains("-E- credit loops in routing"))
    }

    fn verdict_from(&self, files: &[&str]) -> (u64, bool) {
        let report = self
            .fabwatch(
                &[&["check", "--checks", "routes", "--from", "opensm-subnet.lst"], files].concat(),
            )
            .1;
        assert_ne!(report["status"], "unknown", "{report:#}");
        verdict(&report)
    }
}

#[test]
#[ignore = "needs ibsim, OpenSM and ibdmchk"]
fn a_ring_has_a_credit_loop_under_just_the_engines_for_which_ibdmchk_finds_one() {
    let (ring, roots) = (ring(), NamedTempFile::new().unwrap());
    fs::write(&roots, LEAF1).unwrap();
    for engine in ["minhop", "updn", "lash", "dfsssp", "nue"] {
        let has_levels = !["minhop", "updn"].contains(&engine);
        let more =
            if has_levels { "-Q".to_owned() } else { format!("-a {}", roots.path().display()) };
        let fabric = Ibsim::with_manager(
            &["--keep-sm"],
            &format!("-R {engine},no_fallback -D 0x43 {more}"),
            ring.path(),
        );
        fabric.keep_dumps();
        let expected = (0, engine == "minhop");
        assert_eq!(
            verdict(&fabric.fabwatch(&["check", "--interval", "100ms"]).1),
            expected,
            "{engine}"
        );
        if !has_levels {
            assert_eq!(
                [fabric.ibdmchk(&[]), fabric.verdict_from(&["opensm.fdbs", "opensm.mcfdbs"])],
                [expected; 2],
                "{engine}"
            );
            continue;
        }
        let pairs =
            (1..=5).flat_map(|from| (1..=5).map(move |to| (from, to))).filter(|(a, b)| a != b);
        let level = |(from, to): (u64, u64)| {
            let record = fabric.run(&[
                "saquery",
                "-p",
                "--slid",
                &from.to_string(),
                "--dlid",
                &to.to_string(),
            ]);
            let level = record.lines().find_map(|line| line.trim().strip_prefix("sl.")).unwrap();
            format!(
                "{} {to} {}\n",
                host(from),
                u8::from_str_radix(level.rsplit("0x").next().unwrap(), 16).unwrap()
            )
        };
        fs::write(fabric.path("paths.psl"), String::from_iter(pairs.map(level))).unwrap();
        let both = || {
            [
                fabric.ibdmchk(&["-c", "paths.psl", "-d", "opensm-sl2vl.dump"]),
                fabric.verdict_from(&["opensm.fdbs", "paths.psl", "opensm-sl2vl.dump"]),
            ]
        };
        assert_eq!(both(), [expected; 2], "{engine}");
        if engine == "lash" {
            let maps = fs::read_to_string(fabric.path("opensm-sl2vl.dump")).unwrap();
            let on_one_lane = maps.lines().map(|line| match line.split_once(':') {
                Some((ports, _)) if line.starts_with(char::is_numeric) => {
                    format!("{ports}:{}\n", " 0".repeat(16))
                }
                _ => format!("{line}\n"),
            });
            fs::write(fabric.path("opensm-sl2vl.dump"), String::from_iter(on_one_lane)).unwrap();
            assert_eq!(both(), [(0, true); 2]);
        }
    }
}

/// `tables` with one entry changed, or without it.
fn with_entry(tables: &str, (switch, lid, port): (&str, u32, Option<u8>)) -> String {
    let (mut is_inside, lid) = (false, format!("{lid:#06x}"));
    let line = |line: &str| {
        if line.starts_with("Unicast") {
            is_inside = line.contains(switch);
        }
        if is_inside && line.starts_with(&lid) {
            port.map(|port| format!("{lid} {port:03}\n"))
        } else {
            Some(format!("{line}\n"))
        }
    };
    tables.lines().filter_map(line).collect()
}

#[test]
#[ignore = "needs ibsim, OpenSM and ibdmchk"]
fn a_damaged_tree_has_as_many_broken_pairs_as_ibdmchk_counts() {
    let (tree, planted) = (tree(), TempDir::new().unwrap());
    let sound = Ibsim::with_manager(&["--keep-sm"], "-R ftree,no_fallback -D 0x43", tree.path());
    sound.keep_dumps();
    assert_eq!(sound.fabwatch(&["check", "--interval", "100ms"]).0, 0);
    let tables = fs::read_to_string(sound.path("opensm-lfts.dump")).unwrap();
    drop(sound);

    // Host 20 is on the second leaf. A spine reaches each leaf by nine ports in turn.
    let (leaf3, spine, up) = ("0x248a070301000003", "0x248a070302000001", (LEAF1, 20, Some(19)));
    for (entries, broken, advisory) in [
        (vec![(LEAF1, 20, None)], 18, None),
        (vec![up, (spine, 20, Some(1))], 18, None),
        (vec![(LEAF2, 20, Some(3))], 53, None),
        (vec![up, (spine, 20, Some(30))], 18, None),
        (vec![up, (spine, 20, Some(19)), (leaf3, 20, Some(28))], 0, Some("detours")),
        (Vec::from_iter((19..=36).map(|lid| (LEAF1, lid, Some(19)))), 0, Some("unbalanced_routes")),
    ] {
        let file = planted.path().join("planted.lfts");
        fs::write(
            &file,
            entries.iter().fold(tables.clone(), |tables, it| with_entry(&tables, *it)),
        )
        .unwrap();
        let arguments = format!("-R file,no_fallback -D 0x43 -U {}", file.display());
        let fabric = Ibsim::with_manager(&["--keep-sm"], &arguments, tree.path());
        fabric.keep_dumps();
        fs::write(fabric.path("fts.txt"), fabric.run(&["dump_fts", "-n"])).unwrap();
        let live = fabric.fabwatch(&["check", "--interval", "100ms"]).1;
        let from_files =
            ["opensm.fdbs", "opensm-lfts.dump", "fts.txt"].map(|it| fabric.verdict_from(&[it]));
        assert_eq!(
            ([fabric.ibdmchk(&[]), verdict(&live)], from_files),
            ([(broken, false); 2], [(broken, false); 3]),
            "{entries:?}"
        );
        assert!(advisory.is_none_or(|it| live["advisories"].to_string().contains(it)), "{live:#}");
    }
}

#[test]
#[ignore = "needs opa-fm and opareport"]
fn on_omni_path_our_verdicts_are_those_of_opareport() {
    let plan = NamedTempFile::with_suffix(".xml").unwrap();
    let port = |kind: &str, name: String, guid: u64, port: u8| {
        format!(
            "<Port><NodeGUID>{guid:#x}</NodeGUID><PortNum>{port}</PortNum><NodeType>{kind}</NodeType><NodeDesc>{name}</NodeDesc></Port>"
        )
    };
    let links = (1..=5).map(|it| {
        let switch = |number: u64, on: u8| {
            port("SW", format!("sw{number}"), 0x0011_7502_0100_0000 + number, on)
        };
        let host = port("FI", format!("cn{it} hfi1_0"), 0x0011_7501_0100_0000 + it, 1);
        format!(
            "<Link>{host}{}</Link><Link>{}{}</Link>\n",
            switch(it, 1),
            switch(it, 2),
            switch(it % 5 + 1, 3)
        )
    });
    fs::write(
        &plan,
        format!("<Report><LinkSummary>\n{}</LinkSummary></Report>", String::from_iter(links)),
    )
    .unwrap();
    fs::set_permissions(&plan, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();

    for (name, has_loop) in [("opa:72", false), (plan.path().to_str().unwrap(), true)] {
        let fabric = Served::start(&format!("fabric = '{name}'"), &["--unconfigured"]);
        let mut manager = OpaFm::start(
            &fabric,
            72,
            1,
            &[["SmaSpoofingCheck", "1", if has_loop { "1" } else { "0" }]],
        );
        manager.next_image(1);
        let output =
            |line: &str| String::from_utf8(fabric.command(line).output().unwrap().stdout).unwrap();
        let (routes, loops) = (
            output("opareport -q -o validateroutes"),
            output("opareport -q -o validatecreditloops"),
        );
        assert!(routes.contains("\n0 Incomplete"), "{routes}");
        assert_eq!(!loops.contains("Routes are deadlock free"), has_loop, "{loops}");
        fs::write(fabric.path("snapshot.xml"), output("opareport -q -o snapshot -r -V")).unwrap();
        for line in ["--interval 100ms", "--from snapshot.xml"] {
            let report = output(&format!(
                "fabwatch check --checks routes,partitions,manager --format json {line}"
            ));
            assert_eq!(
                verdict(&serde_json::from_str(&report).unwrap()),
                (0, has_loop),
                "{name} {line}"
            );
        }
    }
}
