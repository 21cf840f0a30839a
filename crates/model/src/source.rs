use std::fmt;

use jiff::Timestamp;
use serde_json::{Value, json};

/// Where a fabric's description came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Port {
        device: String,
        port: u8,
        /// The adapter is the one that `sim run` shows.
        is_simulated: bool,
    },
    /// This host, on which no port could be opened.
    Host,
    File(String),
    /// A file that records a fabric, and the one before it if there were two.
    Recording {
        file: String,
        earlier: Option<String>,
        is_simulated: bool,
    },
    /// What was given to `--sim`.
    Simulator(String),
    /// A sweep that was read from a history.
    Past {
        of: Box<Source>,
        history: String,
        time: Timestamp,
    },
    /// Stored data of which some files could not be read, with a sentence on each.
    Incomplete {
        of: Box<Source>,
        left_out: Vec<String>,
    },
}

impl Source {
    pub fn lacking(self, left_out: &[String]) -> Self {
        match left_out {
            [] => self,
            _ => Self::Incomplete { of: self.into(), left_out: left_out.to_vec() },
        }
    }

    pub fn is_simulated(&self) -> bool {
        match self {
            Self::Past { of, .. } | Self::Incomplete { of, .. } => of.is_simulated(),
            Self::Port { is_simulated, .. } | Self::Recording { is_simulated, .. } => *is_simulated,
            Self::Simulator(_) => true,
            Self::Host | Self::File(_) => false,
        }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Port { device, port, is_simulated } => {
                json!({"device": device, "port": port, "simulated": is_simulated})
            }
            Self::Host => json!({"simulated": false}),
            Self::File(path) => json!({"file": path, "simulated": false}),
            Self::Recording { file, earlier: None, is_simulated } => {
                json!({"file": file, "simulated": is_simulated})
            }
            Self::Recording { file, earlier, is_simulated } => {
                json!({"file": file, "earlier_file": earlier, "simulated": is_simulated})
            }
            Self::Simulator(spec) => json!({"sim": spec, "simulated": true}),
            Self::Past { of, history, time } => {
                let mut source = of.to_json();
                source["history"] = json!(history);
                source["time"] = json!(format!("{time:.6}"));
                source
            }
            Self::Incomplete { of, left_out } => {
                let mut source = of.to_json();
                source["left_out"] = json!(left_out);
                source
            }
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Port { device, port, is_simulated } => {
                let fabric = if *is_simulated { "simulated fabric" } else { "fabric" };
                format!("the {fabric} at {device} port {port}")
            }
            Self::Incomplete { of, .. } => return of.fmt(f),
            Self::Host => "this host".to_owned(),
            Self::File(path) => format!("the file {path}"),
            Self::Recording { file, earlier, is_simulated } => {
                let files = earlier.as_ref().map_or(format!("the file {file}"), |earlier| {
                    format!("the files {earlier} and {file}")
                });
                format!("{files}{}", if *is_simulated { " of a simulated fabric" } else { "" })
            }
            Self::Simulator(spec) => format!("the simulated fabric {spec}"),
            Self::Past { of, time, .. } => return write!(f, "{of} as of {time:.0}"),
        };
        f.write_str(&crate::text::printable(&text))
    }
}
