//! OpenSM's performance manager, sweeping the same ibsim fabric.

use std::process::{Child, Stdio};
use std::time::Duration;
use std::{fs, thread};

use crate::ibsim::Ibsim;

/// Its default of 500 queries in flight deadlocks ibsim; 128 is our window. `perfmgr_log_errors`
/// stays off, and it reads the counters of every switch's port 0 besides.
const CONFIGURATION: &str = "routing_engine minhop\nsweep_interval 0\nmax_wire_smps 8\nmax_wire_smps2 8\n\
    transaction_timeout 2000\nfsync_high_avail_files FALSE\nlog_file perfmgr.log\ndump_files_dir .\n\
    force_log_flush TRUE\nperfmgr TRUE\nperfmgr_sweep_time_s 4\nperfmgr_max_outstanding_queries 128\n";
const POLL: Duration = Duration::from_millis(250);

pub struct PerfMgr<'a> {
    fabric: &'a Ibsim,
    opensm: Child,
    mads_per_sweep: u64,
}

impl<'a> PerfMgr<'a> {
    /// Returns once it has configured the subnet and asked every agent's capabilities.
    pub fn start(fabric: &'a Ibsim, mads_per_sweep: u64) -> Self {
        fs::write(fabric.path("perfmgr.conf"), CONFIGURATION).unwrap();
        let opensm = fabric
            .host_command("ibsim-run")
            .args(["opensm", "-F", "perfmgr.conf"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let manager = Self { fabric, opensm, mads_per_sweep };
        wait_until(|| {
            fs::read_to_string(fabric.path("perfmgr.log"))
                .is_ok_and(|log| log.contains("SUBNET UP"))
        });
        for _ in 0..2 {
            _ = manager.cpu_of_next_sweep();
        }
        manager
    }

    /// From one pause between its sweeps to the next, and so in CPU seconds for one whole sweep.
    pub fn cpu_of_next_sweep(&self) -> f64 {
        let is_idle = || {
            let before = self.cpu();
            thread::sleep(POLL);
            self.cpu() - before < 0.005
        };
        loop {
            wait_until(is_idle);
            let (cpu, mads) = (self.cpu(), self.mads_sent());
            wait_until(|| !is_idle());
            wait_until(is_idle);
            // Anything else was its work as subnet manager, or its first sweep.
            if (self.mads_sent() - mads).abs_diff(self.mads_per_sweep) < self.mads_per_sweep / 100 {
                return self.cpu() - cpu;
            }
        }
    }

    /// Runs `work` in a pause between its sweeps, with it stopped.
    pub fn while_stopped<T>(&self, work: impl FnOnce() -> T) -> T {
        let signal = |name: &str| {
            assert!(
                self.fabric
                    .host_command("kill")
                    .args([name, &self.opensm.id().to_string()])
                    .status()
                    .unwrap()
                    .success()
            )
        };
        signal("-STOP");
        let result = work();
        signal("-CONT");
        result
    }

    fn cpu(&self) -> f64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.opensm.id())).unwrap();
        let nanoseconds = threads.filter_map(|thread| {
            fs::read_to_string(thread.ok()?.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        });
        nanoseconds.sum::<f64>() / 1e9
    }

    fn mads_sent(&self) -> u64 {
        crate::mads_sent(self.fabric)
    }
}

impl Drop for PerfMgr<'_> {
    fn drop(&mut self) {
        self.opensm.kill().unwrap();
        self.opensm.wait().unwrap();
    }
}

fn wait_until(mut condition: impl FnMut() -> bool) {
    for _ in 0..2400 {
        if condition() {
            return;
        }
        thread::sleep(POLL / 5);
    }
    panic!("OpenSM's performance manager does not sweep");
}
