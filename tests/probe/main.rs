//! `fabwatch probe` as a user runs it: on loopback, between network namespaces, and over verbs.

mod loopback;
mod namespaces;
mod verbs;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStderr, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const FABWATCH: &str = env!("CARGO_BIN_EXE_fabwatch");

/// A home directory that the hosts share.
struct Home(TempDir);

#[derive(Debug)]
struct Run {
    status: i32,
    out: String,
    err: String,
}

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn command(&self, line: &str) -> Command {
        self.launch(&Vec::from_iter([FABWATCH].into_iter().chain(line.split_whitespace())))
    }

    fn launch(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.0.path()).env_clear().env("HOME", self.0.path());
        command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, line: &str) -> Run {
        Run::of(self.command(line).spawn().unwrap())
    }
}

impl Run {
    fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap(), out, err }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// Asserts the status, and each finding's kind, hosts and direction.
    #[track_caller]
    fn assert_finds(&self, status: i32, expected: &[&str]) {
        let line = |finding: &Value| {
            let evidence = &finding["evidence"];
            let hosts = evidence["hosts"].as_array().into_iter().flatten();
            let words = [&finding["kind"]]
                .into_iter()
                .chain(hosts)
                .chain([&evidence["adapter"], &evidence["direction"]]);
            Vec::from_iter(words.filter_map(Value::as_str)).join(" ")
        };
        let findings = &self.json()["findings"];
        let found = BTreeSet::from_iter(findings.as_array().unwrap().iter().map(line));
        let expected = BTreeSet::from_iter(expected.iter().map(ToString::to_string));
        assert_eq!((self.status, found), (status, expected), "{findings:#}");
    }
}

/// `fabwatch probe agent`, once it listens.
struct Agent {
    child: Child,
    address: String,
    log: std::io::Lines<BufReader<ChildStderr>>,
}

impl Agent {
    fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let mut agent = Self {
            log: BufReader::new(child.stderr.take().unwrap()).lines(),
            child,
            address: String::new(),
        };
        agent.address = agent.await_line("listening on").split(' ').nth(3).unwrap().to_owned();
        agent
    }

    fn await_line(&mut self, words: &str) -> String {
        self.log.by_ref().map(Result::unwrap).find(|line| line.contains(words)).expect(words)
    }

    fn signal(&self, name: &str) {
        assert!(
            Command::new("kill")
                .args([name, &self.child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        _ = self.child.kill().and(self.child.wait());
    }
}
