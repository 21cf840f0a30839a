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
    fn plug_in(desk: &Path) -> Self {
        let script = "cp \"$FABWATCH_SIM_DIR/preload.so\" new.so && mv new.so preload.so && ln -sfn \"$FABWATCH_SIM_DIR\" device && echo && exec cat";
        let mut command = Command::new(FABWATCH);
        command.args(["sim", "run", "ib:4", "--", "sh", "-c", script]).current_dir(desk);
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

#[test]
fn the_device_vanishing_is_said_once_and_sweeps_resume_when_it_returns() {
    let desk = desk(&[]);
    let device = Device::plug_in(desk.path());
    let mut command = serve(desk.path(), "");
    command
        .env("LD_PRELOAD", desk.path().join("preload.so"))
        .env("FABWATCH_SIM_DIR", desk.path().join("device"));
    let server = Server::spawn(&mut command);
    server.await_sweeps(10);
    let before = server.metrics();
    assert_eq!(before.one("fabwatch_fabric_info", &["simulated=\"false\""]), 1.0);

    drop(device);
    assert!(server.await_metrics(|it| !is_up(it)).all(DATA, &[]).is_empty());
    assert_eq!(server.get("/healthz").status, 503);
    // The first failure is the read's, and those after it the open's.
    server.await_log("cannot be swept", 2);

    let _device = Device::plug_in(desk.path());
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
