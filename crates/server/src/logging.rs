//! Structured lines on standard error that do not repeat themselves.

use std::io::{self, Write};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use fabwatch_client::redact;
use fabwatch_formats::json;
use fabwatch_model::text::printable;
use jiff::Timestamp;
pub use log::LevelFilter;
use log::kv::{Key, Value, VisitSource};
use rustc_hash::FxHashMap;

use crate::lock;

/// The target of lines that answer a user's act or mark a turn, and so are never held back.
pub(crate) const ALWAYS: &str = "fabwatch_always";
/// A line is not written again for this long, and then for twice as long, while it keeps coming.
const FIRST_QUIET: Duration = Duration::from_secs(600);
const LONGEST_QUIET: Duration = Duration::from_secs(24 * 3600);
const MAX_REMEMBERED: usize = 10_000;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub level: LevelFilter,
    /// Otherwise logfmt.
    pub is_json: bool,
}

#[derive(Default)]
struct Logger(Mutex<(bool, Repeats)>);

static LOGGER: LazyLock<Logger> = LazyLock::new(Logger::default);

/// May be called again, to change the settings.
pub fn start(settings: Settings) {
    let _ = log::set_logger(&*LOGGER);
    log::set_max_level(settings.level);
    lock(&LOGGER.0).0 = settings.is_json;
}

pub fn warn(message: &str) {
    log::warn!("{message}");
}

type Fields = Vec<(String, serde_json::Value)>;

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        // The libraries' own lines would show URLs and headers.
        metadata.target().starts_with("fabwatch")
    }

    fn log(&self, record: &log::Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let mut fields = Collect(vec![
            ("time".to_owned(), format!("{:.3}", Timestamp::now()).into()),
            ("level".to_owned(), record.level().as_str().to_lowercase().into()),
            ("msg".to_owned(), redact::urls(&record.args().to_string()).into()),
        ]);
        let _ = record.key_values().visit(&mut fields);
        let mut fields = fields.0;

        let (is_json, repeats) = &mut *lock(&self.0);
        if record.target() != ALWAYS {
            // A `detail` may differ each time that one thing goes wrong.
            let same = fields[1..].iter().filter(|(name, _)| name != "detail").cloned().collect();
            match repeats.admit(same, Instant::now()) {
                None => return,
                Some(0) => {}
                Some(held) => fields.push(("repeats".to_owned(), held.into())),
            }
        }
        let _ = io::stderr().write_all(&line(&fields, *is_json));
    }

    fn flush(&self) {}
}

struct Collect(Fields);

impl VisitSource<'_> for Collect {
    fn visit_pair(&mut self, key: Key<'_>, value: Value<'_>) -> Result<(), log::kv::Error> {
        let typed = value
            .to_bool()
            .map(Into::into)
            .or(value.to_u64().map(Into::into))
            .or(value.to_f64().map(Into::into));
        self.0.push((
            key.to_string(),
            typed.unwrap_or_else(|| redact::urls(&value.to_string()).into()),
        ));
        Ok(())
    }
}

fn line(fields: &Fields, is_json: bool) -> Vec<u8> {
    let mut line = Vec::new();
    if is_json {
        let _ =
            json::write_value(&mut line, &fields.iter().cloned().collect::<serde_json::Value>());
    } else {
        let field = |(name, value): &(String, serde_json::Value)| {
            let value = value.as_str().map_or_else(|| value.to_string().into(), printable);
            if value.is_empty() || value.contains([' ', '"', '=', '\\']) {
                format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
            } else {
                format!("{name}={value}")
            }
        };
        line = fields.iter().map(field).collect::<Vec<_>>().join(" ").into_bytes();
    }
    line.push(b'\n');
    line
}

#[derive(Default)]
struct Repeats(FxHashMap<Fields, Repeat>);

struct Repeat {
    written: Instant,
    quiet: Duration,
    last: Instant,
    held: u64,
}

impl Repeats {
    /// If the line is to be written, how many like it were not.
    fn admit(&mut self, line: Fields, now: Instant) -> Option<u64> {
        let (mut quiet, mut held) = (FIRST_QUIET, 0);
        if let Some(known) = self.0.get_mut(&line) {
            let has_kept_coming = now - std::mem::replace(&mut known.last, now) < FIRST_QUIET;
            if has_kept_coming && now - known.written < known.quiet {
                known.held += 1;
                return None;
            }
            held = known.held;
            quiet = if has_kept_coming { (2 * known.quiet).min(LONGEST_QUIET) } else { quiet };
        } else if self.0.len() >= MAX_REMEMBERED {
            self.0.clear();
        }
        self.0.insert(line, Repeat { written: now, quiet, last: now, held: 0 });
        Some(held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(text: &str) -> Fields {
        vec![("msg".to_owned(), text.into())]
    }

    #[test]
    fn a_line_that_keeps_coming_is_written_ever_more_rarely_with_its_count() {
        let (mut repeats, start) = (Repeats::default(), Instant::now());
        let mut at = |minute: u64| {
            let held = repeats.admit(message("full"), start + Duration::from_secs(60 * minute));
            held.map(|held| (minute, held))
        };
        let written: Vec<_> = (0..75).chain([90, 91]).filter_map(&mut at).collect();
        assert_eq!(written, [(0, 0), (10, 9), (30, 19), (70, 39), (90, 4)]);
    }

    #[test]
    fn a_name_cannot_forge_a_line_or_a_field() {
        let fields = message("a\" level=x\n\x1b[2J");
        let text = |is_json| String::from_utf8(line(&fields, is_json)).unwrap();
        assert_eq!(text(false), "msg=\"a\\\" level=x\\\\n\\\\u{1b}[2J\"\n");
        assert_eq!(text(true), "{\"msg\":\"a\\\" level=x\\n\\u001b[2J\"}\n");
    }
}
