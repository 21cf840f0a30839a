use std::os::unix::fs::PermissionsExt;

use super::*;

const BRIEF: &str = "--duration 10ms --size 4K --wait sleep";
/// Timings on one busy machine must raise no finding.
const UNJUDGED: &str = "--no-fabric --expect 0.001Mb/s";

fn agents<const N: usize>(home: &Home) -> ([Agent; N], String) {
    let agents = [(); N].map(|()| Agent::start(home.command("probe agent --listen 127.0.0.1:0")));
    let list = agents.each_ref().map(|agent| agent.address.as_str()).join(",");
    (agents, list)
}

#[test]
fn a_local_probe_needs_nothing_and_says_what_carried_it() {
    let home = Home::new();
    for transport in ["tcp", "shm"] {
        let run = home.run(&format!(
            "probe run --local 4 --pattern all --transport {transport} --format json {BRIEF}"
        ));
        run.assert_finds(0, &[]);
        let document = run.json();
        assert_eq!(
            document["source"],
            json!({"transport": transport, "fabric": null, "simulated": false})
        );
        let pairs = document["pairs"].as_array().unwrap();
        assert_eq!((pairs.len(), document["hosts"][3]["partners"].as_u64()), (6, Some(3)));
        for pair in pairs {
            assert!(pair["latency_us"]["median"].as_f64() > Some(0.0));
            assert!(
                ["a_to_b", "b_to_a"].iter().all(|way| pair[way]["gbps"].as_f64() > Some(0.0)
                    && pair[way]["corrupt_messages"] == 0)
            );
        }
    }
    assert_eq!(home.0.path().read_dir().unwrap().count(), 0);
}

#[test]
fn with_no_transport_named_it_is_verbs_or_says_why_not() {
    let run = Home::new().run(&format!("probe run --local {BRIEF}"));
    let has_said_why = run.out.contains("over TCP, since no host has an RDMA port");
    let has_ports = std::fs::read_dir("/sys/class/infiniband").is_ok_and(|it| it.count() > 0);
    assert!(has_said_why || (has_ports && !run.out.contains("over TCP")), "{run:?}");
}

#[test]
fn every_format_shows_a_rate_under_the_expected_one() {
    let home = Home::new();
    let run = |format| {
        let run = home.run(&format!(
            "probe --local 3 --transport tcp --expect 100000Gb/s --format {format} {BRIEF}"
        ));
        assert_eq!(run.status, 2, "{run:?}");
        run.out
    };
    let table = run("table");
    assert!(table.starts_with("CRITICAL: 1 critical finding among 3 hosts, over TCP\n"), "{table}");
    assert!(
        table.contains("   FROM \\ TO  1  2  3\n 1 local1        0  0\n 2 local2     0     0\n"),
        "{table}"
    );
    let csv = run("csv");
    assert!(csv.lines().count() == 7 && csv.contains("\ntcp,local3,,local1,,"), "{csv}");
    let metrics = run("metrics");
    for line in [
        "fabwatch_probe_status 2\n",
        "fabwatch_probe_agent_up{host=\"local3\"} 1\n",
        "fabwatch_probe_findings{kind=\"slow_pair\",severity=\"critical\"} 1\n",
        "fabwatch_probe_bandwidth_bytes_per_second{host=\"local2\",transport=\"tcp\",direction=\"receive\"} ",
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
}

#[test]
fn bad_usage_names_the_cure_and_could_not_tell() {
    let home = Home::new();
    for (line, cure) in [
        ("", "srun fabwatch probe"),
        ("run --hosts 127.0.0.1", "two hosts or more"),
        ("run --hosts n[1-", "not a host list"),
        ("run --local 3 --pattern pair", "exactly two"),
        ("run --local --pattern ring --rounds 2", "--pattern quick"),
        ("run --local --duration 0", "from 10ms"),
        ("run --local --size 1G", "to 64M"),
        ("run --local --size 99999999999999999999", "whole number"),
        ("run --local --expect 100", "180Gb/s"),
        ("run --local --slow-below nan", "fraction"),
        ("run --local --transport tcp --adapter absent0", "no interface absent0"),
        ("run --local --transport verbs --adapter absent0", "it has no RDMA"),
        ("run --local --gid-index 3", "--transport verbs"),
        ("run --local --transport tcp --pkey 0x8001", "--pkey belongs to --transport verbs"),
        ("run --local --transport shm --traffic-class 96", "--traffic-class belongs"),
        ("run --local --pkey 0x8000", "name no partition"),
        ("run --local --sl 16", "from 0 to 15"),
        ("run --hosts 127.0.0.[1-2] --key-file absent", "key file absent"),
    ] {
        let run = home.run(&format!("probe {line}"));
        assert!(run.status == 3 && run.out.is_empty() && run.err.contains(cure), "{line}: {run:?}");
    }
    assert_eq!(home.run("probe agent --listen eth0").status, 2);
}

#[test]
fn the_key_is_made_once_kept_private_and_required() {
    let (home, stranger) = (Home::new(), Home::new());
    let path = home.0.path().join(".config/fabwatch/probe.key");
    assert!(
        home.run("probe key").err.contains("made the key")
            && home.run("probe key").err.contains("kept the key")
    );
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (_agents, list) = agents::<2>(&home);
    let line = format!(
        "probe run --hosts {list} --pattern pair --transport tcp --format json {BRIEF} {UNJUDGED}"
    );
    let refused = stranger.run(&line);
    assert!(refused.status == 3 && refused.err.contains("another key"), "{refused:?}");
    home.run(&line).assert_finds(0, &[]);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
    assert!(home.run(&line).err.contains("chmod 600"));
}

#[test]
fn a_host_that_hangs_is_named_and_its_partners_are_not() {
    let home = Home::new();
    let ([_a, _b, _c, mut hanging], list) = agents::<4>(&home);
    let line = format!(
        "probe run --hosts {list} --transport tcp --duration 100ms --size 4K --wait sleep --pair-timeout 2s --format json {UNJUDGED}"
    );
    let controller = home.command(&line).spawn().unwrap();
    hanging.await_line("begins");
    hanging.signal("-STOP");
    let run = Run::of(controller);
    run.assert_finds(2, &[&format!("unreachable {}", hanging.address)]);
    assert_eq!(run.json()["pairs"].as_array().unwrap().len(), 3);
}

#[test]
fn agents_outlive_a_killed_controller_and_serve_the_next() {
    let home = Home::new();
    let (mut agents, list) = agents::<2>(&home);
    let line = format!("probe run --hosts {list} --transport tcp --format json {UNJUDGED}");
    let mut controller =
        home.command(&format!("{line} --duration 10s --wait sleep")).spawn().unwrap();
    for agent in agents.iter_mut() {
        drop(agent.await_line("begins"));
    }
    controller.kill().and(controller.wait()).unwrap();
    for agent in agents.iter_mut() {
        drop(agent.await_line("ends"));
    }
    home.run(&format!("{line} {BRIEF}")).assert_finds(0, &[]);
    for agent in &mut agents {
        agent.signal("-TERM");
        assert!(agent.child.wait().unwrap().success());
    }
}

#[test]
fn the_report_of_a_check_under_load_has_the_heat_map() {
    let home = Home::new();
    let (_agents, list) = agents::<2>(&home);
    let check = "check --sim ib:4 --interval 100ms --format html";
    let loaded = home.run(&format!("{check} --load {list} --transport tcp --wait sleep"));
    let has_heat_map = |page: &str| page.contains("\"heat\":{");
    assert!(has_heat_map(&loaded.out) && !has_heat_map(&home.run(check).out), "{}", loaded.err);
}

#[test]
fn a_cable_is_named_only_if_the_fabrics_counters_saw_the_traffic() {
    let home = Home::new();
    let run = |load: f64| {
        let scenario = format!(
            "fabric = 'ib:2'\nload = {load:?}\n\
             [[fault]]\nkind = 'describe'\non = 'cn00001 mlx5_0'\ntext = 'local1 mlx5_0'\n\
             [[fault]]\nkind = 'describe'\non = 'cn00002 mlx5_0'\ntext = 'local2 mlx5_0'\n\
             [[fault]]\nkind = 'errors'\non = 'leaf001:1'\ncounter = 'symbol_errors'\nper_second = 1e5\n"
        );
        std::fs::write(home.0.path().join("s.toml"), scenario).unwrap();
        home.run(&format!("probe run --local --sim s.toml --transport tcp --format json {BRIEF}"))
    };
    let (busy, idle) = (run(0.9), run(0.0));
    busy.assert_finds(2, &["bad_cable"]);
    idle.assert_finds(0, &[]);
    let note = "the traffic took another network";
    assert!(idle.out.contains(note) && !busy.out.contains(note), "{idle:?}");
}
