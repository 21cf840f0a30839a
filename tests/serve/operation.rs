use super::*;

#[test]
fn the_check_accepts_the_manuals_configuration_and_names_each_mistake() {
    let manual = include_str!("../../docs/serve.md").split("```toml\n").nth(1).unwrap();
    let check = |text: &str, flags: &str| {
        let desk = desk(&[("c.toml", text)]);
        let mut command = Command::new(FABWATCH);
        command
            .args(["serve", "--check-config", "--config", "c.toml"])
            .args(flags.split_whitespace());
        finish(command.current_dir(desk.path()))
    };
    let (status, said) = check(manual.split("```").next().unwrap(), "");
    assert!(status == 0 && said.contains("Listen on 127.0.0.1:9315, with plain HTTP"), "{said}");
    assert_eq!(check("", ""), (status, said), "the manual shows the defaults");
    assert!(check("[serve]\ninterval = '3s'", "--interval 4s").1.contains("every 4.0 s"));

    for (text, flags, words) in [
        ("[serve]\nlisen = []", "", "line 2: unknown field `lisen`"),
        ("[serve.collector]\nhcas = true", "", "unknown collector \"hcas\""),
        ("[serve]\nremote_write = ['hunter2@store']", "", "line 2: write a URL as"),
        ("[serve]\nlabel = ['port=1']", "", "series use that name"),
        ("interval = '50ms'", "", "100ms or more"),
        ("", "--label a=1 --label a=2", "given twice"),
        ("", "--counters xmit_bytes", "is no counter"),
        ("", "--listen 9315", "is no address"),
        ("", "--capture x.pcap", "without end"),
        ("", "--clear-at 2", "at most 1"),
    ] {
        let (status, said) = check(text, flags);
        assert!(status == 2 && said.contains(words) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_reload_takes_new_labels_at_once_and_discovers_anew_only_for_new_names() {
    let desk =
        desk(&[("names", "0x248a070301000001 old\n"), ("c.toml", "[serve]\nlabel = ['site=a']")]);
    let server = Server::start(
        desk.path(),
        "--sim ib:4 --config c.toml --node-name-map names --log-format json",
    );
    let data = |metrics: &Metrics| {
        metrics.one("infiniband_switch_port_transmit_data_bytes_total", &[LEAF, "port=\"1\""])
    };
    server.await_sweeps(5);
    let before = server.metrics();
    assert!(before.0.keys().all(|series| series.contains("site=\"a\"")));

    fs::write(desk.path().join("c.toml"), "[serve]\nlabel = ['site=b']\ncounters = ['data']")
        .unwrap();
    signal(&server.child, libc::SIGHUP);
    let after = server.await_metrics(|it| it.all("fabwatch_up", &["site=\"b\""]) == [1.0]);
    assert!(after.all("infiniband_switch_port_symbol_error_total", &[]).is_empty());

    fs::write(desk.path().join("names"), "0x248a070301000001 new\n").unwrap();
    signal(&server.child, libc::SIGHUP);
    let renamed =
        server.await_metrics(|it| it.all("infiniband_switch_info", &["\"new\""]) == [1.0]);
    assert!(data(&before) < data(&after) && data(&after) <= data(&renamed));
    let log: Vec<Value> =
        server.stop().iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let said = |start: &str| {
        log.iter().filter(|line| line["msg"].as_str().unwrap().starts_with(start)).count()
    };
    assert_eq!((said("reloaded"), said("watching")), (2, 2), "{log:#?}");
}

#[test]
fn a_silence_that_is_reloaded_lets_an_open_finding_resolve() {
    let desk = desk(&[("s.toml", &scenario("ib:4", &[BAD_CABLE])), ("c.toml", "")]);
    let server = Server::start(desk.path(), "--sim s.toml --config c.toml --hold 300ms");
    server.await_api("findings", has_findings);
    let silence = "[[silence]]\non = 'cn00002'\nreason = 'a new cable is on its way'\nuntil = '2999-01-01T00:00:00Z'";
    fs::write(desk.path().join("c.toml"), silence).unwrap();
    signal(&server.child, libc::SIGHUP);
    assert_eq!(server.await_log("reload", 1).split("msg=").nth(1), Some("reloaded"));
    let findings = server.await_api("findings", |it| it["status"] == "ok");
    assert_eq!(findings["silenced"][0]["reason"], "a new cable is on its way");
    assert_eq!(server.logged("watching").len(), 1, "no new discovery");
}

#[test]
fn what_keeps_it_from_starting_is_said_plainly() {
    let desk = desk(&[]);
    let first = Server::start(desk.path(), "--sim ib:4 --state-dir state");
    for (line, words) in [
        (format!("--sim ib:4 --listen {}", first.address), "choose another with --listen"),
        ("--sim ib:4 --state-dir state".to_owned(), "another fabwatch keeps its state in state"),
        ("--device no_such_0".to_owned(), "fabwatch demo"),
    ] {
        let (status, said) = finish(&mut serve(desk.path(), &line));
        assert!(status == 1 && said.contains(words), "{said}");
    }
}

#[test]
fn the_first_releases_state_opens_and_a_damaged_or_newer_one_is_not_overwritten() {
    let desk = desk(&[
        ("findings.json", include_str!("files/findings.json")),
        (
            "totals.json",
            r#"{"version":1,"state":[["0x248a070301000001",2,"symbol_errors",700,0]]}"#,
        ),
    ]);
    let server = Server::start(desk.path(), "--sim ib:4 --state-dir .");
    let finding = server.api("findings")["findings"][0].clone();
    assert_eq!(
        (&finding["id"], &finding["state"]),
        (&json!("bad_cable:0x248a070301000001:2"), &json!("holding"))
    );
    assert_eq!(server.events(), ["finding_opened"]);
    assert_eq!(
        server.metrics().one("infiniband_switch_port_symbol_error_total", &[LEAF, "port=\"2\""]),
        700.0
    );
    server.stop();

    let file = desk.path().join("findings.json");
    fs::write(&file, "{\"version\":1,\"sta").unwrap();
    let server = Server::start(desk.path(), "--sim ib:4 --state-dir .");
    server.await_api("findings", |it| it["status"] == "ok");
    assert_eq!(server.logged("findings.json is damaged").len(), 1);
    assert!(desk.path().join("findings.json.damaged").exists());
    server.stop();

    fs::write(&file, r#"{"version":2,"state":[]}"#).unwrap();
    let (status, said) = finish(&mut serve(desk.path(), "--sim ib:4 --state-dir ."));
    assert!(status == 1 && said.contains("upgrade fabwatch"), "{said}");
}

#[test]
fn a_disk_that_fails_gives_one_message_while_the_metrics_go_on() {
    let desk = desk_with(&[&format!("{BAD_CABLE}, at = '1s'")]);
    // Nothing can be written in the place of a directory, even by root.
    fs::create_dir_all(desk.path().join("state/findings.json.tmp")).unwrap();
    let server = Server::start(desk.path(), "--sim s.toml --state-dir state");
    server.await_api("findings", has_findings);
    server.await_metrics(|it| it.one("fabwatch_storage_failures_total", &[]) > 2.0);
    assert_eq!((server.logged("cannot save").len(), server.get("/healthz").status), (1, 200));
    fs::remove_dir(desk.path().join("state/findings.json.tmp")).unwrap();
    server.await_log("takes writes again", 1);
    assert!(
        fs::read_to_string(desk.path().join("state/findings.json")).unwrap().contains("bad_cable")
    );
}

#[test]
fn the_threads_that_answer_give_way_to_the_sweeps() {
    let desk = desk(&[]);
    let server = Server::start(desk.path(), "--sim ib:8");
    server.await_sweeps(1);
    let nice_of = |name: &str| -> Vec<i32> {
        let threads = fs::read_dir(format!("/proc/{}/task", server.child.id())).unwrap();
        let nice = |stat: String| {
            stat.split_once(&format!("({name}) "))?.1.split(' ').nth(16)?.parse().ok()
        };
        let stats = threads.flat_map(|thread| fs::read_to_string(thread?.path().join("stat")));
        stats.filter_map(nice).collect()
    };
    let expected = (nice_of("sweeper")[0] + 5).min(19);
    eventually("every web thread to be nicer", || {
        let web = nice_of("web");
        (web.len() >= 2 && web.iter().all(|nice| *nice == expected)).then_some(())
    });
}
