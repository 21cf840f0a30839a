use std::collections::BTreeSet;

use super::*;

fn exporter(desk: &TempDir, line: &str) -> Command {
    let link = desk.path().join("infiniband_exporter");
    let _ = std::os::unix::fs::symlink(FABWATCH, &link);
    let mut command = Command::new(link);
    command.args(line.split_whitespace()).current_dir(desk.path());
    command
}

const ONCE: &str = "--exporter.runonce --exporter.output=ib.prom --exporter.lockfile lock";

fn written(desk: &TempDir, flags: &str) -> Metrics {
    let (status, said) = finish(&mut exporter(desk, &format!("{ONCE} --sim ib:4 {flags}")));
    assert_eq!(status, 0, "{said}");
    Metrics::parse(&fs::read_to_string(desk.path().join("ib.prom")).unwrap())
}

/// Each family of `infiniband_…` with the names of its labels.
fn shapes(metrics: &Metrics) -> BTreeSet<String> {
    let shape = |series: &String| {
        let (name, labels) = series.strip_prefix("infiniband_")?.split_once('{')?;
        let names: BTreeSet<_> =
            labels.split("\",").map(|label| label.split('=').next().unwrap()).collect();
        Some(format!("{name} {}", Vec::from_iter(names).join(",")))
    };
    metrics.0.keys().filter_map(shape).collect()
}

#[test]
fn by_default_it_has_exactly_that_exporters_series_of_the_switches() {
    let counters = "transmit_data_bytes receive_data_bytes transmit_packets receive_packets
        unicast_transmit_packets unicast_receive_packets multicast_transmit_packets multicast_receive_packets
        symbol_error link_error_recovery link_downed receive_errors receive_remote_physical_errors
        receive_switch_relay_errors transmit_discards transmit_constraint_errors receive_constraint_errors
        local_link_integrity_errors excessive_buffer_overrun_errors vl15_dropped qp1_dropped transmit_wait";
    let gauges = [
        "switch_info guid,lid,switch",
        "switch_uplink_info guid,port,switch,uplink,uplink_guid,uplink_lid,uplink_port,uplink_type",
        "switch_port_rate_bytes_per_second guid,port",
        "switch_port_raw_rate_bytes_per_second guid,port",
        "switch_collect_duration_seconds collector,guid",
        "switch_collect_error collector,guid",
        "switch_collect_timeout collector,guid",
        "exporter_collect_errors collector",
        "exporter_collect_timeouts collector",
        "exporter_collector_duration_seconds collector",
        "exporter_last_execution collector",
    ];
    let counters =
        counters.split_whitespace().map(|name| format!("switch_port_{name}_total guid,port"));
    let metrics = written(&desk(&[]), "");
    assert_eq!(shapes(&metrics), counters.chain(gauges.map(str::to_owned)).collect());
    assert_eq!(metrics.all("infiniband_switch_port_rate_bytes_per_second", &[]), [1.25e10; 40]);
    assert_eq!(
        metrics.all("infiniband_switch_port_raw_rate_bytes_per_second", &[]),
        [1.2890625e10; 40]
    );
    let peer = [
        "uplink=\"cn00002 mlx5_0\"",
        "uplink_guid=\"0xb8599f0300000021\"",
        "uplink_type=\"CA\"",
        "uplink_lid=\"2\"",
    ];
    assert_eq!(metrics.one("infiniband_switch_uplink_info", &peer), 1.0);
    assert_eq!(metrics.all("infiniband_exporter_collect_errors", &["-runonce"]), [0.0; 2]);
    assert!(
        metrics.0.keys().all(|series| !series.starts_with("process_")),
        "node_exporter has those"
    );
}

#[test]
fn its_switches_choose_the_series_and_the_last_one_given_counts() {
    let desk = desk(&[("names", "0xb8599f0300000020 \" gpu two \"\n")]);
    let flags = "--collector.switch --no-collector.switch --collector.hca --ibnetdiscover.node-name-map=names";
    let hosts = written(&desk, flags);
    assert!(shapes(&hosts).iter().all(|shape| !shape.starts_with("switch")));
    assert!(shapes(&hosts).contains("hca_rate_bytes_per_second guid"));
    assert_eq!(
        hosts.one("infiniband_hca_info", &["guid=\"0xb8599f0300000021\"", "hca=\"gpu two\""]),
        1.0
    );

    let details =
        written(&desk, "--no-collector.switch.base-metrics --collector.switch.rcv-err-details");
    let counters =
        Vec::from_iter(shapes(&details).into_iter().filter(|shape| shape.contains("_port_")));
    assert!(
        counters.len() == 6 && counters[1] == "switch_port_dli_mapping_errors_total guid,port",
        "{counters:?}"
    );
    assert_eq!(
        details.one("infiniband_switch_collect_error", &[LEAF, "\"switch-runonce-rcv-err\""]),
        0.0
    );

    let fork = shapes(&written(&desk, "--shape fork --collector.hca.rcv-err-details"));
    for shape in [
        "switch_port_symbol_error_total guid,port,switch",
        "switch_port_state guid,port,switch",
        "switch_up guid,switch",
        "hca_port_dlid_mapping_errors_total guid,hca,port",
        "hca_port_rate_bytes_per_second guid,hca",
        "exporter_collect_errors_total collector",
    ] {
        assert!(fork.contains(shape), "{shape}");
    }
    assert!(!fork.contains("exporter_collect_errors collector"));
}

#[test]
fn a_run_is_refused_while_the_last_one_holds_the_lock_and_a_failed_one_says_so_in_the_file() {
    let desk = desk(&[("lock", ""), ("ib.prom", "old 1\n")]);
    let lock = fs::File::open(desk.path().join("lock")).unwrap();
    lock.lock().unwrap();
    let (status, said) = finish(&mut exporter(&desk, &format!("{ONCE} --sim ib:4")));
    assert!(status == 1 && said.contains("lock is locked"), "{said}");
    assert_eq!(fs::read_to_string(desk.path().join("ib.prom")).unwrap(), "old 1\n");

    lock.unlock().unwrap();
    assert_eq!(finish(&mut exporter(&desk, &format!("{ONCE} --device no_such_0"))).0, 1);
    let metrics = Metrics::parse(&fs::read_to_string(desk.path().join("ib.prom")).unwrap());
    assert_eq!(metrics.one("infiniband_exporter_collect_errors", &["ibnetdiscover-runonce"]), 1.0);
    assert!(
        finish(&mut exporter(&desk, "--exporter.runonce")).1.contains("needs --exporter.output")
    );
}

#[test]
fn an_old_units_options_are_taken_and_it_stays_up_without_a_fabric() {
    let desk = desk(&[]);
    assert!(finish(&mut exporter(&desk, "--check-config")).1.contains("Listen on [::]:9315"));
    let line = format!(
        "--web.listen-address={ANY_PORT} --sudo --perfquery.max-concurrent 8 --ibnetdiscover.timeout=20s
         --collector.ibswinfo --log.level=info --log.format=logfmt --web.disable-exporter-metrics --device no_such_0"
    );
    let server = Server::spawn(&mut exporter(&desk, &line));
    let metrics = server.metrics();
    assert_eq!(metrics.one("infiniband_exporter_collect_errors", &["\"ibnetdiscover\""]), 1.0);
    assert!(metrics.all("process_start_time_seconds", &[]).is_empty());
    assert_eq!(server.get("/healthz").status, 503);
    server.await_log("no effect: --ibnetdiscover.timeout, --perfquery.max-concurrent, --sudo", 1);
    server.stop();
}
