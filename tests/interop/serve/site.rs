use super::*;

/// `ca.crt`, and from it `NAME.crt` and `NAME.key` for `server`, `renewed` and `client`.
const CERTIFICATES: &str = "
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1'
    $new -subj /CN=ca -keyout ca.key -out ca.crt
    for name in server renewed client; do
        $new -subj /CN=$name -keyout $name.key -out $name.crt -CA ca.crt -CAkey ca.key \\
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
    done";

#[test]
#[ignore = "needs curl and openssl"]
fn curl_gets_in_only_by_tls_and_the_certificate_and_the_rules_can_be_renewed() {
    let desk = desk_with(&[]);
    shell(desk.path(), CERTIFICATES).unwrap();
    let configure = |name: &str, more: &str| {
        let text =
            format!("tls_server_config: {{cert_file: {name}.crt, key_file: {name}.key, {more}}}");
        fs::write(desk.path().join("web.yml"), text).unwrap();
    };
    configure("server", "cipher_suites: [TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]");
    let server = Server::start(desk.path(), "--sim s.toml --web.config.file web.yml");
    let curl = |scheme: &str, flags: &str| {
        let start = "curl --noproxy '*' --silent --verbose --fail --compressed --cacert ca.crt";
        shell(desk.path(), &format!("{start} {flags} {scheme}://{}/metrics", server.address))
    };
    let said = eventually("the metrics", || curl("https", "--tls-max 1.2").ok());
    for words in ["fabwatch_up 1", "CN=server", "ECDHE-ECDSA-AES128-GCM-SHA256"] {
        assert!(said.contains(words), "{words}");
    }
    assert!(curl("http", "").is_err());

    // A renewal replaces the two files one after the other, and sends no signal.
    for (file, subject) in [("crt", "CN=server"), ("key", "CN=renewed")] {
        shell(desk.path(), &format!("cp renewed.{file} server.{file}")).unwrap();
        assert!(curl("https", "").unwrap().contains(subject), "{file}");
    }

    configure(
        "renewed",
        "min_version: TLS13, client_auth_type: RequireAndVerifyClientCert, client_ca_file: ca.crt",
    );
    rig::signal(&server.child, libc::SIGHUP);
    server.await_log("msg=reloaded", 1);
    let identity = "--cert client.crt --key client.key";
    assert!(curl("https", identity).unwrap().contains("CN=renewed"));
    assert!(
        curl("https", "").is_err() && curl("https", &format!("{identity} --tls-max 1.2")).is_err()
    );
}

#[test]
#[ignore = "needs openssl and Prometheus"]
fn remote_write_reaches_a_guarded_prometheus_only_if_its_certificate_is_trusted() {
    let desk = desk_with(&[]);
    shell(desk.path(), CERTIFICATES).unwrap();
    // The same file guards Prometheus and is accepted by us. The password is `U*U`.
    let web = "tls_server_config: {cert_file: server.crt, key_file: server.key}
basic_auth_users: {ada: $2a$05$CCCCCCCCCCCCCCCCCCCCC.E5YPO9kmyuRGyh0XouQYb4YMJKvyOeW}";
    fs::write(desk.path().join("web.yml"), web).unwrap();
    shell(desk.path(), &format!("{FABWATCH} serve --check-config --web.config.file web.yml"))
        .unwrap();
    let store = Judge::guarded_prometheus(&desk.path().join("web.yml"));
    let push = |password: &str, authority: &str| {
        let url = format!("https://ada:{password}@{}/api/v1/write", store.address);
        Server::start(
            desk.path(),
            &format!("--sim s.toml --remote-write {url} --ca-file {authority}"),
        )
    };
    push("U%2AU", "ca.crt")
        .await_metrics(|it| it.one("fabwatch_remote_write_samples_total", &["\"sent\""]) > 0.0);
    assert!(push("wrong", "ca.crt").await_log("was refused", 1).contains("401"));
    assert!(push("U%2AU", "client.crt").await_log("is retried", 1).contains("certificate"));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_understands_the_unit_and_rates_it_as_hardened() {
    let desk = desk_with(&[]);
    let unit = include_str!("../../../packaging/fabwatch.service")
        .replace("/usr/local/bin/fabwatch", FABWATCH);
    fs::write(desk.path().join("fabwatch.service"), &unit).unwrap();
    assert_eq!(
        shell(desk.path(), "systemd-analyze verify --man=no ./fabwatch.service"),
        Ok(String::new())
    );
    shell(desk.path(), "systemd-analyze security --offline=true --threshold=20 ./fabwatch.service")
        .unwrap();

    let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let start = start.replace("/etc/fabwatch/fabwatch.toml", "/dev/null");
    let said = shell(desk.path(), &format!("{start} --check-config")).unwrap();
    assert!(said.contains("history in /var/lib/fabwatch"), "{said}");
}
