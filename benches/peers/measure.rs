//! Times whole programs.

use std::process::{Command, Stdio};
use std::time::Instant;

#[derive(Debug, Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    /// User and system seconds of the program and of its children; not ibsim's.
    pub cpu: f64,
    pub mib: f64,
}

impl Cost {
    /// The cost of each repeat that this run made and `shorter` did not.
    pub fn per_repeat(self, shorter: Self, repeats: usize) -> Self {
        let each = |longer: f64, shorter: f64| (longer - shorter) / repeats as f64;
        Self {
            wall: each(self.wall, shorter.wall),
            cpu: each(self.cpu, shorter.cpu),
            mib: self.mib,
        }
    }
}

/// Runs `command` to its end, with its output thrown away.
#[allow(unsafe_code, clippy::zombie_processes)] // `wait4` reaps it, and alone gives its usage.
pub fn cost(command: &mut Command) -> Cost {
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).spawn().unwrap();
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and both pointers are to live objects.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert!(libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage) > 0);
        usage
    };
    let wall = start.elapsed().as_secs_f64();
    assert_eq!(status, 0, "{command:?}");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Cost {
        wall,
        cpu: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        mib: usage.ru_maxrss as f64 / 1024.0,
    }
}
