//! Keys in, screens out, on sweeps of the simulator.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fabwatch_mad::{Config, Port};
use fabwatch_model::{Source, Technology};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim};
use fabwatch_sweep::Driver;
use fabwatch_top::{App, Fetcher, Look, draw};
use fabwatch_view::{SweepCache, SweepView};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Color;

const FAULTS: &str = r#"
clock = "virtual"
fault = [
    { kind = "errors", on = "leaf002:3", counter = "rcv_errors", per_second = 40, at = "25s" },
    { kind = "flow", on = "cn0000[2-5]", to = "cn00040" },
    { kind = "silent", on = "cn00022", to = "counters" },
    { kind = "describe", on = "cn00009", text = "\u001b[2J\u202e宽的名字 of a host that goes on and on" },
]"#;

fn monitor(technology: Technology) -> Monitor {
    let topology = match technology {
        Technology::InfiniBand => fabwatch_sim::fat_tree(72),
        Technology::OmniPath => fabwatch_sim::opa_fat_tree(72),
    };
    let sim = Sim::new(topology.unwrap(), &Scenario::parse(FAULTS).unwrap()).unwrap();
    let driver = Driver::new(Port::new(Arc::new(sim), Config::default()), Arc::default()).unwrap();
    let start = "2027-03-01T12:00:00Z".parse().ok();
    let options =
        Options { interval: Duration::from_secs(10), virtual_start: start, ..Options::default() };
    Monitor::start(driver, options).unwrap()
}

fn sweep(monitor: &mut Monitor, cache: &SweepCache) {
    let snapshot = monitor.next_snapshot().unwrap();
    cache.push(SweepView::assessed(Source::Simulator("test".to_owned()), snapshot, Arc::default()));
}

/// The last of its six sweeps is at 12:00:50.
fn fabric(technology: Technology) -> (Monitor, SweepCache) {
    let (mut monitor, cache) = (monitor(technology), SweepCache::default());
    for _ in 0..6 {
        sweep(&mut monitor, &cache);
    }
    (monitor, cache)
}

struct User<'a> {
    app: App,
    fetcher: Fetcher<'a>,
    look: Look,
    size: (u16, u16),
    now: Instant,
}

impl<'a> User<'a> {
    fn new(cache: &'a SweepCache) -> Self {
        let look = Look { has_colour: true, is_ascii: false, zone: jiff::tz::TimeZone::UTC };
        let (app, fetcher) = (App::new(None, None, false), Fetcher::new(cache, true));
        let mut user = Self { app, fetcher, look, size: (80, 24), now: Instant::now() };
        user.frame();
        user
    }

    fn frame(&mut self) -> Buffer {
        while let Some(answer) = self.fetcher.fetch(&self.app.request(), self.now) {
            let asked = self.app.request();
            self.app.take(answer);
            if asked == self.app.request() {
                break;
            }
        }
        let mut terminal = Terminal::new(TestBackend::new(self.size.0, self.size.1)).unwrap();
        terminal.draw(|frame| draw(frame, &mut self.app, &self.look)).unwrap().buffer.clone()
    }

    /// `⏎` is Enter, `⎋` Escape, `↓` and `→` arrows, and `⤓` End.
    fn types(&mut self, keys: &str) -> String {
        for key in keys.chars() {
            let named = [
                ('⏎', KeyCode::Enter),
                ('⎋', KeyCode::Esc),
                ('↓', KeyCode::Down),
                ('→', KeyCode::Right),
                ('⤓', KeyCode::End),
            ];
            let code = named.iter().find(|it| it.0 == key).map_or(KeyCode::Char(key), |it| it.1);
            _ = self.app.press(code.into());
            self.frame();
        }
        let buffer = self.frame();
        let rows = buffer.content.chunks(usize::from(self.size.0).max(1));
        rows.map(|row| String::from_iter(row.iter().map(|cell| cell.symbol())) + "\n").collect()
    }

    /// Each of `lines` is words that must come on one line, in their order.
    #[track_caller]
    fn sees(&mut self, keys: &str, lines: &[&str]) -> String {
        let screen = self.types(keys);
        for wanted in lines {
            let has = |line: &str| {
                wanted
                    .split("..")
                    .try_fold(line, |rest, word| Some(rest.split_once(word)?.1))
                    .is_some()
            };
            assert!(screen.lines().any(has), "after {keys:?}, no {wanted:?} in\n{screen}");
        }
        screen
    }
}

#[test]
fn the_overview_leads_to_the_cable_and_to_the_root_and_its_victims() {
    for technology in Technology::ALL {
        let (_, cache) = fabric(technology);
        let mut user = User::new(&cache);
        user.sees(
            "",
            &[
                "CRITICAL..simulated",
                "Throughput..utilization",
                "▸CRIT bad cable",
                "Sweep..1 silent",
                "? help  q quit",
            ],
        );
        user.sees("⏎", &["leaf002:3..cn000", "CRITICAL bad cable", "Next:"]);
        user.size = (120, 60);
        user.sees("", &["rcv_errors..40..·▁▁..▅▅", "integrity score..!40.0k"]);
        user.sees("n", &["cn000..leaf002:3"]);
        user.size = (80, 24);
        user.sees("⤓", &["cn000..leaf002:3"]);
        user.sees("⎋⤓⏎", &["WARNING congestion", "utilization..100%"]);
        user.sees("v", &["congestion root and..victims by stall", "cn00003"]);
        user.sees("⏎", &["Held up by the congestion at leaf"]);
        user.sees("⏎", &["WARNING congestion"]);
    }
}

#[test]
fn tables_sort_filter_and_scroll() {
    let (_, cache) = fabric(Technology::InfiniBand);
    let mut user = User::new(&cache);
    user.sees("3", &["Links by utilization..1 of 144", "▸..cn00040..100%"]);
    user.sees("e", &["▼ERR/S", "▸● leaf002:3..40"]);
    user.sees("c", &["▼INTEG", "▸● leaf002:3..!40.0k"]);
    user.sees("→", &["by congestion", "▸..cn0000"]);
    user.sees("⤓", &["144 of 144", "▸"]);
    user.sees("/cn[00002-", &["never closed"]);
    user.sees("00004]⏎", &["matching cn[00002-00004]..1 of 3"]);
    user.sees("/x⎋", &["1 of 3"]);
    user.sees("⎋eo", &["with no response..1 unknown..1 of 1", "leaf002:4..cn00022..-"]);
    user.sees("4", &["hosts..?"]);
    user.sees("↓⏎", &["Links of hosts..1 of 72"]);
    user.sees("1⏎l", &["Links of leaf002..1 of 36"]);
}

#[test]
fn omni_path_shows_lanes_quality_and_records() {
    let (_, cache) = fabric(Technology::OmniPath);
    let mut user = User::new(&cache);
    user.size = (120, 70);
    user.sees(
        "⏎",
        &[
            "link quality..of 5",
            "VL0..%",
            "VL15",
            "ERROR RECORDS",
            "rcv_bubble",
            "fm_config_errors",
        ],
    );
    user.sees("cccc", &["by bubble"]);
}

#[test]
fn a_pause_holds_still_and_steps_go_back_and_return() {
    let (mut monitor, cache) = fabric(Technology::InfiniBand);
    let mut user = User::new(&cache);
    user.sees(" ", &["PAUSED..12:00:50"]);
    sweep(&mut monitor, &cache);
    user.sees("", &["PAUSED..12:00:50"]);
    assert!(!user.sees("[[[", &["PAUSED..12:00:20"]).contains("bad cable"));
    user.sees("[[[", &["PAUSED..12:00:00", "oldest sweep in memory"]);
    user.sees("]", &["PAUSED..12:00:10"]);
    user.sees("t2027-03-01T12:00:45Z⏎", &["PAUSED..12:00:40", "bad cable"]);
    user.sees("]]", &["PAUSED..12:01:00"]);
    user.sees("]", &["LIVE..12:01:00"]);
    user.sees("[}", &["LIVE"]);
}

#[test]
fn old_data_says_that_it_is_old() {
    let (mut monitor, cache) = fabric(Technology::InfiniBand);
    let mut user = User::new(&cache);
    user.now += Duration::from_secs(41);
    assert!(!user.sees("", &["STALE..overdue", "as of 12:00:50"]).contains("LIVE"));
    cache.set_problem("the port is down".to_owned());
    user.sees("", &["STALE..the port is down"]);
    sweep(&mut monitor, &cache);
    user.sees("", &["LIVE..12:01:00"]);
    User::new(&SweepCache::default()).sees("3⏎[ ", &["first sweep has not finished"]);
}

#[test]
fn any_keys_at_any_size_give_a_screen_of_plain_text() {
    let keys = Vec::from_iter("1234⏎⏎⏎⎋⎋↓↓→⤓upsecovnl/t[]{} ?k9宽".chars());
    for technology in Technology::ALL {
        let ((_, cache), mut random) = (fabric(technology), fastrand::Rng::with_seed(1));
        let mut user = User::new(&cache);
        assert!(user.types("/goes⏎⏎").contains("\\u{1b}"));
        for _ in 0..400 {
            user.size = if random.u8(..8) == 0 {
                (random.u16(..62), random.u16(..18))
            } else {
                (random.u16(60..130), random.u16(16..45))
            };
            user.look.has_colour = random.bool();
            user.look.is_ascii = random.bool();
            let screen = user.types(&random.choice(&keys).unwrap().to_string());
            assert!(
                !screen.replace('\n', "").contains(fabwatch_model::text::is_unsafe),
                "{screen}"
            );
            assert!(screen.is_ascii() || !user.look.is_ascii);
            assert!(
                user.look.has_colour
                    || user.frame().content.iter().all(|cell| cell.fg == Color::Reset)
            );
        }
    }
}

#[test]
fn the_screens_stay_as_they_are() {
    for technology in Technology::ALL {
        let (_, cache) = fabric(technology);
        let mut user = User::new(&cache);
        let screens = ["", "2", "3", "⏎", "4"].map(|keys| user.types(keys));
        let lines = screens.iter().flat_map(|screen| screen.lines()).map(str::trim_end);
        insta::assert_snapshot!(technology.name(), Vec::from_iter(lines).join("\n"));
    }
}
