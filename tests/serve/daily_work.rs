//! A node's verdict, silences and a job's timeline, as the command line gets them from a server.

use super::*;

fn run(desk: &TempDir, line: &str) -> (i32, String) {
    finish(
        Command::new(FABWATCH)
            .args(line.split_whitespace())
            .current_dir(desk.path())
            .env_remove("FABWATCH_URL"),
    )
}

#[test]
fn a_hosts_verdict_is_one_line_and_is_unknown_without_the_host_or_the_server() {
    let faults = [
        "kind = 'link_down', on = 'gpu0005 mlx5_3', at = '1s'",
        "kind = 'fan', on = 'leaf001', index = 1",
    ];
    let desk = desk(&[("s.toml", &scenario("rail:8", &faults))]);
    let server = Server::start(desk.path(), "--sim s.toml");
    let url = format!("http://{}", server.address);
    let ask = |host: &str| run(&desk, &format!("check --connect {url} --hosts {host} --brief"));
    let (_, line) = eventually("the verdict", || Some(ask("gpu0005")).filter(|it| it.0 == 2));
    assert!(
        line.starts_with("CRITICAL gpu0005: 7 of 8 links; mlx5_3 (leaf004 1/3/1) down since "),
        "{line}"
    );
    assert_eq!(ask("gpu0004"), (0, "OK gpu0004: 8 of 8 links\n".to_owned()));
    assert_eq!((ask("gpu000").0, ask("gpu00055").0), (3, 3));
    assert_eq!(
        run(&desk, &format!("hosts --connect {url} --unhealthy --format hostlist")).1,
        "gpu0005\n"
    );
    let down = run(&desk, &format!("ports --connect {url} --down leaf004:5")).1;
    assert!(down.contains("gpu0005 mlx5_3"), "{down}");

    let metrics =
        server.await_metrics(|it| !it.all("fabwatch_finding_info", &["fan_failed"]).is_empty());
    assert_eq!(metrics.one("fabwatch_finding", &["host=\"gpu0005\""]), 1.0);
    assert_eq!(metrics.all("infiniband_switch_fan_rpm", &[LEAF]).len(), 7);
    server.stop();
    assert_eq!(ask("gpu0004").0, 3);
}

#[test]
fn a_job_is_not_told_of_the_partitions_that_part_another_job() {
    let faults = [
        "kind = 'partitions', on = 'cn0000[2-3]', keys = [0x7fff, 0x8010]",
        "kind = 'partitions', on = 'cn00004', keys = [0x7fff, 0x8020]",
    ];
    let desk = desk(&[
        ("s.toml", &scenario("ib:4", &faults)),
        ("jobs", "JOBID NODELIST\n7 cn0000[3-4]\n"),
    ]);
    let server = Server::start(desk.path(), "--sim s.toml --jobs jobs");
    let ask = |hosts: &str| {
        run(&desk, &format!("check --connect http://{} --hosts {hosts}", server.address)).0
    };
    eventually("the finding", || (ask("cn0000[3-4]") == 2).then_some(()));
    assert_eq!(ask("cn0000[2-3]"), 0);
}

#[test]
fn a_switch_that_has_left_can_be_looked_up() {
    let desk =
        desk(&[("s.toml", &scenario("ib:54", &["kind = 'link_down', on = 'leaf003', at = '1s'"]))]);
    let server = Server::start(desk.path(), "--sim s.toml");
    let ask = |line: &str| run(&desk, &format!("{line} --connect http://{}", server.address));
    eventually("its loss", || ask("switches leaf003").1.contains("left the fabric").then_some(()));
    assert!(ask("ports leaf003:1").1.contains("was cn00037"), "{:?}", ask("ports leaf003:1"));
    assert_eq!(ask("ticket leaf003:1").0, 0);
}

#[test]
fn the_words_of_a_finding_stay_one_series_while_its_counts_change() {
    let desk = desk_with(&[BAD_CABLE]);
    let server = Server::start(desk.path(), "--sim s.toml");
    let words = |metrics: Metrics| {
        Vec::from_iter(metrics.0.into_keys().filter(|it| it.starts_with("fabwatch_finding_info")))
    };
    let first =
        words(server.await_metrics(|it| it.all("fabwatch_finding", &["critical"]).len() == 1));
    server.await_sweeps(server.sweeps() + 5);
    assert_eq!((first.len(), &words(server.metrics())), (1, &first));
}

#[test]
fn a_silence_from_the_command_line_is_in_force_until_it_is_removed() {
    let desk = desk_with(&[BAD_CABLE]);
    let server = Server::start(desk.path(), "--sim s.toml --state-dir s");
    server.await_api("findings", |it| it["status"] == "critical");
    let add = |target: &str| {
        run(&desk, &format!("silence add {target} --for 1h --reason ordered --state-dir s"))
    };
    let (status, said) = add("leaf077");
    assert!(status == 0 && said.contains("\"leaf077\" matches nothing"), "{said}");
    assert_eq!(add("leaf001:2").0, 0);
    let quiet = server.await_api("findings", |it| it["status"] == "ok");
    assert_eq!(quiet["silenced"][0]["kind"], "bad_cable");
    assert!(run(&desk, "silence list --state-dir s").1.contains("ordered"));
    assert_eq!(run(&desk, "silence remove leaf001:2 --state-dir s").0, 0);
    server.await_api("findings", |it| it["status"] == "critical");
}

#[test]
fn a_jobs_timeline_has_what_happened_to_its_hosts_once_and_nothing_of_others() {
    let faults = [
        "kind = 'degrade', on = 'leaf001:2', width = 1, at = '1s', for = '2s'",
        "kind = 'errors', on = 'leaf001:4', counter = 'symbol_errors', per_second = 500",
    ];
    let desk = desk(&[
        ("s.toml", &scenario("ib:4", &faults)),
        ("jobs", "JOBID NODELIST\n4711 cn0000[2-3]\n"),
    ]);
    let server = Server::start(desk.path(), "--sim s.toml --history h --jobs jobs --hold 300ms");
    server.await_log("from 1xEDR to 4xEDR", 1);
    server.await_api("findings", |it| it["findings"].as_array().unwrap().len() == 1);
    server.stop();
    let (status, text) = run(&desk, "check --history h --job 4711 --format json");
    let report: Value = serde_json::from_str(&text).unwrap();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!((status, &finding["kind"]), (1, &json!("link_degraded")));
    assert!(finding["start"].as_str().unwrap() < finding["end"].as_str().unwrap(), "{finding:#}");
    assert_eq!(run(&desk, "check --history h --job 9").0, 3);

    let (status, text) = run(&desk, "check --history h --hosts cn0000[2-3] --interval 1h");
    assert!(status == 1 && text.contains("link_degraded") && text.contains("1 warning"), "{text}");
}
