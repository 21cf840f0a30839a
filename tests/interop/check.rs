use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::*;

const DGX_LEAF: &str = "0x2c5eab0300b87b40";
/// The hosts on its ports 2 and 3.
const DGX_HOSTS: [&str; 2] = ["0xe09d730300859298", "0xe09d730300858270"];

fn gpu_cluster() -> Ibsim {
    Ibsim::start(&["--keep-sm"], &real_file("netdiscover-ndr-dgx.txt"))
}

/// Each finding as `severity kind guid:port…`.
fn findings(report: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        let ports = finding["ports"]
            .as_array()
            .unwrap()
            .iter()
            .map(|port| format!(" {}:{}", port["guid"].as_str().unwrap(), port["port"]));
        format!(
            "{} {}{}",
            finding["severity"].as_str().unwrap(),
            finding["kind"].as_str().unwrap(),
            ports.collect::<String>()
        )
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

#[test]
#[ignore = "needs ibsim, OpenSM and the real fabrics' files"]
fn on_the_real_gpu_cluster_a_bad_cable_and_a_silent_host_are_named() {
    let fabric = gpu_cluster();
    let (status, report) = fabric.fabwatch(&["check", "--interval", "200ms"]);
    let kinds = Vec::from_iter(report["findings"].as_array().unwrap().iter().map(|it| &it["kind"]));
    assert_eq!((status, &report["fabric"]["ports_judged"]), (1, &2228.into()));
    assert_eq!(kinds, [&["switch_missing", "miscabled"][..], &["link_missing"; 12]].concat());

    let [noisy, silent] = DGX_HOSTS;
    // A host that answers nothing can be known only by its switch port; one that answers discovery, by name.
    for (attribute, silent_ports) in
        [("", format!("{DGX_LEAF}:3")), (" 1", format!("{silent}:1 {DGX_LEAF}:3"))]
    {
        fabric.console(&format!("Error \"H-{}\"[1] 100{attribute}", &silent[2..]));
        let is_done = AtomicBool::new(false);
        let (status, report) = thread::scope(|scope| {
            scope.spawn(|| {
                let counts =
                    (0..65_000).step_by(10).take_while(|_| !is_done.load(Ordering::Relaxed));
                for count in counts {
                    fabric.plant('H', noisy, 1, "PortCounters.SymbolErrorCounter", count)
                }
            });
            let result = fabric.fabwatch(&["check", "--checks", "counters"]);
            is_done.store(true, Ordering::Relaxed);
            result
        });
        let expected = [
            format!("critical bad_cable {noisy}:1 {DGX_LEAF}:2"),
            format!("warning node_silent {silent_ports}"),
        ];
        assert_eq!((status, findings(&report)), (2, expected.to_vec()));
        assert_eq!(report["findings"][0]["ports"][0]["name"], "a08-p1-dgx-04-c02 mlx5_5");
    }
}

#[test]
#[ignore = "needs ibsim, OpenSM and the real fabrics' files"]
fn the_real_gpu_cluster_is_read_whole_although_a_switch_drops_one_mad_in_twenty() {
    for switch in [DGX_LEAF, "0x2c5eab0300c26280"] {
        let fabric = gpu_cluster();
        fabric.console(&format!("Error \"S-{}\" 5", &switch[2..]));
        let (status, sweep) = fabric.fabwatch(&["sweep"]);
        let is_whole = |port: &&Value| port["status"] == "ok" && port.get("unread").is_none();
        assert_eq!((status, ports(&sweep).iter().filter(is_whole).count()), (0, 2228));
        assert!(sweep["stats"]["retries"].as_u64().unwrap() > 5, "nothing was dropped");
    }
}

#[test]
#[ignore = "needs ibsim and OpenSM"]
fn a_missing_manager_is_found_whether_or_not_there_ever_was_one() {
    for (options, expected) in [
        (&["--no-sm"][..], (2, "critical no_subnet_manager".to_owned())),
        (&[], (1, format!("warning no_subnet_manager {}:1", host(1)))),
    ] {
        let (status, report) =
            Ibsim::fat_tree(options, 36).fabwatch(&["check", "--interval", "100ms"]);
        assert_eq!((status, findings(&report).join("; ")), expected);
    }
}

#[test]
#[ignore = "needs ibsim and OpenSM"]
fn an_inactive_link_a_duplicate_lid_and_a_full_counter_are_found() {
    let fabric = Ibsim::fat_tree(&[], 36);
    for verb in ["Unlink", "ReLink"] {
        fabric.console(&format!("{verb} \"S-{}\"[4]", &LEAF2[2..]));
    }
    fabric.console(&format!("Baselid \"H-{}\"[1] 7", &host(8)[2..]));
    fabric.plant('S', LEAF1, 3, "PortCounters.LinkDownedCounter", 255);
    let (status, report) = fabric.fabwatch(&["check", "--interval", "100ms"]);
    let expected = [
        format!("critical duplicate_lid {}:1 {}:1", host(7), host(8)),
        format!("warning no_subnet_manager {}:1", host(1)),
        format!("warning link_flapping {LEAF1}:3 {}:1", host(3)),
        format!("warning link_not_active {LEAF2}:4 {}:1", host(22)),
        format!("warning counter_saturated {LEAF1}:3"),
    ];
    assert_eq!((status, findings(&report)), (2, expected.to_vec()));
}

#[test]
#[ignore = "needs ibsim and OpenSM"]
fn a_duplicate_guid_is_found() {
    let fabric = Ibsim::fat_tree(&["--keep-sm"], 36);
    fabric.console(&format!("Guid \"H-{}\" {}", &host(20)[2..], host(7)));
    let (_, report) = fabric.fabwatch(&["check", "--interval", "100ms"]);
    assert_eq!(
        findings(&report),
        [format!("critical duplicate_guid {0}:1 {0}:1 {LEAF1}:7 {LEAF2}:2", host(7))]
    );
}

#[test]
#[ignore = "needs ibsim and OpenSM"]
fn switches_that_ignore_nvidias_attributes_are_not_all_waited_for() {
    let (_, report) = Ibsim::fat_tree(&[], 648).fabwatch(&["check", "--checks", "routes,design"]);
    let phases = report["stats"]["phases"].as_array().unwrap().iter();
    let timeouts: u64 = phases.map(|phase| phase["timeouts"].as_u64().unwrap()).sum();
    assert!((4..=24).contains(&timeouts), "{timeouts} of 54 switches");
}
