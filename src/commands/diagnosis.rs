//! What `check`, `path` and `probe` share: one watch of the fabric that the settings name.

use std::time::Duration;

use anyhow::Result;
use fabwatch_model::text::counted;
use fabwatch_model::{Source, Span};
use fabwatch_monitor::{Monitor, Options};

use crate::config::Settings;
use crate::fabric;
use crate::interrupt::Interrupt;
use crate::views::Progress;

const DEFAULT_INTERVAL: Span = Span(Duration::from_secs(2));

/// What a command may want to know while it watches.
#[derive(Debug)]
pub struct Watch<'a> {
    pub interval: Span,
    pub progress: &'a Progress,
    pub interrupt: &'a Interrupt,
}

/// Discovers the fabric, and hands its monitor to `work`.
pub fn watch<T>(
    settings: &Settings,
    interval: Option<Span>,
    work: impl FnOnce(&mut Monitor, &Watch<'_>) -> Result<T>,
) -> Result<(Source, T)> {
    watch_from(settings, interval, false, work)
}

/// `at_once` is [`Options::watches_at_once`].
pub fn watch_from<T>(
    settings: &Settings,
    interval: Option<Span>,
    at_once: bool,
    work: impl FnOnce(&mut Monitor, &Watch<'_>) -> Result<T>,
) -> Result<(Source, T)> {
    let interval = interval.or(settings.interval).unwrap_or(DEFAULT_INTERVAL);
    fabric::attach(settings, |fabric| {
        let progress = Progress::show(format_args!("Discovering {}", fabric.source));
        let options = Options { watches_at_once: at_once, ..fabric.options(settings, interval.0) };
        let mut monitor = Monitor::start(fabric.driver, options)?;
        progress.update(format_args!(
            "Watching {} for {interval}",
            counted(monitor.topology().link_count(), "link")
        ));
        let watch = Watch { interval, progress: &progress, interrupt: &fabric.interrupt };
        let result = work(&mut monitor, &watch)?;
        Ok((fabric.source, result))
    })
}
