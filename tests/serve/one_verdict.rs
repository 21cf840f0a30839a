//! The same fabric gets the same findings, whichever way one looks at it.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fabwatch_health::Policy;
use fabwatch_mad::{Config, Port};
use fabwatch_model::Source;
use fabwatch_monitor::{LivePolicy, Monitor, Options};
use fabwatch_sim::{Scenario, Sim, fat_tree, opa_fat_tree};
use fabwatch_sweep::Driver;
use fabwatch_view::{Documents, SweepCache};
use serde_json::{Value, json};

use crate::rig::{FABWATCH, Server, eventually, scenario};
use crate::{BAD_CABLE, desk};

/// The status, and each finding's id, severity and whether it has a serial number.
fn said(document: &Value) -> (Value, BTreeSet<String>) {
    let line = |it: &Value| {
        let has_serial = it["summary"].as_str().unwrap().contains("serial");
        format!("{} {} {has_serial}", it["id"], it["severity"])
    };
    let findings = document["findings"].as_array().unwrap_or_else(|| panic!("{document}"));
    (document["status"].clone(), findings.iter().map(line).collect())
}

fn check(directory: &std::path::Path, line: &str) -> Value {
    let mut command = Command::new(FABWATCH);
    command.args(["check", "--format", "json"]).args(line.split(' ')).current_dir(directory);
    serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
}

/// Waits until `top`'s own sweeps give `wanted`.
fn await_top(fabric: &str, text: &str, wanted: &(Value, BTreeSet<String>)) {
    let topology = if fabric == "ib:36" { fat_tree(36) } else { opa_fat_tree(36) };
    let scenario = Scenario::parse(&format!("clock = 'virtual'\n{text}")).unwrap();
    let sim = Arc::new(Sim::new(topology.unwrap(), &scenario).unwrap());
    let driver = Driver::new(Port::new(sim, Config::default()), Arc::default()).unwrap();
    let options = Options { interval: Duration::from_secs(2), ..Options::default() };
    let (monitor, cache) = (Monitor::start(driver, options).unwrap(), SweepCache::default());
    let (policy, stop) =
        (LivePolicy::new(Policy::default(), Default::default()), AtomicBool::new(false));
    let (source, pace) = (Source::Simulator(fabric.to_owned()), Duration::from_millis(10));
    std::thread::scope(|scope| {
        scope.spawn(|| fabwatch_top::sweep(monitor, &source, (&cache, &policy), pace, &stop));
        let is_wanted = || (said(&json!(cache.overview(None).ok()?)) == *wanted).then_some(());
        let waited = scope.spawn(move || eventually("top's findings", is_wanted)).join();
        stop.store(true, Ordering::Relaxed);
        assert!(waited.is_ok(), "{wanted:#?}\n{:#?}", cache.overview(None).unwrap().findings);
    });
}

#[test]
fn check_serve_top_and_the_history_give_the_same_findings() {
    let degraded = "kind = 'degrade', on = 'leaf001:19', width = 1";
    let silent = "kind = 'silent', on = 'cn00022', to = 'counters'";
    let incast = "kind = 'flow', on = 'cn0000[3-6]', to = 'cn00009'";
    let damaged = "kind = 'errors', on = 'cn00007', counter = 'rcv_errors', per_second = 500";
    let old = "kind = 'count', on = 'cn00030', counter = 'rcv_errors', add = 5000";
    for (fabric, faults, count) in [
        ("ib:36", &[][..], 0),
        ("ib:36", &[BAD_CABLE, degraded, silent, incast, old], 5),
        ("opa:36", &[damaged, incast], 2),
    ] {
        let text = scenario(fabric, faults);
        let desk = desk(&[("s.toml", &text)]);
        let wanted = said(&check(desk.path(), "--sim s.toml --interval 500ms"));
        assert_eq!(wanted.1.len(), count, "{wanted:#?}");

        let server = Server::start(desk.path(), "--sim s.toml --history h");
        let live = server.await_api("findings", |it| said(it) == wanted);
        server.await_sweeps(2);
        server.stop();
        let time = live["time"].as_str().unwrap();
        assert_eq!(said(&check(desk.path(), &format!("--history h --at {time}"))), wanted);
        let restarted = Server::start(desk.path(), "--sim s.toml --history h");
        assert_eq!(said(&restarted.api(&format!("overview?at={time}"))), wanted);
        await_top(fabric, &text, &wanted);
    }
}

#[test]
fn serve_judges_by_the_plan_of_its_configuration() {
    let plan = "a_name,a_port,b_name,b_port\nleaf001,3,cn00002,1\nleaf001,2,cn00003,1\n";
    let desk = desk(&[("plan.csv", plan), ("c.toml", "plan = 'plan.csv'")]);
    let wanted = said(&check(desk.path(), "--sim ib:4 --config c.toml --interval 200ms"));
    assert!(wanted.1.iter().any(|line| line.contains("miscabled")), "{wanted:#?}");
    let server = Server::start(desk.path(), "--sim ib:4 --config c.toml");
    server.await_api("findings", |it| said(it) == wanted);
}

#[test]
fn a_job_has_the_finding_of_the_switch_that_cut_its_hosts_off_and_one_that_holds() {
    let faults = [
        "kind = 'link_down', on = 'leaf002', at = '2s'",
        "kind = 'link_down', on = 'cn00050', at = '2s', for = '20ms'",
    ];
    let jobs = "JOBID NODELIST\n1 cn[00020-00021]\n2 cn00050\n3 cn00002\n";
    let desk = desk(&[("s.toml", &scenario("ib:54", &faults)), ("jobs", jobs)]);
    let server = Server::start(desk.path(), "--sim s.toml --jobs jobs");
    server.await_api("jobs", |table| {
        let rows = table["jobs"].as_array().unwrap().iter();
        let counts =
            BTreeSet::from_iter(rows.map(|job| format!("{} {}", job["id"], job["findings"])));
        counts.iter().eq([r#""1" 1"#, r#""2" 1"#, r#""3" 0"#])
    });
}
