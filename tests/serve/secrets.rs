//! No mistake makes fabwatch print a password, a token or a key. Each secret here holds `hunter`.

use super::receiver::Receiver;
use super::*;

#[test]
fn a_refused_command_line_repeats_no_secret() {
    let long = format!("http://u:hunter2{}@127.0.0.1:1/", "x".repeat(100));
    let cases: [(&[&str], &str); 15] = [
        (&["serve", "--remote-write", "ftp://u:hunter2@127.0.0.1/"], "write a URL as http://HOST"),
        (&["serve", "--webhook=127.0.0.1/hunter2"], "--webhook <URL>"),
        (&["serve", "--webhook", "http://hunter:22/x@127.0.0.1/"], "%2F"),
        (&["serve", "--webhook-header", "hunter2"], "NAME: VALUE"),
        (&["serve", "--remote-write-header", "Content-Type: hunter2"], "leave it out"),
        (&["serve", "--webhook-header", "Authorization:Bearer", "hunter2"], "unexpected argument"),
        (&["serve", "--webhook-header X-Token: hunter2=="], "unexpected argument"),
        (&["serve", "--listen", &long], "is no address"),
        (&["serve", "--label", "X-Token: hunter2"], "is no label"),
        (&["serve", "--config", "http://u:hunter2@127.0.0.1:1/"], "cannot read it"),
        (&["top", "--connect", "u:hunter2@127.0.0.1:port"], "write a URL as"),
        (&["top", "u:hunter2@127.0.0.1:1"], "unexpected argument"),
        (&["top", "--connect", "127.0.0.1:1", "hunter2"], "unexpected argument"),
        (&["sweep", "--m-key", "0x12", "hunter2"], "unexpected argument"),
        (&["https://127.0.0.1/hunter2"], "unrecognized subcommand"),
    ];
    for (arguments, words) in cases {
        let (status, said) = finish(Command::new(FABWATCH).args(arguments));
        assert!(status != 0 && said.contains(words) && !said.contains("hunter"), "{said}");
    }
}

#[test]
fn a_refused_configuration_repeats_no_secret() {
    for (setting, words) in [
        ("remote_write = 'http://u:hunter2@127.0.0.1:1/w'", "type: string, expected a sequence"),
        ("webhook_header = 'X-Token hunter2'", "put the value in brackets"),
        ("webhook = ['127.0.0.1/hunter2']", "write a URL as"),
        ("webhook = [http://u:hunter2@127.0.0.1/]", "line 2"),
        ("webhook_header = { X-Token = 'hunter2' }", "expected a sequence"),
        ("'X-Token: hunter2' = true", "unknown field"),
        ("label = ['a=b', 'Authorization: Bearer hunter2']", "is no label"),
        ("listen = ['u:hunter2@127.0.0.1']", "is no address"),
        ("shape = 'http://127.0.0.1/hunter2'", "unknown variant"),
    ] {
        let desk = desk(&[("f.toml", &format!("[serve]\n{setting}\n"))]);
        let (status, said) =
            finish(&mut serve(desk.path(), "--check-config --sim ib:4 --config f.toml"));
        assert!(status == 2 && said.contains("line 2: ") && said.contains(words), "{said}");
        assert!(!said.contains("hunter"), "{said}");
    }
}

#[test]
fn a_receiver_that_repeats_the_request_gets_no_secret_into_the_log() {
    let (desk, store) = (desk(&[]), Receiver::start(&[503, 401]));
    let line = format!(
        "--sim ib:4 --log-level debug --remote-write http://u:hunter1@{}/hunter2?key=hunter3 --remote-write-header X-Token:hunter4",
        store.address
    );
    let server = Server::start(desk.path(), &line);
    let refusal = server.await_log("was refused", 1);
    assert!(refusal.contains("401") && refusal.contains("content-encoding: snappy"), "{refusal}");
    let log = server.stop().concat().to_lowercase();
    // The second is `u:hunter1` in base64.
    assert!(!log.contains("hunter") && !log.contains("dtpodw50zxix"), "{log}");
}
