//! Debian's opa-fm on a served fabric, for tests and benchmarks.

use std::fs;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::served::Served;

pub struct OpaFm<'a> {
    fabric: &'a Served,
    child: Child,
}

impl<'a> OpaFm<'a> {
    /// It has the packaged settings, but for its files, its size and the PM's `interval`. Each of
    /// `changes` is a tag, its packaged value and the new one.
    pub fn start(fabric: &'a Served, hosts: usize, interval: u32, changes: &[[&str; 3]]) -> Self {
        let (size, interval) = ((hosts * 9 / 8).max(256).to_string(), interval.to_string());
        let [core, log] = ["core", "fm.log"].map(|name| fabric.path(name).display().to_string());
        let files = format!("{core}</CoreDumpDir><LogFile>{log}</LogFile><CoreDumpDir>{core}");
        let always = [
            ["SubnetSize", "9216", &size],
            ["SweepInterval", "10", &interval],
            ["ImageUpdateInterval", "5", "0"],
            ["SslSecurityEnable", "1", "0"],
            ["CoreDumpLimit", "10G", "0"],
            ["CoreDumpDir", "/var/crash/opafm", &files],
        ];
        let mut settings = fs::read_to_string("/etc/opa-fm/opafm.xml").unwrap();
        for [tag, old, new] in always.iter().chain(changes) {
            let old = format!("<{tag}>{old}<");
            assert!(settings.contains(&old), "opafm.xml has no {old}");
            settings = settings.replace(&old, &format!("<{tag}>{new}<"));
        }
        fs::write(fabric.path("fm.xml"), settings).unwrap();
        let mut command = fabric.command("/usr/lib/opa-fm/runtime/sm -e sm_0 -X fm.xml");
        Self { fabric, child: command.stdout(Stdio::null()).spawn().unwrap() }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.fabric.path("fm.log")).unwrap_or_default()
    }

    /// Waits until the PM has published `count` more sweeps, and gives its account of the last.
    pub fn next_image(&mut self, count: usize) -> String {
        let (give_up_at, mut seen) = (Instant::now() + Duration::from_secs(300), Vec::new());
        loop {
            let is_running = self.child.try_wait().unwrap().is_none();
            assert!(is_running && Instant::now() < give_up_at, "{}", self.log());
            std::thread::sleep(Duration::from_millis(250));
            if !self.log().contains("Engine starting up") {
                continue;
            }
            let output = self.fabric.command("opapaquery -o imageInfo").output().unwrap();
            let image = String::from_utf8(output.stdout).unwrap();
            let start = image.lines().find(|line| line.starts_with("ImageSweepStart"));
            seen.extend(start.map(str::to_owned));
            seen.dedup();
            if seen.len() > count {
                return image;
            }
        }
    }
}

impl Drop for OpaFm<'_> {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}
