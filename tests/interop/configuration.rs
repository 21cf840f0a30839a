//! Partitions, link settings and managers of the real OpenSM, beside what infiniband-diags say.

use std::fs;

use tempfile::NamedTempFile;

use super::routes::ring;
use super::*;

/// It is routed without a credit loop.
fn ring_with(arguments: &str) -> Ibsim {
    let roots = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/ring.roots");
    Ibsim::with_manager(&["--keep-sm"], &format!("-R updn -a {roots} {arguments}"), ring().path())
}

/// An OpenSM on one of the ring's hosts.
struct Manager(Child);

impl Drop for Manager {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

impl Ibsim {
    fn set(&self, arguments: &str) {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/smp_set.c");
        if !self.path("smp_set").exists() {
            assert!(
                self.host_command("cc")
                    .args([source, "-o", "smp_set", "-libmad"])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        self.run(&Vec::from_iter(["./smp_set"].into_iter().chain(arguments.split(' '))));
    }

    /// What a program prints on the second host, where no manager runs.
    fn ask(&self, line: &str) -> String {
        let mut command = self.command(&Vec::from_iter(line.split(' ')));
        String::from_utf8(
            command.env("SIM_HOST", format!("H-{}", &host(2)[2..])).output().unwrap().stdout,
        )
        .unwrap()
    }

    fn document(&self, line: &str) -> Value {
        serde_json::from_str(&self.ask(&format!("{FABWATCH} {line} --format json"))).unwrap()
    }

    /// Each finding as `kind: summary`.
    fn findings(&self, more: &str) -> Vec<String> {
        let report = self.document(&format!("check --interval 100ms{more}"));
        let line = |it: &Value| {
            format!("{}: {}", it["kind"].as_str().unwrap(), it["summary"].as_str().unwrap())
        };
        report["findings"].as_array().unwrap().iter().map(line).collect()
    }

    fn start_manager(&self, number: u64, priority: &str, path: &str, state: &str) -> Manager {
        let directory = self.path(&format!("sm{number}"));
        fs::create_dir(&directory).unwrap();
        fs::write(directory.join("conf"), "transaction_timeout 2000\nsweep_interval 0\nsweep_on_trap FALSE\nforce_log_flush TRUE\n").unwrap();
        let mut command = self.host_command("ibsim-run");
        command
            .args(["opensm", "-F", "conf", "-f", "log", "-p", priority])
            .current_dir(&directory)
            .stdout(Stdio::null());
        command
            .env("SIM_HOST", format!("H-{}", &host(number)[2..]))
            .env("OSM_CACHE_DIR", &directory)
            .env("OSM_TMP_DIR", &directory);
        let manager = Manager(command.spawn().unwrap());
        let has_begun = || match path {
            "" => fs::read_to_string(directory.join("log")).is_ok_and(|log| log.contains(state)),
            _ => self.ask(&format!("sminfo -t 100 -D {path}")).contains(state),
        };
        assert!((0..600).any(|_| has_begun() || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            false
        }));
        manager
    }
}

#[track_caller]
fn assert_has(findings: &[String], kind: &str, words: &str) {
    assert!(
        findings.iter().any(|it| it.starts_with(kind) && it.contains(words)),
        "no {kind} with {words:?} in {findings:#?}"
    );
}

#[test]
#[ignore = "needs ibsim, OpenSM, infiniband-diags and libibmad-dev"]
fn hosts_share_a_partition_just_where_the_administrator_has_a_path() {
    let partitions = NamedTempFile::new().unwrap();
    let text = "Default=0x7fff : ALL=limited, SELF=full ;
        job=0x0010, ipoib, rate=3, mtu=4 : 0xb8599f0300000011=full, 0xb8599f0300000021=full, 0xb8599f0300000031=limited, 0xb8599f0300000041=limited ;\n";
    fs::write(&partitions, text).unwrap();
    let fabric = ring_with(&format!("-P {}", partitions.path().display()));
    let check = |hosts: &str| {
        let report = fabric
            .fabwatch(&["check", "--checks", "partitions", "--interval", "10ms", "--hosts", hosts])
            .1;
        report["findings"].to_string()
    };
    for (a, b, can_talk) in [("2", "3", true), ("3", "4", false), ("2", "5", false)] {
        let paths =
            fabric.command(&["saquery", "-p", "--slid", a, "--dlid", b]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(paths).unwrap().contains("PathRecord"), can_talk, "{a} {b}");
        assert_eq!(
            check(&format!("cn[{a},{b}]")).contains("partition_mismatch"),
            !can_talk,
            "{a} {b}"
        );
    }

    assert!(!check("cn[1-2]").contains("partition_mismatch"));
    fabric.set("0,1 0x16 0x10000 2 000000000000");
    assert!(!fabric.run(&["smpquery", "pkeys", "6", "1"]).contains("0x8010"));
    assert!(check("cn[1-2]").contains("0x8010"), "{}", check("cn[1-2]"));
}

#[test]
#[ignore = "needs ibsim, OpenSM, infiniband-diags and libibmad-dev"]
fn settings_that_differ_across_a_link_and_a_multicast_loop_are_found() {
    let fabric = ring_with("");
    assert_eq!(fabric.findings(""), [""; 0]);
    fabric.set("0,1 0x15 3 43 1c");
    fabric.set("0,1 0x17 0x0102 0 f1");
    fabric.set("0,1,2 0x18 0x30002 0 0000");
    fabric.set("0,1,2,2,1 0x15 1 18 0063");
    for path in ["0,1", "0,1,2", "0,1,2,2", "0,1,3", "0,1,3,3"] {
        fabric.set(&format!("{path} 0x1b 0 0 000e"));
    }
    assert!(fabric.run(&["smpquery", "-D", "portinfo", "0,1", "3"]).contains(".VL0\n"));
    let findings = fabric.findings("");
    assert_has(&findings, "link_misconfigured", "virtual lane");
    assert_has(
        &findings,
        "link_misconfigured",
        "sw1 port 2 maps service level 0 to virtual lane 15",
    );
    assert_has(
        &findings,
        "link_misconfigured",
        "sw2 port 2 maps service level 0 to virtual lane 0",
    );
    assert_has(&findings, "wrong_manager", "99");
    assert_has(&findings, "multicast_loop", "0xc000");
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn a_broadcast_group_that_is_faster_than_its_members_is_found() {
    let partitions = NamedTempFile::new().unwrap();
    fs::write(
        &partitions,
        "Default=0x7fff : ALL=full ;\nfast=0x0020, ipoib, rate=17, mtu=4 : ALL=full ;\n",
    )
    .unwrap();
    let fabric = ring_with(&format!("-P {}", partitions.path().display()));
    assert!(
        fabric.run(&["saquery", "MCMR", "--mgid", "ff12:401b:8020::ffff:ffff"]).contains("0x91")
    );
    assert_has(&fabric.findings(""), "broadcast_unjoinable", "0x8020");
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn managers_have_the_states_that_sminfo_prints_and_a_hung_master_is_found() {
    let fabric = ring_with("-p 5");
    let _standby = fabric.start_manager(3, "2", "0,1,2,1", "SMINFO_STANDBY");
    assert!(fabric.ask("sminfo").contains("priority 5 state 3 SMINFO_MASTER"));
    let managers = fabric.document("managers");
    let seen = managers["managers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["state"], it["priority"]));
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(seen)),
        ["\"master\" 5", "\"standby\" 2"]
    );
    assert_eq!(fabric.findings(""), [""; 0]);

    assert!(
        Command::new("kill")
            .args(["-STOP", fabric.variable("IBSIM_SM_PID")])
            .status()
            .unwrap()
            .success()
    );
    assert!(!fabric.ask("sminfo -t 100").contains("SMINFO"));
    assert_has(&fabric.findings(""), "manager_unresponsive", "cn1");
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn two_halves_that_are_joined_have_two_masters() {
    let fabric = Ibsim::start(&["--no-sm"], ring().path());
    fabric.console("Unlink \"S-248a070301000001\"[2]");
    fabric.console("Unlink \"S-248a070301000003\"[2]");
    let _masters = [(1, "5"), (3, "2")]
        .map(|(host, priority)| fabric.start_manager(host, priority, "", "SUBNET UP"));
    fabric.console("ReLink \"S-248a070301000001\"[2]");
    for path in ["0,1,3,1", "0,1,2,1"] {
        assert!(fabric.ask(&format!("sminfo -D {path}")).contains("SMINFO_MASTER"));
    }
    assert_has(&fabric.findings(""), "duplicate_manager", "cn3");
}
