//! Two network namespaces as two hosts, with a key.

use std::io::Write;
use std::time::Instant;

use super::*;

const IPV4: [&str; 2] = ["10.77.0.1", "10.77.0.2"];
const IPV6: [&str; 2] = ["fd77::1", "fd77::2"];

fn ip(arguments: &str) {
    let status = Command::new("ip").args(arguments.split(' ')).status().unwrap();
    assert!(status.success(), "ip {arguments}");
}

struct Hosts {
    names: [String; 2],
    program: std::path::PathBuf,
    key: tempfile::NamedTempFile,
    _folder: tempfile::TempDir,
}

impl Hosts {
    fn new(test: &str) -> Self {
        let (folder, mut key) =
            (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        key.write_all(b"a key for this test only").unwrap();
        let program = compile(folder.path(), &["tests/c/transfer.c"], &[]);
        let names = [0, 1].map(|side| format!("via-{}-{test}-{side}", std::process::id()));
        let hosts = Self { names, program, key, _folder: folder };
        let [first, second] = &hosts.names;
        for name in &hosts.names {
            ip(&format!("netns add {name}"));
        }
        ip(&format!("-n {first} link add wire type veth peer name wire netns {second}"));
        for (side, name) in hosts.names.iter().enumerate() {
            ip(&format!("-n {name} address add {}/24 dev wire", IPV4[side]));
            ip(&format!("-n {name} address add {}/64 dev wire nodad", IPV6[side]));
            ip(&format!("-n {name} link set wire up"));
            ip(&format!("-n {name} link set lo up"));
        }
        hosts
    }

    /// Runs one end. An empty `listen` leaves the default.
    fn command(&self, side: usize, listen: &str, arguments: [&str; 3]) -> Command {
        let mut command = command("ip", &[("VIPL_LISTEN", listen), ("VIPL_PEER_TIMEOUT", "4")]);
        command.env("VIPL_KEY_FILE", self.key.path());
        command.args(["netns", "exec", &self.names[side]]).arg(&self.program).args(arguments);
        command
    }

    fn start(&self, roles: [&str; 2], addresses: [&str; 2], mebibytes: &str) -> [Running; 2] {
        [0, 1].map(|side| {
            let arguments = [roles[side], addresses[1 - side], mebibytes];
            Running::start(&mut self.command(side, addresses[side], arguments))
        })
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for name in &self.names {
            let _ = Command::new("ip").args(["netns", "delete", name]).status();
        }
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn two_hosts_exchange_a_gibibyte_each_way() {
    let hosts = Hosts::new("exchange");
    for (roles, addresses, mebibytes) in [
        (["serve", "call"], IPV4, "1024"),
        (["serve", "call"], IPV6, "1024"),
        (["peer", "peer"], IPV4, "16"),
        (["peer", "peer"], IPV6, "16"),
    ] {
        assert_eq!(
            hosts.start(roles, addresses, mebibytes).map(Running::finish),
            ["under way\n"; 2]
        );
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_side_killed_in_mid_transfer_leaves_the_other_flushed_and_told() {
    let hosts = Hosts::new("kill");
    for roles in [["serve", "call"], ["call", "serve"]] {
        let [mut survivor, victim] = hosts.start(roles, IPV4, "0");
        survivor.await_transfer();
        drop(victim);
        assert_eq!(survivor.finish(), "flushed and lost\n");
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_host_that_falls_silent_is_given_up() {
    let hosts = Hosts::new("silence");
    let [mut survivor, _cut_off] = hosts.start(["serve", "call"], IPV4, "0");
    survivor.await_transfer();
    ip(&format!("-n {} address flush dev wire", hosts.names[1]));
    let start = Instant::now();
    // The program fails if it is not told within its own wait_limit, which is far longer.
    assert_eq!(survivor.finish(), "flushed and lost\n");
    eprintln!("with a timeout of 4 s, the silence was noticed after {:.1?}", start.elapsed());
}

#[test]
#[ignore = "needs root and iproute2"]
fn by_default_nothing_listens_beyond_loopback() {
    let hosts = Hosts::new("loopback");
    let server = Running::start(&mut hosts.command(0, "", ["serve", IPV4[1], "16"]));
    let listening = loop {
        let sockets = Command::new("ss").args(["-N", &hosts.names[0], "-Hltn"]).output().unwrap();
        assert!(sockets.status.success());
        if !sockets.stdout.is_empty() {
            break String::from_utf8(sockets.stdout).unwrap();
        }
    };
    let addresses = listening.lines().filter_map(|line| line.split_whitespace().nth(3));
    assert_eq!(Vec::from_iter(addresses), ["127.0.0.1:7641"]);
    let client = Running::start(&mut hosts.command(0, "", ["call", "localhost", "16"]));
    assert_eq!([server, client].map(Running::finish), ["under way\n"; 2]);
}
