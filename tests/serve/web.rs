use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

/// The password is `U*U`.
const USERS: &str =
    "basic_auth_users:\n  ada: $2a$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW\n";

#[test]
fn the_api_gives_the_documents_of_the_commands_and_sends_no_mad() {
    let desk = desk_with(&[]);
    let server = Server::start(desk.path(), "--sim s.toml --interval 1h");
    let mut command = Command::new(FABWATCH);
    command.args(["topology", "--format", "json", "--sim", "s.toml"]).current_dir(desk.path());
    let printed: Value = serde_json::from_str(&finish(&mut command).1).unwrap();
    let topology = server.api("topology");
    for field in ["schema", "source", "technology", "nodes", "links"] {
        assert_eq!(topology[field], printed[field], "{field}");
    }
    let (sweep, metrics) = (server.api("sweep"), server.metrics());
    assert_eq!(sweep["ports"].as_array().unwrap().len(), 44);
    assert_eq!(
        metrics.one("infiniband_switch_port_transmit_data_bytes_total", &[LEAF, "port=\"1\""]),
        4.0 * sweep["ports"][0]["counters"]["xmit_data"].as_f64().unwrap()
    );
    assert_eq!(metrics.one("fabwatch_fabric_info", &["simulated=\"true\""]), 1.0);
    assert_eq!(server.api("findings")["status"], "unknown", "one sweep proves nothing");
    assert_eq!(
        (server.get("/healthz").status, server.api("sweep"), server.sweeps()),
        (200, sweep, 1)
    );
    assert_eq!(server.metrics().0, metrics.0);
    assert!(server.stop().last().unwrap().contains("msg=stopped"));
}

#[test]
fn gzip_is_sent_only_to_those_who_ask_and_holds_the_same_text() {
    let desk = desk(&[]);
    let server = Server::start(desk.path(), "--sim ib:36 --interval 1h");
    server.metrics();
    let ask = |start, header| request(&server.address, start, &[header]).unwrap();
    let (packed, plain) = (
        ask("GET /metrics", "Accept-Encoding: zstd, GZIP;q=0.5"),
        ask("GET /metrics", "Accept-Encoding: gzip;q=0"),
    );
    assert!(
        packed.head.contains("content-encoding: gzip") && !plain.head.contains("content-encoding")
    );
    let mut text = String::new();
    flate2::read::GzDecoder::new(&packed.body[..]).read_to_string(&mut text).unwrap();
    assert!(text.len() > 100_000 && text == plain.text());
    let head = ask("HEAD /metrics", "Accept: */*");
    assert!(head.body.is_empty() && head.head.contains(&format!("content-length: {}", text.len())));
}

#[test]
fn bad_requests_are_refused_with_the_reason() {
    let desk = desk(&[]);
    let server = Server::start(desk.path(), "--sim ib:4");
    server.metrics();
    for (start, status, words) in [
        ("POST /api/v1/sweep", 405, "only reads"),
        ("DELETE /api/v1/findings", 405, "only reads"),
        ("GET /api/v1/nothing", 404, "no such page"),
        ("GET /api/v1/events?limit=many", 400, "parameter limit"),
        ("GET /api/v1/sweep?prot=1", 400, "no parameter \"prot\""),
    ] {
        let response = request(&server.address, start, &[]).unwrap();
        assert_eq!(response.status, status, "{start}");
        assert!(response.json()["error"].as_str().unwrap().contains(words), "{}", response.text());
    }
    let long = format!("X-Long: {}", "a".repeat(20_000));
    assert_eq!(request(&server.address, "GET /metrics", &[&long]).unwrap().status, 431);
}

#[test]
fn connections_that_never_finish_a_request_make_way() {
    let desk = desk(&[]);
    let server = Server::start(desk.path(), "--sim ib:4 --interval 1h");
    server.metrics();
    let connect = |_| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        stream.write_all(b"GET /metr").unwrap();
        stream
    };
    let mut idle: Vec<TcpStream> = (0..256).map(connect).collect();
    // It is answered only once a place is free, so one of them must have been closed by then.
    assert_eq!(server.get("/healthz").status, 200);
    let is_closed = |stream: &mut TcpStream| {
        stream.set_nonblocking(true).unwrap();
        stream.read_to_end(&mut Vec::new()).is_ok()
    };
    assert!(idle.iter_mut().any(is_closed));
}

#[test]
fn clients_that_keep_their_connections_busy_make_way_for_a_scrape() {
    let desk = desk(&[]);
    let server = Server::start(desk.path(), "--sim ib:4 --interval 1h");
    server.metrics();
    let poll = |stream: &mut TcpStream| {
        let _ = stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n");
        let _ = stream.read(&mut [0; 1000]);
    };
    let connect = |_| {
        let stream = TcpStream::connect(&server.address).unwrap();
        stream.set_nonblocking(true).unwrap();
        stream
    };
    let mut clients: Vec<TcpStream> = (0..260).map(connect).collect();
    std::thread::scope(|scope| {
        let scrape = scope.spawn(|| server.get("/metrics").status);
        eventually("the scrape", || {
            for client in &mut clients {
                poll(client);
            }
            scrape.is_finished().then_some(())
        });
        assert_eq!(scrape.join().unwrap(), 200);
    });
}

#[test]
fn on_loopback_only_loopbacks_names_and_those_allowed_are_answered() {
    let desk = desk(&[]);
    let status = |server: &Server, start: &str, host: &str| {
        request(&server.address, start, &[&format!("Host: {host}")]).unwrap().status
    };
    let server = Server::start(desk.path(), "--sim ib:4 --allow-host Fabric.Example:443");
    for host in ["localhost", "LocalHost.:80", "127.0.0.2:1", "[::1]:9315", "fabric.example:8443"] {
        assert_eq!(status(&server, "GET /", host), 200, "{host}");
    }
    for host in
        ["other.example", "localhost.example", "127.0.0.1.example", "a@localhost", "0.0.0.0"]
    {
        assert_eq!(status(&server, "GET /api/v1/topology", host), 403, "{host}");
    }
    assert_eq!(status(&server, "GET http://other.example/", "localhost"), 403);
    let open = Server::start(desk.path(), "--sim ib:4 --allow-host *");
    assert_eq!(status(&open, "GET /", "other.example"), 200);
}

#[test]
fn everything_moves_under_a_prefix_and_links_stay_relative() {
    let desk = desk(&[]);
    let server = Server::start(desk.path(), "--sim ib:4 --route-prefix /site/fabric/");
    eventually("a sweep", || (server.get("/site/fabric/healthz").status == 200).then_some(()));
    assert!(server.get("/site/fabric").head.contains("\nlocation: fabric/\r"));
    let page = server.get("/site/fabric/");
    let links: Vec<&str> =
        page.text().split("href=\"").skip(1).map(|it| it.split('"').next().unwrap()).collect();
    assert!(links.contains(&"metrics"));
    for link in links {
        assert_eq!(server.get(&format!("/site/fabric/{link}")).status, 200, "{link}");
    }
    for path in ["/metrics", "/", "/site/fabricmetrics"] {
        assert_eq!(server.get(path).status, 404, "{path}");
    }
}

#[test]
fn a_password_guards_every_route_and_a_reload_changes_it() {
    let desk = desk(&[(
        "web.yml",
        &format!("{USERS}http_server_config:\n  headers:\n    X-Frame-Options: deny\n"),
    )]);
    let server = Server::start(desk.path(), "--sim ib:4 --web.config.file web.yml");
    let ask = |path: &str, encoded: &str| {
        request(
            &server.address,
            &format!("GET {path}"),
            &[&format!("Authorization: Basic {encoded}")],
        )
        .unwrap()
    };
    let [right, wrong, stranger] = ["YWRhOlUqVQ==", "YWRhOlUqVg==", "Ym9iOlUqVQ=="];
    eventually("a sweep", || (ask("/metrics", right).status == 200).then_some(()));
    assert!(ask("/", right).head.contains("x-frame-options: deny"));
    for path in ["/", "/metrics", "/healthz", "/api/v1/sweep", "/nothing"] {
        assert_eq!([wrong, stranger, "", "!"].map(|who| ask(path, who).status), [401; 4], "{path}");
        assert!(server.get(path).head.contains("www-authenticate: basic"));
    }

    fs::write(desk.path().join("web.yml"), "basic_auth_user:\n").unwrap();
    signal(&server.child, libc::SIGHUP);
    assert!(server.await_log("cannot reload", 1).contains("unknown field `basic_auth_user`"));
    assert_eq!((server.get("/").status, ask("/", right).status), (401, 200));
    fs::write(desk.path().join("web.yml"), USERS.replace("ada", "bob")).unwrap();
    signal(&server.child, libc::SIGHUP);
    server.await_log("msg=reloaded", 1);
    assert_eq!((ask("/", right).status, ask("/", stranger).status), (401, 200));
}

#[test]
fn a_changed_password_file_is_used_at_once_but_only_a_signal_removes_the_passwords() {
    let desk = desk(&[("web.yml", USERS)]);
    let server = Server::start(desk.path(), "--sim ib:4 --web.config.file web.yml");
    let statuses_after = |text: &str| {
        fs::write(desk.path().join("web.yml"), text).unwrap();
        ["YWRhOlUqVQ==", "Ym9iOlUqVQ=="].map(|ada_or_bob| {
            let header = format!("Authorization: Basic {ada_or_bob}");
            request(&server.address, "GET /", &[&header]).unwrap().status
        })
    };
    assert_eq!(statuses_after(USERS), [200, 401]);
    assert_eq!(statuses_after(&USERS.replace("ada", "bob")), [401, 200]);
    for half_written in ["", "basic_auth", "basic_auth_users:\n"] {
        assert_eq!(statuses_after(half_written), [401, 200]);
    }
    server.await_log("takes a SIGHUP", 2);
    signal(&server.child, libc::SIGHUP);
    server.await_log("msg=reloaded", 1);
    assert_eq!(server.get("/").status, 200);
}

#[test]
fn a_web_configuration_that_cannot_be_honoured_stops_the_start() {
    for (text, words) in [
        ("tls_server_config:\n  cert_file: a.crt\n  key_file: a.key\n", "a.crt: cannot read it"),
        ("tls_server_config:\n  min_version: TLS13\n", "cert_file is missing"),
        ("tls_server_config:\n  cert: x\n  key: hunter2\n", "no private key"),
        ("tls_server_config:\n  client_allowed_sans: [a]\n", "unknown field `client_allowed_sans`"),
        ("tls_config:\n  cert_file: a.crt\n", "unknown field `tls_config`"),
        ("basic_auth_users:\n  ada: hunter2\n", "\"ada\" needs a bcrypt hash"),
        ("basic_auth_users: hunter2\n", "NAME: HASH"),
        ("basic_auth_users: {ada:hunter2}\n", "NAME: HASH"),
        ("ada:hunter2\n", "invalid type: string, expected"),
        ("{ada:hunter2}\n", "unknown field"),
        ("tls_server_config: hunter2\n", "invalid type: string, expected"),
        ("tls_server_config:\n  cert: x\n  key_file: -----BEGIN hunter2\n", "takes a path"),
        ("http_server_config:\n  headers:\n    Server: x\n", "\"Server\" cannot be set"),
    ] {
        let desk = desk(&[("web.yml", text)]);
        let (status, said) =
            finish(&mut serve(desk.path(), "--sim ib:4 --web.config.file web.yml --check-config"));
        assert!(status == 2 && said.contains("web.yml: ") && said.contains(words), "{said}");
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[test]
fn hostile_names_stay_text_in_every_output() {
    let name =
        r#"kind = 'describe', on = 'cn00002', text = "a\"} 1\nfake{b=\"\\\u001b[2J\u202e<b>""#;
    let (desk, hook) = (desk_with(&[name, BAD_CABLE]), receiver::Receiver::start(&[200]));
    fs::write(desk.path().join("names"), b"0x248a070301000001 leaf\xff\x07\n").unwrap();
    let line = format!(
        "--sim s.toml --node-name-map names --shape fork --webhook http://{}/",
        hook.address
    );
    let server = Server::start(desk.path(), &line);
    let findings = server.await_api("findings", has_findings);
    assert_eq!(
        findings["findings"][0]["ports"][1]["name"],
        "a\"} 1\nfake{b=\"\\\u{1b}[2J\u{202e}<b>"
    );

    let metrics = server.metrics();
    assert_eq!(
        metrics
            .one("infiniband_hca_info", &[r#"hca="a\"} 1\\nfake{b=\"\\\\u{1b}[2J\\u{202e}<b>""#]),
        1.0
    );
    assert_eq!(metrics.one("infiniband_switch_info", &["switch=\"leaf\u{fffd}\\\\u{7}\""]), 1.0);
    assert!(metrics.0.keys().all(|series| !series.starts_with("fake")));
    let routes = ["/metrics", "/api/v1/topology", "/api/v1/findings", "/api/v1/events"];
    let mut outputs = Vec::from(routes.map(|path| server.get(path).text().to_owned()));
    outputs.push(String::from_utf8(hook.posts(1).remove(0).body).unwrap());
    let log = server.stop();
    assert!(log.iter().all(|line| line.starts_with("time=")), "{log:#?}");
    for output in outputs.into_iter().chain([log.concat()]) {
        assert!(
            output.contains("fake") && !output.contains(['\x1b', '\x07', '\u{202e}']),
            "{output}"
        );
    }
}
