//! What the server has seen stays expected until the administrator says otherwise.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{FABWATCH, Server, scenario};
use crate::{desk, finish};

fn ids(document: &Value, list: &str) -> Vec<String> {
    let findings = document[list].as_array().unwrap().iter();
    findings.map(|it| it["id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn what_went_while_the_server_was_stopped_stays_a_finding_until_it_is_retired() {
    let gone = scenario(
        "ib:54",
        &["kind = 'link_down', on = 'leaf002'", "kind = 'link_down', on = 'cn00005'"],
    );
    let desk = desk(&[("whole.toml", &scenario("ib:54", &[])), ("gone.toml", &gone)]);
    let retire = |target: &str| {
        let line = ["retire", "--state-dir", "s", target];
        finish(Command::new(FABWATCH).args(line).current_dir(desk.path()))
    };
    assert!(retire("leaf002").1.contains("no server has kept"));
    let first = Server::start(desk.path(), "--sim whole.toml --state-dir s");
    first.await_api("findings", |it| it["status"] == "ok");
    first.stop();

    let line = "--sim gone.toml --state-dir s --hold 200ms --expire-after 300ms";
    let both = ["link_not_active:0x248a070301000001:5", "link_not_active:0x248a070301000002:0"];
    for _ in 0..2 {
        let server = Server::start(desk.path(), line);
        server.await_sweeps(8);
        let document = server.api("findings");
        let mut open = ids(&document, "findings");
        open.sort();
        assert_eq!(
            (open, &document["status"]),
            (both.map(String::from).into(), &json!("critical"))
        );
        assert_eq!(document["findings"][0]["evidence"]["expected_by"], "baseline");
        server.stop();
    }

    let server = Server::start(desk.path(), line);
    assert_eq!((retire("leaf002").0, retire("leaf009").0), (0, 1));
    server.await_api("findings", |it| ids(it, "findings") == both[..1]);
    assert_eq!(retire("cn00005").0, 0);
    server.await_api("findings", |it| it["status"] == "ok");
    server.stop();
    let again = Server::start(desk.path(), line);
    again.await_sweeps(4);
    assert_eq!(again.api("findings")["status"], "ok");
}

#[test]
fn a_host_that_is_drained_raises_no_alert_until_it_is_resumed() {
    let faults = ["kind = 'link_down', on = 'cn0000[2-3]', at = '1s'"];
    let desk = desk(&[("s.toml", &scenario("ib:4", &faults)), ("nodes", "cn00002 drained\n")]);
    let server = Server::start(desk.path(), "--sim s.toml --nodes nodes");
    let counts = |it: &Value| [ids(it, "findings").len(), ids(it, "silenced").len()];
    let document = server.await_api("findings", |it| counts(it) == [1, 1]);
    assert_eq!(document["silenced"][0]["reason"], "cn00002 is drained");
    assert_eq!(server.metrics().all("fabwatch_finding", &["link_not_active"]).len(), 1);
    fs::write(desk.path().join("nodes"), "cn00002 idle\n").unwrap();
    server.await_api("findings", |it| counts(it) == [2, 0]);
}
