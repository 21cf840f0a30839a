use super::*;
use crate::{Ibsim, LEAF1, host};

const JOIN: &str =
    "* on(guid,port) group_left(switch, host, uplink, uplink_port) infiniband_switch_uplink_info";

fn scraper(server: &Server, rules: &Path) -> Judge {
    let config = json!({
        "global": {"scrape_interval": "250ms", "evaluation_interval": "500ms"},
        "rule_files": [rules],
        "scrape_configs": [{"job_name": "ib", "static_configs": [{"targets": [server.address]}]}],
    });
    Judge::prometheus(&config.to_string())
}

fn on_ibsim(fabric: &Ibsim, program: &Path, line: &str) -> Server {
    let mut command = fabric.host_command("ibsim-run");
    command.arg(program).args(line.split(' ')).args([
        "--interval=200ms",
        "--web.listen-address",
        ANY_PORT,
    ]);
    Server::spawn(&mut command)
}

#[test]
#[ignore = "needs promtool"]
fn promtool_passes_the_alert_rules_and_the_metrics_of_every_shape() {
    let desk =
        desk_with(&[BAD_CABLE, HOSTILE_NAME, "kind = 'silent', on = 'cn00003', to = 'counters'"]);
    shell(desk.path(), &format!("promtool test rules {PACKAGING}/prometheus/alerts-test.yml"))
        .unwrap();
    let store = receiver::Receiver::start(&[200]);
    let all = format!(
        "--details --history h --label a=b --remote-write http://{0}/ --webhook http://{0}/",
        store.address
    );
    for line in [&format!("--sim s.toml {all}"), "--sim s.toml --shape fork", "--sim opa:4"] {
        let server = Server::start(desk.path(), line);
        server.await_sweeps(3);
        fs::write(desk.path().join("metrics"), server.get("/metrics").body).unwrap();
        assert_eq!(
            shell(desk.path(), "promtool check metrics <metrics"),
            Ok(String::new()),
            "{line}"
        );
    }
}

#[test]
#[ignore = "needs ibsim, OpenSM and Prometheus"]
fn on_ibsim_that_exporters_joins_return_the_planted_values() {
    // The name in the series, ibsim's counter, what is planted, and the bytes in one count.
    let planted = [
        ("symbol_error", "PortCounters.SymbolErrorCounter", 258, 1.0),
        ("link_downed", "PortCounters.LinkDownedCounter", 3, 1.0),
        ("receive_errors", "PortCounters.PortRcvErrors", 1286, 1.0),
        ("transmit_discards", "PortCounters.PortXmitDiscards", 2828, 1.0),
        ("transmit_wait", "PortCounters.PortXmitWait", 1_364_349_780, 1.0),
        ("unicast_receive_packets", "PortCountersExtended.PortUnicastRcvPkts", 1 << 40, 1.0),
        ("transmit_data_bytes", "PortCountersExtended.PortXmitData", 1 << 44, 4.0),
    ];
    let fabric = Ibsim::fat_tree(&[], 36);
    for (_, counter, value, _) in planted.iter() {
        fabric.plant('S', LEAF1, 7, counter, *value);
    }
    let record = |(name, ..): &(&str, _, _, _)| {
        ["rate", "irate", "delta"].map(|function| {
            json!({
                "record": format!("infiniband:switch_port_{name}:{function}5m"),
                "expr": format!("{function}(infiniband_switch_port_{name}_total[5m]) {JOIN}"),
            })
        })
    };
    let rules = json!({"groups": [{"name": "ib", "rules": Vec::from_iter(planted.iter().flat_map(record))}]});
    fs::write(fabric.path("rules"), rules.to_string()).unwrap();
    std::os::unix::fs::symlink(FABWATCH, fabric.path("infiniband_exporter")).unwrap();
    let server = on_ibsim(&fabric, &fabric.path("infiniband_exporter"), "--sudo");
    let prometheus = scraper(&server, &fabric.path("rules"));

    let port = format!("{{guid=\"{LEAF1}\",port=\"7\"}}");
    let value = |expression: &str| {
        let result = prometheus.await_query(expression);
        let labels = ["switch", "uplink", "uplink_port"].map(|name| &result[0]["metric"][name]);
        assert_eq!(labels, ["MF0;leaf001:MSB7800/U1", "cn00007 mlx5_0", "1"]);
        number(&result[0]["value"])
    };
    for (name, _, count, bytes) in planted {
        // In ibsim, MADs count as data.
        let excess = value(&format!("infiniband_switch_port_{name}_total{port} {JOIN}"))
            - count as f64 * bytes;
        assert!((0.0..=if bytes > 1.0 { 1e6 } else { 0.0 }).contains(&excess), "{name}: {excess}");
    }
    assert_eq!(value(&format!("infiniband:switch_port_symbol_error:delta5m{port}")), 0.0);
    assert!(value(&format!("infiniband:switch_port_transmit_data_bytes:rate5m{port}")) < 1e6);
    let ports = prometheus.query("infiniband_switch_uplink_info").len();
    assert_eq!(
        (prometheus.await_query("infiniband:switch_port_link_downed:irate5m").len(), ports),
        (108, 108)
    );

    // Another tool clears the counter, and 40 more errors come.
    fabric.plant('S', LEAF1, 7, "PortCounters.SymbolErrorCounter", 40);
    assert_eq!(
        value(&format!("(infiniband_switch_port_symbol_error_total{port} != 258) {JOIN}")),
        298.0
    );
    assert!(value(&format!("infiniband:switch_port_symbol_error:delta5m{port} != 0")) >= 40.0);
    assert_eq!(prometheus.await_query("infiniband:switch_port_symbol_error:delta5m != 0").len(), 1);
}

#[test]
#[ignore = "needs ibsim and OpenSM"]
fn on_ibsim_a_new_manager_that_moves_the_lids_leaves_each_total_with_its_port() {
    let fabric = Ibsim::fat_tree(&[], 36);
    for number in 2..=36 {
        fabric.plant('H', &host(number), 1, "PortCounters.PortRcvErrors", 10 * number)
    }
    let server = on_ibsim(&fabric, Path::new(FABWATCH), "serve");
    server.await_api("sweep", |sweep| sweep["ports"][0]["rates"].is_object());
    let errors =
        |metrics: &rig::Metrics| metrics.all("infiniband_hca_port_receive_errors_total", &[]);
    let before = server.metrics();
    assert_eq!(errors(&before)[1..], Vec::from_iter((2..=36).map(|number| f64::from(10 * number))));

    let mut manager =
        fabric.command(&["opensm", "--once", "--reassign_lids", "--log_file", "opensm.log"]);
    manager
        .env("SIM_HOST", format!("H-{}", &host(30)[2..]))
        .env("OSM_CACHE_DIR", fabric.directory.path());
    assert!(manager.output().unwrap().status.success());
    let has = |kind: &str| server.events().iter().any(|known| known == kind);
    eventually("the events", || (has("manager_changed") && has("lid_changed")).then_some(()));
    server.await_sweeps(10);
    let after = server.await_metrics(|it| it.one("fabwatch_ports", &["\"ok\""]) == 144.0);
    assert_eq!(errors(&after), errors(&before));
    assert!(
        !has("fabric_lost") && !has("link_down") && !has("node_rebooted"),
        "{:?}",
        server.events()
    );
    server.stop();
}

#[test]
#[ignore = "needs Prometheus"]
fn every_panel_of_the_dashboard_shows_a_troubled_fabric_and_its_alert_fires() {
    let desk = desk_with(&[
        BAD_CABLE,
        HOSTILE_NAME,
        "kind = 'errors', on = 'leaf001:3', counter = 'rcv_errors', per_second = 90",
        "kind = 'errors', on = 'leaf001:3', counter = 'xmit_discards', per_second = 90",
        "kind = 'errors', on = 'leaf001:3', counter = 'xmit_wait', per_second = 1e7",
        "kind = 'errors', on = 'cn00004:1', counter = 'rcv_errors', per_second = 90",
        "kind = 'errors', on = 'cn00004:1', counter = 'symbol_errors', per_second = 90",
        "kind = 'flap', on = 'leaf001:20'",
        "kind = 'fan', on = 'leaf001', index = 1",
        "kind = 'module', on = 'leaf001:1', rx_dbm = -3",
    ]);
    let server = Server::start(desk.path(), "--sim s.toml");
    let prometheus = scraper(&server, &Path::new(PACKAGING).join("prometheus/alerts.yml"));
    let dashboard: Value =
        serde_json::from_str(include_str!("../../../packaging/grafana/fabwatch.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let expression = target["expr"].as_str().unwrap().replace("$instance", ".*");
        prometheus.await_query(&expression.replace("$__rate_interval", "1m"));
    }
    let alerts = prometheus.await_query("ALERTS{alertstate='firing', kind='bad_cable', port='2'}");
    let labels = ["alertname", "severity", "peer"].map(|name| &alerts[0]["metric"][name]);
    assert_eq!(labels, ["FabricFinding", "critical", SPELLED_OUT]);
}
