//! A private ibsim fabric that OpenSM has configured, for tests and benchmarks.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

pub const FABWATCH: &str = env!("CARGO_BIN_EXE_fabwatch");

pub struct Ibsim {
    keeper: Child,
    environment: Vec<(String, String)>,
    /// Where programs run: ibsim's library writes its sysfs there.
    pub directory: TempDir,
}

impl Ibsim {
    /// `options` are those of `tools/with-ibsim`.
    pub fn start(options: &[&str], topology: &Path) -> Self {
        Self::with_manager(options, "", topology)
    }

    /// `arguments` are OpenSM's.
    pub fn with_manager(options: &[&str], arguments: &str, topology: &Path) -> Self {
        let mut keeper = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tools/with-ibsim"))
            .env("WITH_IBSIM_SM_ARGS", arguments)
            .args(options)
            .arg(topology)
            .args(["--", "sh", "-c", "env; echo ready; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(keeper.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let variables = lines.take_while(|line| line != "ready").filter_map(|line| {
            line.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
        });
        let environment: Vec<_> = variables
            .filter(|(name, _)| {
                ["IBSIM_", "SIM_", "OSM_", "PATH"].iter().any(|start| name.starts_with(start))
            })
            .collect();
        assert!(!environment.is_empty(), "ibsim did not start on {}", topology.display());
        Self { keeper, environment, directory: TempDir::new().unwrap() }
    }

    /// The fat tree of `--sim ib:HOSTS`, as `topology --format ibnetdiscover` writes it.
    pub fn fat_tree(options: &[&str], hosts: usize) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut write = Command::new(FABWATCH);
        write.args(["topology", "--format", "ibnetdiscover", "--sim", &format!("ib:{hosts}")]);
        assert!(write.stdout(file.reopen().unwrap()).status().unwrap().success());
        Self::start(options, file.path())
    }

    /// One of those that `tools/with-ibsim` sets.
    #[allow(dead_code)] // The benchmarks share this file.
    pub fn variable(&self, name: &str) -> &str {
        &self.environment.iter().find(|(it, _)| it == name).unwrap().1
    }

    /// A program that can reach the fabric through `ibsim-run`.
    pub fn host_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.envs(self.environment.clone()).current_dir(self.directory.path());
        command
    }

    /// A program on the fabric. It is given ten minutes, since a client waits for ever on a dead ibsim.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.host_command("timeout");
        command.args(["--kill-after=10", "600", "ibsim-run"]).args(arguments);
        command
    }

    /// The output of a program that must succeed.
    pub fn run(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Copies what a kept OpenSM has dumped.
    pub fn keep_dumps(&self) {
        // An answer from the administrator shows that the sweep, and so the dumping, is over.
        self.run(&["saquery", "-p", "--slid", "1", "--dlid", "2"]);
        let copy = r#"until [ -s "$IBSIM_DIR/opensm-subnet.lst" ]; do sleep 0.1; done; cp "$IBSIM_DIR"/opensm* ."#;
        assert!(
            self.host_command("timeout").args(["60", "sh", "-c", copy]).status().unwrap().success()
        );
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }
}

impl Drop for Ibsim {
    fn drop(&mut self) {
        drop(self.keeper.stdin.take());
        self.keeper.wait().unwrap();
    }
}
