use super::*;

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_sweep_that_was_served_is_in_the_history_after_a_kill() {
    let desk = desk_with(&[BAD_CABLE]);
    let mut served = Vec::new();
    for _ in 0..5 {
        let server = Server::start(desk.path(), "--sim s.toml --history h");
        server.await_sweeps(2);
        served.push(server.api("sweep"));
    }
    let server = Server::start(desk.path(), "--sim s.toml --history h");
    let stored = lines(server.get("/api/v1/history/sweeps").text());
    for sweep in served {
        let same = stored.iter().find(|stored| stored["time"] == sweep["time"]).unwrap();
        let counters = |sweep: &Value| {
            Vec::from_iter(
                sweep["ports"].as_array().unwrap().iter().map(|port| port["counters"].clone()),
            )
        };
        assert_eq!(counters(same), counters(&sweep));
    }
    let events = server.api("history/events");
    assert_eq!(
        (&events["events"][0]["finding"], &events["events"][1]),
        (&json!("bad_cable"), &Value::Null)
    );
}

#[test]
fn the_api_gives_a_ports_series_the_worst_links_and_the_topology_as_it_was() {
    let desk = desk_with(&[BAD_CABLE, "kind = 'link_down', on = 'leaf001:3', at = '2s'"]);
    let server = Server::start(desk.path(), "--sim s.toml --history h");
    let first = server.api("sweep")["time"].as_str().unwrap().to_owned();
    server.await_api("topology", |it| it["links"].as_array().unwrap().len() == 21);
    let links = |route: &str| server.api(route)["links"].as_array().unwrap().len();
    assert_eq!(
        (links(&format!("history/topology?at={first}")), links("history/topology")),
        (22, 21)
    );

    let series = lines(server.get("/api/v1/history/sweeps?target=leaf001:2&since=1h+ago").text());
    let errors =
        series.iter().map(|sweep| sweep["ports"][0]["counters"]["symbol_errors"].as_u64().unwrap());
    assert!(
        series.len() > 3 && series[0]["ports"][1].is_null() && errors.is_sorted_by(|a, b| a < b)
    );
    let worst = server.api("history/links?order=symbol_errors&limit=1");
    assert_eq!((&worst["links"][0]["a"]["port"], &worst["links"][1]), (&json!(2), &Value::Null));
    assert_eq!(server.api("history/events?target=cn00003")["events"][0]["kind"], "link_down");
    assert!(server.api("history")["since"].is_string() && server.api("status")["history"] == true);

    for (query, status) in [
        ("sweeps?target=nobody", 404),
        ("sweeps?since=soon", 400),
        ("sweeps?since=1h+ago&until=2h+ago", 400),
        ("links?order=best", 400),
        ("topology?at=2001-01-01", 404),
    ] {
        assert_eq!(server.get(&format!("/api/v1/history/{query}")).status, status, "{query}");
    }
    let (status, said) = finish(&mut serve(desk.path(), "--sim s.toml --history h"));
    assert!(status == 1 && said.contains("another fabwatch is writing the history"), "{said}");
    let (status, said) = finish(&mut serve(desk.path(), "--history h --check-config"));
    assert!(status == 2 && said.contains("is of the simulated fabric s.toml"), "{said}");
    server.stop();
}

#[test]
fn a_history_that_cannot_be_written_gives_one_message_while_the_metrics_go_on() {
    let desk = desk(&[]);
    let server = Server::start(desk.path(), "--sim ib:4 --history h");
    server.await_sweeps(2);
    let samples = desk.path().join("h/samples");
    fs::write(desk.path().join("file"), "").unwrap();
    fs::rename(&samples, desk.path().join("away")).unwrap();
    // The writer may have made the folder anew in between.
    eventually("a file in its place", || {
        let _ = fs::remove_dir_all(&samples);
        fs::rename(desk.path().join("file"), &samples).ok()
    });
    server.await_sweeps(2);
    let failures = |metrics: &Metrics| metrics.one("fabwatch_storage_failures_total", &[]);
    let (before, said) = (failures(&server.metrics()), server.logged("level=error").len());
    server.await_metrics(|it| failures(it) > before + 5.0);
    assert!(
        said > 0
            && server.logged("level=error").len() == said
            && server.get("/healthz").status == 200
    );

    fs::remove_file(&samples).unwrap();
    server.await_log("takes writes again", 1);
    server.await_sweeps(1);
    let time = server.api("sweep")["time"].as_str().unwrap().to_owned();
    assert!(!lines(server.get(&format!("/api/v1/history/sweeps?since={time}")).text()).is_empty());
}

#[test]
fn another_fabrics_history_and_a_strangers_folder_are_refused_unchanged() {
    let desk = desk(&[("format", "mine")]);
    let (status, said) = finish(&mut serve(desk.path(), "--sim ib:4 --history ."));
    assert!(status == 2 && said.contains("neither empty nor a history"), "{said}");

    let server = Server::start(desk.path(), "--sim ib:4 --history h --retain 5y");
    server.await_sweeps(1);
    server.stop();
    let stored = || {
        ["retention.json", "totals.json"]
            .map(|it| fs::read(desk.path().join("h").join(it)).unwrap())
    };
    let before = stored();
    let (status, said) = finish(&mut serve(desk.path(), "--sim opa:4 --history h --retain 8d"));
    assert!(status == 1 && said.contains("another fabric"), "{said}");
    assert_eq!(stored(), before);
    let (_, said) = finish(&mut serve(desk.path(), "--sim ib:4 --history h --check-config"));
    assert!(said.contains("for 1,825 days"), "{said}");
}

#[test]
fn sigterm_to_the_process_and_to_its_group_is_one_signal() {
    let desk = desk(&[]);
    let server = Server::start(desk.path(), "--sim ib:4 --history h");
    server.await_sweeps(1);
    signal(&server.child, libc::SIGTERM);
    // Or the kernel would merge the two.
    std::thread::sleep(std::time::Duration::from_micros(500));
    assert!(server.stop().iter().any(|line| line.contains("stopped")));
}

fn check(desk: &TempDir, flags: &str) -> (i32, Value) {
    let mut command = Command::new(FABWATCH);
    command.args(["check", "--history", "h", "--format", "json"]).args(flags.split_whitespace());
    let (status, said) = finish(command.current_dir(desk.path()));
    (status, serde_json::from_str(&said).unwrap_or_else(|_| panic!("{said}")))
}

#[test]
fn the_past_is_what_was_said_also_after_a_restart() {
    let burst = format!("{BAD_CABLE}, for = '1s'");
    let silence = "[[silence]]\non = 'leaf001:3'\nreason = 'known'\nuntil = 2099-01-01";
    let other = "kind = 'errors', on = 'leaf001:3', counter = 'symbol_errors', per_second = 500";
    let desk = desk(&[("s.toml", &scenario("ib:4", &[&burst, other])), ("c.toml", silence)]);
    let server = Server::start(desk.path(), "--sim s.toml --history h --config c.toml");
    // The cable has no errors in this sweep, so only the server's memory has its finding.
    let live = server.await_api("findings", |it| it["findings"][0]["state"] == "holding");
    server.stop();
    let essence = |document: &Value| {
        let (open, silenced) = (&document["findings"][0], &document["silenced"][0]);
        let serial = &open["evidence"]["ends"][0]["module"]["serial"];
        assert!(serial.is_string() && silenced["reason"] == "known", "{document}");
        json!([
            document["status"],
            open["id"],
            open["opened"],
            open["summary"],
            serial,
            silenced["id"]
        ])
    };
    let at = live["time"].as_str().unwrap();
    let (status, stored) = check(&desk, &format!("--at {at}"));
    assert_eq!((status, &stored["findings_from"]), (2, &json!("stored")));
    assert_eq!(essence(&stored), essence(&live));
    assert_eq!(check(&desk, &format!("--at {at} --hosts cn00002")).0, 2);
    assert_eq!(check(&desk, &format!("--at {at} --hosts cn00004")).0, 0);
    for flags in ["--limit stalled=0.5", "--accept"] {
        let (_, anew) = check(&desk, &format!("--at {at} {flags}"));
        assert_eq!(anew["findings_from"], "judged_anew", "{flags}");
    }

    let server = Server::start(desk.path(), "--sim ib:4 --history h --hold 100ms");
    server.await_api("findings", |it| it["status"] == "ok" && it["silenced"] == json!([]));
    assert_eq!(essence(&server.api(&format!("findings?at={at}"))), essence(&live));
    let overview = server.api(&format!("overview?at={at}"));
    assert_eq!(overview["findings"][0]["id"], live["findings"][0]["id"]);
    assert_eq!(check(&desk, "").0, 0);
}
