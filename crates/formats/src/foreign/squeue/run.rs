//! A job's state and times, as Slurm prints them.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// When a job ran, as far as its row tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Run {
    Running {
        start: Option<Timestamp>,
        elapsed: Option<Duration>,
    },
    Ended {
        start: Option<Timestamp>,
        end: Option<Timestamp>,
    },
    /// There is no state, so the end may be past or may be a time limit.
    Until {
        start: Option<Timestamp>,
        end: Timestamp,
    },
}

impl Run {
    /// A state counts for more than a time here, since the two hosts' time zones may differ.
    pub(super) fn is_running(self, now: Timestamp) -> bool {
        match self {
            Self::Running { .. } => true,
            Self::Ended { .. } => false,
            Self::Until { end, .. } => now < end,
        }
    }

    /// `None` if the row lacks a time that would tell. `listed` is when the row was printed.
    pub(super) fn ran_at(self, time: Timestamp, listed: Option<Timestamp>) -> Option<bool> {
        match self {
            Self::Running { start, elapsed } => {
                // Slurm rounds the elapsed time down.
                let longest = elapsed.map(|elapsed| elapsed + Duration::from_secs(1));
                let start = start.or_else(|| listed?.checked_sub(longest?).ok());
                Some(start.is_none_or(|start| start <= time))
            }
            Self::Until { start: None, end } if listed.is_none_or(|listed| listed < end) => {
                Some(time < end)
            }
            Self::Until { start, end } => {
                Self::Ended { start, end: Some(end) }.ran_at(time, listed)
            }
            Self::Ended { start: Some(start), .. } if time < start => Some(false),
            Self::Ended { end: Some(end), .. } if end <= time => Some(false),
            Self::Ended { start, end } => start.and(end).map(|_| true),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// It has not started, or is stopped for a time that is not given.
    Waiting,
    Running,
    Ended,
}

/// Each with the code that `squeue` prints under `ST`.
const STATES: [(&str, &str, State); 24] = [
    ("RUNNING", "R", State::Running),
    ("SIGNALING", "SI", State::Running),
    ("STAGE_OUT", "SO", State::Running),
    // sacct closes the record of a job that changes its size, and gives the record an end.
    ("RESIZING", "RS", State::Running),
    ("PENDING", "PD", State::Waiting),
    ("CONFIGURING", "CF", State::Waiting),
    ("SUSPENDED", "S", State::Waiting),
    ("STOPPED", "ST", State::Waiting),
    ("RESV_DEL_HOLD", "RD", State::Waiting),
    ("COMPLETED", "CD", State::Ended),
    ("COMPLETING", "CG", State::Ended),
    ("CANCELLED", "CA", State::Ended),
    ("FAILED", "F", State::Ended),
    ("TIMEOUT", "TO", State::Ended),
    ("NODE_FAIL", "NF", State::Ended),
    ("BOOT_FAIL", "BF", State::Ended),
    ("DEADLINE", "DL", State::Ended),
    ("OUT_OF_MEMORY", "OOM", State::Ended),
    ("PREEMPTED", "PR", State::Ended),
    ("REQUEUED", "RQ", State::Ended),
    ("REQUEUE_FED", "RF", State::Ended),
    ("REQUEUE_HOLD", "RH", State::Ended),
    ("REVOKED", "RV", State::Ended),
    ("SPECIAL_EXIT", "SE", State::Ended),
];

/// `R`, `RUNNING`, `CANCELLED by 1001`, or a name that its column cut short, such as `OUT_OF_ME+`.
pub(super) fn state(text: &str) -> Option<State> {
    let word = text.split([' ', ',', '+']).next()?.to_ascii_uppercase();
    let is_it = |(name, code, _): &&(&str, &str, State)| {
        *code == word || (word.len() >= 3 && name.starts_with(&word))
    };
    STATES.iter().find(is_it).map(|(.., state)| *state)
}

/// Whether a cell is a state although no heading says so.
pub(super) fn is_state(text: &str) -> bool {
    let word = text.split([' ', '+']).next().unwrap_or_default();
    STATES.iter().any(|(name, code, _)| {
        *name == word || *code == word || (word.len() >= 8 && name.starts_with(word))
    })
}

/// What Slurm prints for a time that has not come.
pub(super) fn is_no_time(text: &str) -> bool {
    ["", "Unknown", "None", "N/A"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Slurm prints local time, unless `SLURM_TIME_FORMAT` asks for an offset or for seconds since 1970.
pub(super) fn time(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    if text.len() == 10 && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Timestamp::from_second(text.parse().ok()?).ok();
    }
    if !text.contains(':') {
        return None;
    }
    text.parse().ok().or_else(|| zone.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}

/// `[days-][hours:]minutes:seconds`.
pub(super) fn elapsed(text: &str) -> Option<Duration> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let number = |text: &str| text.parse::<u16>().ok().map(u64::from);
    let (hours, minutes, seconds) = match clock.splitn(4, ':').collect::<Vec<_>>()[..] {
        [minutes, seconds] => ("0", minutes, seconds),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    let hours = 24 * number(days)? + number(hours)?;
    Some(Duration::from_secs(3600 * hours + 60 * number(minutes)? + number(seconds)?))
}
