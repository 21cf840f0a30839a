//! Over Soft-RoCE, under `tools/in-guest`. Emulation makes speed meaningless, so it is not judged.

use super::*;

const FLAGS: &str = "--size 64K --wait sleep --pair-timeout 20s --no-fabric --expect 0.001Mb/s";

/// Changes the machine, so it must be the throwaway one.
fn sh(line: &str) {
    let boot = std::fs::read_to_string("/proc/cmdline").unwrap();
    assert!(boot.contains("in_guest_marker=rxe-guest"), "run this under tools/in-guest");
    assert!(Command::new("sh").args(["-ec", line]).status().unwrap().success(), "{line}");
}

fn packets_sent(device: &str) -> u64 {
    let path = format!("/sys/class/infiniband/{device}/ports/1/hw_counters/sent_pkts");
    std::fs::read_to_string(path).unwrap().trim().parse().unwrap()
}

#[test]
#[ignore = "needs the guest of tools/in-guest"]
fn agents_take_their_rdma_ports_unasked_and_the_data_crosses_them() {
    let home = Home::new();
    let agents = [(); 2].map(|()| Agent::start(home.command("probe agent --listen 127.0.0.1:0")));
    let (list, before) =
        (format!("{},{}", agents[0].address, agents[1].address), packets_sent("rxe0"));
    let path = "--pkey 0xffff --sl 1 --traffic-class 96";
    // Time for messages to grow past what is copied, so that the adapter reads them.
    let run =
        home.run(&format!("probe run --hosts {list} --duration 3s --format json {path} {FLAGS}"));
    run.assert_finds(0, &[]);
    let document = run.json();
    assert_eq!(
        (&document["source"]["transport"], &document["notes"]),
        (&json!("verbs"), &json!([]))
    );
    let gid = std::fs::read_to_string("/sys/class/infiniband/rxe0/ports/1/gids/0").unwrap();
    let guid = format!("0x{}", &gid.trim().replace(':', "")[16..]);
    let host = &document["hosts"][1];
    assert_eq!([&host["adapter"], &host["port_guid"]], [&json!("rxe0:1"), &json!(guid)]);
    let flows = ["a_to_b", "b_to_a"].map(|way| &document["pairs"][0][way]);
    assert!(
        flows
            .iter()
            .all(|it| it["checked_bytes"].as_u64() > Some(0) && it["corrupt_messages"] == 0)
    );
    let bytes: u64 = flows.iter().map(|flow| flow["bytes"].as_u64().unwrap()).sum();
    assert!(packets_sent("rxe0") - before >= bytes / 4096, "{bytes} bytes");
}

#[test]
#[ignore = "needs the guest of tools/in-guest"]
fn ports_are_tested_one_by_one_and_one_that_is_down_is_not_replaced_by_tcp() {
    let home = Home::new();
    let run = |flags| home.run(&format!("probe run --local --duration 50ms {FLAGS} {flags}"));
    sh(
        "ip link add dummy1 type dummy
        ip link set dummy1 up
        ip addr add 10.77.0.1/24 dev dummy1
        /opt/rdma link add rxe1 type rxe netdev dummy1
        until grep -qs ffff:0a4d /sys/class/infiniband/rxe1/ports/1/gids/[0-7]; do sleep 0.1; done",
    );
    let (both, sent) = (run(""), packets_sent("rxe1"));
    sh("ip link set dummy1 down");
    let refusals = [
        (run("--adapter rxe1"), "not active: rxe1:1"),
        (run("--transport verbs --adapter rxe0 --gid-index 200"), "no GID 200"),
        (run("--adapter rxe0 --pkey 0x8001"), "not in partition 0x8001"),
    ];
    sh("/opt/rdma link delete rxe1");
    assert!(both.status == 0 && sent > 0, "{both:?}");
    for words in ["over RDMA verbs\n", "Over rxe0:1:", "Over rxe1:1:", "local2 rxe1:1"] {
        assert!(both.out.contains(words), "{words} in {}", both.out);
    }
    for (run, words) in refusals {
        assert!(run.status == 3 && run.out.is_empty() && run.err.contains(words), "{run:?}");
    }
}

#[test]
#[ignore = "needs the guest of tools/in-guest"]
fn a_user_needs_only_enough_locked_memory() {
    let home = Home::new();
    let run = |kibibytes: u32| {
        let line = format!(
            "ulimit -l {kibibytes}; exec su user -c '{FABWATCH} probe --local --duration 50ms {FLAGS}'"
        );
        Run::of(home.launch(&["sh", "-c", &line]).spawn().unwrap())
    };
    sh(&format!(
        "echo user:x:1000:1000::/:/bin/sh >/etc/passwd; echo user:x:1000: >/etc/group; chmod a+rx {}",
        home.0.path().display()
    ));
    let (refused, allowed) = (run(64), run(64 << 10));
    assert!(refused.status == 3 && refused.err.contains("ulimit -Hl"), "{refused:?}");
    assert!(allowed.status == 0 && allowed.out.contains("over RDMA verbs"), "{allowed:?}");
}
