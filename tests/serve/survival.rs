use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use super::*;

const DATA: &str = "infiniband_switch_port_transmit_data_bytes_total";

fn is_up(metrics: &Metrics) -> bool {
    metrics.one("fabwatch_up", &[]) == 1.0
}

#[test]
fn the_local_port_going_down_is_one_event_and_not_every_link_lost() {
    let desk = desk(&[(
        "s.toml",
        &scenario("ib:72", &["kind = 'link_down', on = 'cn00001:1', at = '3s', for = '5s'"]),
    )]);
    let server = Server::start(
        desk.path(),
        "--sim s.toml --timeout 100ms --smp-timeout 100ms --smp-resend-after 50ms",
    );
    let before = server.metrics();
    let lost = server.await_metrics(|it| !is_up(it));
    assert!(lost.all(DATA, &[]).is_empty() && lost.all("fabwatch_port_state", &[]).is_empty());
    assert_eq!(lost.one("fabwatch_finding", &[]), lost.one("fabwatch_finding", &["fabric_lost"]));
    let health = server.get("/healthz");
    assert_eq!((health.status, health.text()), (503, "the local port's link is down\n"));
    assert_eq!(server.api("findings")["status"], "unknown");

    let after = server.await_metrics(|it| {
        it.all("fabwatch_ports", &["\"ok\""]) == before.all("fabwatch_ports", &["\"ok\""])
    });
    assert!(
        before.all(DATA, &[]).into_iter().zip(after.all(DATA, &[])).all(|(old, new)| old < new)
    );
    assert_eq!(server.get("/healthz").status, 200);
    let events = server.events();
    assert!(
        events.starts_with(&["fabric_lost".to_owned(), "fabric_regained".to_owned()])
            && events.len() <= 4,
        "{events:?}"
    );
}

/// A simulated adapter at `desk/device`, until it is dropped.
struct Device(Child);

impl Device {
    fn plug_in(desk: &Path, fabric: &str) -> Self {
        let script = "cp \"$FABWATCH_SIM_DIR/preload.so\" new.so && mv new.so preload.so && ln -sfn \"$FABWATCH_SIM_DIR\" device && echo && exec cat";
        let mut command = Command::new(FABWATCH);
        command.args(["sim", "run", fabric, "--", "sh", "-c", script]).current_dir(desk);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        self.0.wait().unwrap();
    }
}

fn on_device(desk: &Path, line: &str) -> Server {
    let mut command = serve(desk, line);
    command.env("LD_PRELOAD", desk.join("preload.so")).env("FABWATCH_SIM_DIR", desk.join("device"));
    Server::spawn(&mut command)
}

#[test]
fn an_omni_path_port_that_goes_down_is_not_asked_with_the_key_that_it_lost() {
    let down = "kind = 'link_down', on = 'cn00001:1', at = '5s', for = '3s'";
    let desk = desk(&[("s.toml", &scenario("opa:4", &[down]))]);
    let _device = Device::plug_in(desk.path(), "s.toml");
    let server = on_device(desk.path(), "--timeout 100ms --smp-timeout 300ms");
    server.await_metrics(|it| !is_up(it));
    let name = "infiniband_hca_port_receive_constraint_errors_total";
    let after = server.await_metrics(|it| it.all(name, &[]).len() == 4);
    assert_eq!(after.all(name, &[]), [0.0; 4]);
}

#[test]
fn a_loss_names_each_ports_fault_and_a_later_run_tells_the_webhook_of_its_end() {
    let down = "kind = 'link_down', on = 'cn00001:1'";
    let (desk, hook) = (desk_with(&[down]), receiver::Receiver::start(&[200]));
    let line = format!("--state-dir state --label instance=x --webhook http://{}/", hook.address);
    let (device, first) = (Device::plug_in(desk.path(), "ib:4"), on_device(desk.path(), &line));
    first.await_sweeps(1);
    drop(device);
    let _device = Device::plug_in(desk.path(), "s.toml");
    first.await_log("no port is usable: sim0 port 1: its link is down", 1);
    first.stop();

    let second = Server::start(desk.path(), &format!("--sim ib:4 {line}"));
    let said = Vec::from_iter(hook.posts(2).iter().map(|post| {
        let body: Value = serde_json::from_slice(&post.body).unwrap();
        json!([body["status"], body["commonLabels"]["kind"]])
    }));
    assert_eq!(said, [json!(["firing", "fabric_lost"]), json!(["resolved", "fabric_lost"])]);
    assert_eq!(second.events(), ["fabric_lost", "fabric_regained"]);
}

#[test]
fn a_node_to_skip_that_is_switched_off_does_not_keep_the_fabric_unwatched() {
    let desk = desk_with(&["kind = 'link_down', on = 'cn00002:1'"]);
    let server = Server::start(desk.path(), "--sim s.toml --skip cn00002 --skip cn00003");
    assert_eq!(server.metrics().one("fabwatch_ports", &["skipped"]), 1.0);
    assert!(server.await_log("cannot skip it yet", 1).contains("cn00002"));
}

#[test]
fn totals_go_on_although_their_counters_were_cleared_while_it_was_stopped() {
    let desk =
        desk_with(&["kind = 'count', on = 'leaf001:2', counter = 'xmit_discards', add = 70"]);
    for fabric in ["s.toml", "ib:4"] {
        let server = Server::start(desk.path(), &format!("--sim {fabric} --state-dir state"));
        let name = "infiniband_switch_port_transmit_discards_total";
        assert_eq!(server.metrics().one(name, &[LEAF, "port=\"2\""]), 70.0, "{fabric}");
        server.stop();
    }
}

#[test]
fn the_device_vanishing_is_said_once_and_sweeps_resume_when_it_returns() {
    let desk = desk(&[]);
    let device = Device::plug_in(desk.path(), "ib:4");
    let server = on_device(desk.path(), "");
    server.await_sweeps(10);
    let before = server.metrics();
    assert_eq!(before.one("fabwatch_fabric_info", &["simulated=\"true\""]), 1.0);

    drop(device);
    assert!(server.await_metrics(|it| !is_up(it)).all(DATA, &[]).is_empty());
    assert_eq!(server.get("/healthz").status, 503);
    // The first failure is the read's, and those after it the open's.
    server.await_log("cannot be swept", 2);

    let _device = Device::plug_in(desk.path(), "ib:4");
    let after = server.await_metrics(is_up);
    assert!(
        before.one(DATA, &[LEAF, "port=\"1\""]) <= after.one(DATA, &[LEAF, "port=\"1\""]),
        "the counters began again"
    );
    server.await_api("findings", |it| it["status"] == "ok");
    assert_eq!(server.events(), ["fabric_lost", "fabric_regained"]);
    assert_eq!(server.logged("event=fabric_lost").len(), 1);
    server.stop();
}

#[test]
fn omni_path_has_the_same_names_in_bytes_and_its_own_counters_besides() {
    let desk = desk(&[]);
    let server = Server::start(desk.path(), "--sim opa:4 --interval 1h");
    let (sweep, metrics) = (server.api("sweep"), server.metrics());
    let port = &sweep["ports"][0];
    let labels = [format!("guid={}", port["guid"]), format!("port=\"{}\"", port["port"])];
    let labels = [&*labels[0], &labels[1]];
    assert_eq!(metrics.one(DATA, &labels), 8.0 * port["counters"]["xmit_data"].as_f64().unwrap());
    assert_eq!(
        metrics.one("fabwatch_port_rcv_bubble_total", &labels),
        port["counters"]["rcv_bubble"]
    );
    assert_eq!(metrics.one("fabwatch_port_link_quality", &labels), 5.0);
    assert!(metrics.all("infiniband_switch_port_symbol_error_total", &[]).is_empty());
}
