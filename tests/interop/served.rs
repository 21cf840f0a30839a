//! A fabric under `fabwatch sim run` that outlives the programs run on it, for tests and benchmarks.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

const NOBODY: u32 = 65534;

pub struct Served {
    keeper: Child,
    environment: Vec<(String, String)>,
    directory: TempDir,
    needs_to_shed_root: bool,
}

/// A line of the trace.
#[derive(Debug, Clone, Copy)]
pub struct Sent {
    pub seconds: f64,
    pub pid: u32,
    pub class: u32,
    pub method: u32,
}

impl Served {
    /// Nothing is run as root. `fabwatch` is on the path of all that runs here.
    pub fn start(scenario: &str, options: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path();
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
        fs::write(path.join("scenario.toml"), scenario).unwrap();
        // Another user may be unable to reach the build directory.
        let copied = Command::new("cp").arg(env!("CARGO_BIN_EXE_fabwatch")).arg(path).status();
        assert!(copied.unwrap().success());
        let needs_to_shed_root = fs::metadata(path).unwrap().uid() == 0;

        let mut keeper = Command::new(path.join("fabwatch"));
        if needs_to_shed_root {
            keeper.uid(NOBODY).gid(NOBODY);
        }
        let script = "printenv LD_PRELOAD FABWATCH_SIM_DIR; exec cat";
        let mut keeper = keeper
            .args(["sim", "run", "scenario.toml", "--trace", "trace.csv"])
            .args(options)
            .args(["--", "sh", "-c", script])
            .current_dir(path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let values = BufReader::new(keeper.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let names = ["LD_PRELOAD", "FABWATCH_SIM_DIR"].map(String::from);
        let mut environment: Vec<_> = names.into_iter().zip(values).collect();
        assert_eq!(environment.len(), 2, "the simulator did not start");
        environment
            .push(("PATH".into(), format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", path.display())));
        Self { keeper, environment, directory, needs_to_shed_root }
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command.args(words).envs(self.environment.clone()).current_dir(self.directory.path());
        if self.needs_to_shed_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// The output of a program that must succeed within two minutes.
    pub fn run(&self, line: &str) -> String {
        let output = self.command(&format!("timeout 120 {line}")).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Ends the fabric, and gives every request that was sent on it.
    pub fn finish(mut self) -> Vec<Sent> {
        assert!(self.keeper.wait().unwrap().success());
        let parse = |line: &str| {
            let fields: Vec<&str> = line.split(',').collect();
            let hex = |index: usize| u32::from_str_radix(&fields[index][2..], 16).unwrap();
            let seconds = fields[0].parse::<f64>().unwrap() / 1e6;
            Sent { seconds, pid: fields[1].parse().unwrap(), class: hex(3), method: hex(4) }
        };
        fs::read_to_string(self.path("trace.csv")).unwrap().lines().skip(1).map(parse).collect()
    }
}

/// Waiting closes its input, which ends it.
impl Drop for Served {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}

/// The performance requests of one process, in runs with no pause of `pause` seconds inside them.
pub fn sweeps_of(trace: &[Sent], pid: u32, pause: f64) -> Vec<Vec<Sent>> {
    let sent: Vec<Sent> =
        trace.iter().filter(|sent| (sent.pid, sent.class) == (pid, 4)).copied().collect();
    sent.chunk_by(|a, b| b.seconds - a.seconds < pause).map(Vec::from).collect()
}
