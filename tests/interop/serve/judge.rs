//! Prometheus, VictoriaMetrics and Alertmanager, each on loopback with a directory of its own.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;
use tempfile::TempDir;

use super::rig::{eventually, request, signal};

const PROMETHEUS: &str =
    "--config.file=config --storage.tsdb.path=data --web.enable-remote-write-receiver";

pub struct Judge {
    pub address: String,
    command: Command,
    child: Option<Child>,
    _directory: TempDir,
}

impl Judge {
    pub fn prometheus(config: &str) -> Self {
        Self::new("prometheus", PROMETHEUS, "--web.listen-address", config).started()
    }

    /// It may not be ready yet.
    pub fn guarded_prometheus(web_config: &Path) -> Self {
        let mut judge = Self::new("prometheus", PROMETHEUS, "--web.listen-address", "{}");
        judge.child = Some(judge.command.arg("--web.config.file").arg(web_config).spawn().unwrap());
        judge
    }

    pub fn victoria_metrics() -> Self {
        let flags = "-storageDataPath=data -search.latencyOffset=1ms -search.disableCache";
        Self::new("victoria-metrics", flags, "-httpListenAddr", "").started()
    }

    pub fn alertmanager(config: &str) -> Self {
        let flags = "--config.file=config --storage.path=data --cluster.listen-address=";
        Self::new("prometheus-alertmanager", flags, "--web.listen-address", config).started()
    }

    fn new(program: &str, flags: &str, listen: &str, config: &str) -> Self {
        let address = unused_address();
        let (directory, mut command) = (TempDir::new().unwrap(), Command::new(program));
        fs::write(directory.path().join("config"), config).unwrap();
        command.args(flags.split(' ')).arg(format!("{listen}={address}"));
        command.current_dir(directory.path()).stderr(Stdio::null());
        Self { address, command, child: None, _directory: directory }
    }

    fn started(mut self) -> Self {
        self.start();
        self
    }

    pub fn start(&mut self) {
        let child = self.child.insert(self.command.spawn().unwrap());
        eventually("a judge to start", || {
            assert_eq!(child.try_wait().unwrap(), None, "{:?}", self.command);
            let is_ready =
                |path| request(&self.address, path, &[]).is_some_and(|it| it.status == 200);
            (is_ready("GET /-/ready") || is_ready("GET /health")).then_some(())
        });
    }

    pub fn stop(&mut self) {
        let mut child = self.child.take().unwrap();
        signal(&child, libc::SIGTERM);
        child.wait().unwrap();
    }

    pub fn get(&self, path: &str) -> Value {
        request(&self.address, &format!("GET {path}"), &[]).unwrap().json()
    }

    pub fn query(&self, expression: &str) -> Vec<Value> {
        // VictoriaMetrics shows new samples only after a while, unless it is asked to.
        request(&self.address, "GET /internal/force_flush", &[]);
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer = self.get(&format!("/api/v1/query?query={encoded}"));
        answer["data"]["result"]
            .as_array()
            .unwrap_or_else(|| panic!("{expression}: {answer}"))
            .clone()
    }

    /// The first result that is not empty.
    #[track_caller]
    pub fn await_query(&self, expression: &str) -> Vec<Value> {
        eventually(expression, || Some(self.query(expression)).filter(|result| !result.is_empty()))
    }
}

impl Drop for Judge {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Of a time and a value.
pub fn number(sample: &Value) -> f64 {
    sample[1].as_str().unwrap().parse().unwrap()
}

/// Below the ports that the kernel hands out, so that none of our servers gets it while its judge is
/// starting or down.
fn unused_address() -> String {
    static NEXT: AtomicU16 = AtomicU16::new(21_000);
    let addresses = std::iter::repeat_with(|| format!("127.0.0.1:{}", NEXT.fetch_add(1, Relaxed)));
    addresses.take(1000).find(|address| TcpListener::bind(address).is_ok()).unwrap()
}
