//! Runs the programs in `tests/c`.

mod compile;
mod namespaces;

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use self::compile::compile;

/// A command with no `VIPL_` settings but these.
fn command(program: impl AsRef<std::ffi::OsStr>, settings: &[(&str, &str)]) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"VIPL_") {
            command.env_remove(name);
        }
    }
    command.envs(settings.iter().copied());
    command
}

/// A process that does not outlive its test.
struct Running(Child);

impl Running {
    fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    fn await_transfer(&mut self) {
        let mut line = String::new();
        BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "under way\n");
    }

    /// The rest of its output, once it has succeeded.
    fn finish(mut self) -> String {
        let mut output = String::new();
        self.0.stdout.take().unwrap().read_to_string(&mut output).unwrap();
        assert!(self.0.wait().unwrap().success());
        output
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn run_on_each_transport(sources: &[&str], flags: &[&str], settings: &[(&str, &str)]) {
    let folder = tempfile::tempdir().unwrap();
    let program = compile(folder.path(), sources, flags);
    for transport in ["auto", "tcp"] {
        let mut command = command(&program, &[("VIPL_PORT", "0"), ("VIPL_TRANSPORT", transport)]);
        let status = command.envs(settings.iter().copied()).status().unwrap();
        assert!(status.success(), "{sources:?} on {transport} with {settings:?}: {status}");
    }
}

const FUNCTIONS: &[&str] = &["tests/c/functions.c", "tests/c/layout.c"];
const HABITS: &[&str] = &["tests/c/habits.c"];
const COMPATIBLE: &[(&str, &str)] = &[("VIPL_COMPAT", "1")];

#[test]
fn layouts_are_right_and_every_function_works() {
    run_on_each_transport(FUNCTIONS, &[], &[]);
}

#[test]
fn lax_habits_work_only_in_the_compatibility_mode() {
    run_on_each_transport(HABITS, &[], &[]);
    run_on_each_transport(HABITS, &[], COMPATIBLE);
}

#[test]
#[ignore = "needs the C compiler's address sanitizer"]
fn the_c_programs_are_clean_under_the_address_sanitizer() {
    let flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
    run_on_each_transport(FUNCTIONS, &flags, &[]);
    run_on_each_transport(HABITS, &flags, &[]);
    run_on_each_transport(HABITS, &flags, COMPATIBLE);
}

#[test]
#[ignore = "needs IPv6 on the loopback interface"]
fn an_ipv6_host_fits_six_bytes() {
    run_on_each_transport(FUNCTIONS, &[], &[("VIPL_LISTEN", "::1")]);
}

#[test]
fn a_bad_setting_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    let hello = compile(folder.path(), &["examples/hello.c"], &[]);
    let output = command(hello, &[("VIPL_PORT", "http")]).output().unwrap();
    let explanation = "vipl: VIPL_PORT is \"http\"; set it to a port from 0 to 65535\n";
    assert!(!output.status.success() && output.stderr.starts_with(explanation.as_bytes()));
}

/// Starts both ends of a transfer on this host.
fn start_transfer(program: &Path, transport: &str, mebibytes: &str) -> [Running; 2] {
    // An address of its own keeps the port from other tests, which use 127.0.0.1.
    let ip = format!("127.7.{}.{}", mebibytes.len(), transport.len());
    let port = TcpListener::bind((&*ip, 0)).unwrap().local_addr().unwrap().port().to_string();
    let settings = [("VIPL_LISTEN", &*ip), ("VIPL_PORT", &port), ("VIPL_TRANSPORT", transport)];
    ["serve", "call"]
        .map(|role| Running::start(command(program, &settings).args([role, &ip, mebibytes])))
}

#[test]
fn two_processes_exchange_checked_data() {
    let folder = tempfile::tempdir().unwrap();
    let program = compile(folder.path(), &["tests/c/transfer.c"], &[]);
    for transport in ["auto", "tcp"] {
        assert_eq!(
            start_transfer(&program, transport, "100").map(Running::finish),
            ["under way\n"; 2]
        );
    }
}

#[test]
fn a_killed_process_leaves_its_peer_flushed_and_had_no_file_to_leave_behind() {
    let folder = tempfile::tempdir().unwrap();
    let program = compile(folder.path(), &["tests/c/transfer.c"], &[]);
    for transport in ["auto", "tcp"] {
        let [mut survivor, victim] = start_transfer(&program, transport, "0");
        survivor.await_transfer();
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", victim.0.id())).unwrap();
        let shared = Vec::from_iter(maps.lines().filter(|line| line.contains(" rw-s ")));
        assert_eq!(shared.len(), usize::from(transport == "auto"));
        assert!(shared.iter().all(|line| line.ends_with("/memfd:via (deleted)")));
        drop(victim);
        assert_eq!(survivor.finish(), "flushed and lost\n");
    }
}

#[test]
fn completed_sends_arrive_however_the_sender_leaves_or_else_it_is_told() {
    let folder = tempfile::tempdir().unwrap();
    let program = compile(folder.path(), &["tests/c/leave.c"], &[]);
    std::thread::scope(|scope| {
        for how in ["disconnect", "close", "exit"] {
            for (receiver, peer_timeout) in [("wakes", "60"), ("stays", "2")] {
                let settings = [
                    ("VIPL_PORT", "0"),
                    ("VIPL_TRANSPORT", "tcp"),
                    ("VIPL_PEER_TIMEOUT", peer_timeout),
                ];
                let mut command = command(&program, &settings);
                scope.spawn(move || {
                    let output = command.args([how, receiver]).output().unwrap();
                    let said = String::from_utf8_lossy(&output.stderr);
                    assert!(output.status.success(), "{how} {receiver}: {said}");
                    assert_eq!(said.contains("peer"), receiver == "stays", "{how}: {said}");
                });
            }
        }
    });
}

#[test]
fn the_example_works_when_its_client_starts_first() {
    let folder = tempfile::tempdir().unwrap();
    let hello = compile(folder.path(), &["examples/hello.c"], &[]);
    for transport in ["auto", "tcp"] {
        let ip = "127.7.0.1";
        let port = TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap().port().to_string();
        let settings = [("VIPL_LISTEN", ip), ("VIPL_PORT", &port), ("VIPL_TRANSPORT", transport)];
        let client = Running::start(command(&hello, &settings).arg(ip));
        let server = Running::start(&mut command(&hello, &settings));
        assert_eq!([client.finish(), server.finish()], ["", "hello\n"]);
    }
}
