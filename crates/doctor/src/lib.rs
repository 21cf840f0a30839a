//! Internal to fabwatch: whether a host can manage its fabric, and a record of that fabric which
//! can be replayed elsewhere.

mod anonymous;
pub mod bundle;
mod fabric;
mod host;
mod pcap;
mod registers;
mod replay;

pub use anonymous::Anonymous;
pub use fabric::examine_fabric;
pub use host::examine_host;
pub use replay::Replay;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Ok,
    /// Something optional is not there.
    Absent,
    Warning,
    Failed,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        ["ok", "absent", "warning", "failed"][self as usize]
    }
}

/// One thing that was tried. Its texts may hold names, and so are untrusted.
#[derive(Debug, Clone)]
pub struct Check {
    pub name: String,
    pub outcome: Outcome,
    pub detail: String,
    pub advice: Option<String>,
}

impl Check {
    pub fn new(name: impl Into<String>, outcome: Outcome, detail: impl Into<String>) -> Self {
        Self { name: name.into(), outcome, detail: detail.into(), advice: None }
    }

    fn advise(self, advice: &str) -> Self {
        Self { advice: Some(advice.to_owned()), ..self }
    }

    /// Our errors give their cure after a semicolon.
    pub fn failed(name: &str, error: impl ToString) -> Self {
        let message = error.to_string();
        match message.split_once("; ") {
            Some((cause, cure)) if !message.contains('\n') => {
                Self::new(name, Outcome::Failed, cause).advise(cure)
            }
            _ => Self::new(name, Outcome::Failed, message),
        }
    }
}
