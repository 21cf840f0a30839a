//! `fabwatch top` in a real terminal emulator, tmux.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

const SCENARIO: &str = r#"
fabric = "ib:72"
fault = [
    { kind = "errors", on = "leaf002:3", counter = "symbol_errors", per_second = 400 },
    { kind = "flow", on = "cn0000[2-5]", to = "cn00040" },
]"#;

/// A shell at 80x24, in a tmux server of its own.
struct Tmux(TempDir);

impl Tmux {
    fn new() -> Self {
        let tmux = Self(TempDir::new().unwrap());
        std::fs::write(tmux.0.path().join("s.toml"), SCENARIO).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_fabwatch"), tmux.0.path().join("fabwatch"))
            .unwrap();
        tmux.run(&["new-session", "-d", "-x", "80", "-y", "24", "env PS1='$ ' bash --norc"]);
        tmux
    }

    fn run(&self, arguments: &[&str]) -> String {
        let mut command = Command::new("tmux");
        command.args(["-u", "-S", "socket", "-f", "/dev/null"]).args(arguments);
        command.current_dir(self.0.path()).stdin(Stdio::null());
        let output = command.env_remove("TMUX").env_remove("NO_COLOR").output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }

    fn enter(&self, line: &str) {
        self.run(&["send-keys", &format!("clear; {line}"), "Enter"]);
    }

    /// Presses `keys`, and waits for a screen with all of `words`.
    #[track_caller]
    fn sees(&self, keys: &str, words: &[&str]) -> String {
        for key in keys.split_whitespace() {
            self.run(&["send-keys", key]);
        }
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let screen = self.run(&["capture-pane", "-p", "-J"]);
            if words.iter().all(|word| screen.contains(word)) {
                return screen;
            }
            assert!(Instant::now() < deadline, "after {keys:?}, no {words:?} in\n{screen}");
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    /// From the overview to the bad cable, and to the root of the congestion from one of its victims.
    fn finds_both_faults(&self) {
        self.sees("", &["CRITICAL", "Throughput", "▸CRIT bad cable", "warn congestion", "q quit"]);
        self.sees("Enter", &["CRITICAL bad cable", "leaf002:3", "cn00021", "Next:"]);
        self.sees("End", &["qp1_dropped"]);
        self.sees("Escape", &["Throughput"]);
        self.sees("Down", &["▸warn congestion"]);
        self.sees("v", &["congestion root and", "cn00003"]);
        self.sees("Enter", &["Held up by the congestion at leaf003:4"]);
        self.sees("Enter", &["WARNING congestion", "leaf003:4", "cn00040"]);
    }

    #[track_caller]
    fn is_restored(&self) {
        self.run(&[
            "send-keys",
            "echo; stty -a | grep -ow -e -icanon -e -echo | wc -l | sed s/^/raw=/",
            "Enter",
        ]);
        assert!(self.sees("", &["\nraw="]).contains("raw=0"));
        assert_eq!(self.run(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
    }

    fn id_in(&self, file: &str) -> String {
        std::fs::read_to_string(self.0.path().join(file)).unwrap().trim().to_owned()
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}

/// It leaves its process id in the file `id`.
const TOP: &str = "sh -c 'echo $$ >id; exec ./fabwatch top --sim s.toml --interval 200ms'";

#[test]
#[ignore = "needs tmux"]
fn top_leads_to_a_bad_cable_and_a_congestion_root() {
    let tmux = Tmux::new();
    tmux.enter(&format!("{TOP}; echo status=$?"));
    tmux.finds_both_faults();
    tmux.sees("1 Space", &["PAUSED", "Throughput"]);
    tmux.run(&["resize-window", "-x", "150", "-y", "45"]);
    tmux.sees("", &["Busiest links"]);
    assert!(tmux.run(&["capture-pane", "-p", "-e"]).contains("38;5;"));
    tmux.run(&["resize-window", "-x", "50", "-y", "20"]);
    tmux.sees("", &["needs 60 columns"]);
    tmux.sees("q", &["status=0"]);
    tmux.is_restored();

    tmux.run(&["resize-window", "-x", "80", "-y", "24"]);
    tmux.enter(&format!("NO_COLOR=1 {TOP}"));
    tmux.finds_both_faults();
    assert!(!tmux.run(&["capture-pane", "-p", "-e"]).contains("38;5;"));
}

#[test]
#[ignore = "needs tmux"]
fn top_follows_a_server_says_when_it_is_gone_and_reads_its_history() {
    let tmux = Tmux::new();
    let flags = "--listen 127.0.0.1:0 --interval 200ms --history h --route-prefix /ib";
    tmux.enter(&format!("timeout 120 ./fabwatch serve --sim s.toml {flags} 2>log & echo $! >id"));
    // The server's log must not reach the screen that top is to draw on.
    tmux.enter("until grep -q watching log; do sleep 0.1; done; grep 127.0.0.1: log; echo up=$?");
    let log = tmux.sees("", &["up=0"]);
    let address = log[log.rfind("127.0.0.1:").unwrap()..].split([' ', '\n', '/']).next().unwrap();
    tmux.enter(&format!("./fabwatch top --connect {address}"));
    tmux.sees("", &["check the URL and its path"]);
    tmux.enter(&format!("./fabwatch top --connect http://{address}/ib --interval 200ms"));
    tmux.finds_both_faults();
    tmux.sees("[", &["PAUSED", "leaf003:4"]);
    tmux.sees("Space", &["LIVE"]);
    assert!(Command::new("kill").arg(tmux.id_in("id")).status().unwrap().success());
    tmux.sees("", &["STALE", "cannot reach", "leaf003:4"]);
    tmux.sees("q", &["$ "]);

    tmux.enter("./fabwatch top --history h");
    tmux.finds_both_faults();
    tmux.sees("", &["LATEST"]);
    tmux.sees("[", &["PAUSED", "leaf003:4"]);
}

#[test]
#[ignore = "needs tmux"]
fn top_restores_the_terminal_however_it_ends() {
    let tmux = Tmux::new();
    for signal in ["-TERM", "-INT", "-HUP", "-QUIT"] {
        tmux.enter(&format!("{TOP}; echo ended=$?"));
        tmux.sees("", &["Throughput"]);
        assert!(Command::new("kill").args([signal, &tmux.id_in("id")]).status().unwrap().success());
        tmux.sees("", &["ended=0"]);
        tmux.is_restored();
    }
    tmux.enter(TOP);
    tmux.sees("", &["Throughput"]);
    tmux.sees("C-z", &["Stopped"]);
    tmux.is_restored();
    tmux.enter("fg; echo ended=$?");
    tmux.sees("", &["Throughput"]);
    tmux.sees("C-c", &["ended=0"]);
    tmux.is_restored();

    tmux.enter("./fabwatch top --sim s.toml | cat");
    tmux.sees("", &["top needs a terminal (over"]);
}
