//! The binary, judged by programs that we did not write: ibsim, OpenSM, infiniband-diags and tshark.

mod capture;
mod check;
mod configuration;
mod counters;
mod diagnosis;
mod files;
mod ibsim;
mod opa_fm;
mod registers;
mod routes;
mod serve;
mod served;
mod sim_run_ib;
mod sim_run_opa;
mod topology;

use std::io::{BufRead, BufReader, Lines};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use ibsim::{FABWATCH, Ibsim};
use jiff::Timestamp;
use serde_json::Value;

const LEAF1: &str = "0x248a070301000001";
const LEAF2: &str = "0x248a070301000002";

fn host(number: u64) -> String {
    format!("{:#018x}", 0xb859_9f03_0000_0000 + 16 * number)
}

/// A public file of a real fabric. They are not ours to keep here; docs/testing.md lists them.
fn real_file(name: &str) -> PathBuf {
    let directory = std::env::var_os("FABWATCH_DATA")
        .expect("set FABWATCH_DATA to the directory of real fabrics' files");
    PathBuf::from(directory).join(name)
}

impl Ibsim {
    fn console(&self, line: &str) {
        let output = self.host_command("ibsim-console").arg(line).output().unwrap();
        let answer = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success()
                && !["not found", "unknown", "bad "].iter().any(|word| answer.contains(word)),
            "{line}: {answer}"
        );
    }

    /// `kind` is `S` or `H`, as ibsim's console names nodes.
    fn plant(&self, kind: char, guid: &str, port: u64, counter: &str, value: u64) {
        self.console(&format!(
            "PerformanceSet \"{kind}-{}\"[{port}] {counter}={value}",
            &guid[2..]
        ));
    }

    /// The exit status and the last document.
    fn fabwatch(&self, arguments: &[&str]) -> (i32, Value) {
        let output = self
            .command(&[&[FABWATCH], arguments, &["--format", "json"]].concat())
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let last = text.lines().last().unwrap_or_else(|| {
            panic!("{arguments:?}: {}", String::from_utf8_lossy(&output.stderr))
        });
        (output.status.code().unwrap(), serde_json::from_str(last).unwrap())
    }

    fn sweep_for_ever(&self, arguments: &[&str]) -> Sweeps {
        let mut command = self.command(
            &[&[FABWATCH, "sweep", "--count", "0", "--format", "json"], arguments].concat(),
        );
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        Sweeps { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }
}

struct Sweeps {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Sweeps {
    /// The `nth` sweep to begin after this call, however far behind the reader is.
    fn nth_from_now(&mut self, nth: usize) -> Value {
        let now = Timestamp::now();
        let documents =
            self.lines.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        documents
            .filter(|sweep| sweep["time"].as_str().unwrap().parse::<Timestamp>().unwrap() > now)
            .nth(nth - 1)
            .unwrap()
    }

    /// Ends the run, and gives its exit status.
    fn interrupt(mut self) -> Option<i32> {
        // `timeout` would pass a signal on twice, and a second one does not wait.
        let parent = self.child.id().to_string();
        assert!(Command::new("pkill").args(["-INT", "-P", &parent]).status().unwrap().success());
        self.lines.for_each(drop);
        self.child.wait().unwrap().code()
    }
}

fn ports(sweep: &Value) -> &Vec<Value> {
    sweep["ports"].as_array().unwrap()
}

fn find_port<'a>(sweep: &'a Value, guid: &str, port: u64) -> Option<&'a Value> {
    ports(sweep).iter().find(|entry| entry["guid"] == guid && entry["port"] == port)
}
