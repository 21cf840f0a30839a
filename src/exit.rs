//! Errors and exit statuses.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use fabwatch_client::redact;
use fabwatch_model::Verdict;
use fabwatch_model::text::printable;
use fabwatch_sweep::SweepError;

use crate::secrets;
use crate::views::Progress;

/// The settings are wrong, rather than the fabric or a file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    /// A monitoring plugin's: 1 and 2 are verdicts, so every failure is 3.
    Plugin,
    /// diff's: 1 means different, so every failure is 2.
    Comparison,
    Ordinary,
}

impl Convention {
    /// Decided before the arguments are parsed, since they may not parse.
    pub fn of(arguments: impl Iterator<Item = OsString>) -> Self {
        let mut words = Vec::from_iter(arguments.skip(1));
        // Flags before the command are a mistake, which must not pass for a verdict.
        if words.first().is_some_and(|first| first.as_encoded_bytes().starts_with(b"-")) {
            words.retain(|word| ["check", "demo", "probe", "diff"].iter().any(|name| word == name));
        }
        match [0, 1].map(|index| words.get(index).and_then(|word| word.to_str())) {
            [Some("probe"), Some("agent" | "key")] => Self::Ordinary,
            [Some("check" | "demo" | "probe"), _] => Self::Plugin,
            [Some("diff"), _] => Self::Comparison,
            _ => Self::Ordinary,
        }
    }

    pub fn report(self, error: &anyhow::Error) -> ExitCode {
        if is_closed_pipe(error) {
            return ExitCode::SUCCESS;
        }
        note(format_args!("{error:#}"));
        self.status(match error.downcast_ref() {
            Some(SweepError::Interrupted) => 130,
            _ if error.is::<Usage>() => 2,
            _ => 1,
        })
    }

    pub fn report_usage(self, error: &clap::Error) -> ExitCode {
        let message = error.render().to_string();
        let shown = secrets::redact_arguments(&message, std::env::args_os());
        // Nothing is left to do if even this cannot be written. Only clap's own printing has colour.
        let _ = if error.use_stderr() && shown != message {
            io::stderr().write_all(shown.as_bytes())
        } else {
            error.print()
        };
        if error.use_stderr() { self.status(2) } else { ExitCode::SUCCESS }
    }

    fn status(self, ordinary: u8) -> ExitCode {
        match self {
            Self::Plugin => of_verdict(Verdict::Unknown),
            Self::Comparison => ordinary.max(2).into(),
            Self::Ordinary => ordinary.into(),
        }
    }
}

pub fn of_verdict(verdict: Verdict) -> ExitCode {
    ExitCode::from(match verdict {
        Verdict::Ok => 0,
        Verdict::Warning => 1,
        Verdict::Critical => 2,
        Verdict::Unknown => 3,
    })
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Writes to standard error, which may be closed, a message that may quote untrusted text.
pub fn note(message: impl std::fmt::Display) {
    let message = redact::urls(&message.to_string());
    let lines: Vec<_> = message.lines().map(printable).collect();
    let _ = Progress::suspend(|| writeln!(io::stderr(), "fabwatch: {}", lines.join("\n")));
}
