//! A line on standard error that says what is taking the time, shown only on a terminal.

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::Duration;

use fabwatch_model::text::printable;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

const REDRAW: Duration = Duration::from_millis(250);

/// indicatif hides it unless standard error is a terminal that can redraw a line.
static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// The line goes when this is dropped.
#[derive(Debug)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn show(text: impl Display) -> Self {
        let style = ProgressStyle::with_template("{elapsed:>4} {wide_msg}");
        let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
        let progress = Self(SCREEN.add(bar));
        progress.update(text);
        if !SCREEN.is_hidden() {
            progress.0.enable_steady_tick(REDRAW);
        }
        progress
    }

    pub fn update(&self, text: impl Display) {
        self.0.set_message(format!("{}…", printable(&text.to_string())));
    }

    /// Takes any such line off the screen while `write` writes to it.
    pub fn suspend<T>(write: impl FnOnce() -> T) -> T {
        SCREEN.suspend(write)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
