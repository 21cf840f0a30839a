use std::fmt;

use serde_json::{Value, json};

/// Where a fabric's description came from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Port {
        device: String,
        port: u8,
    },
    File(String),
    /// What was given to `--sim`.
    Simulator(String),
}

impl Source {
    pub fn is_simulated(&self) -> bool {
        matches!(self, Self::Simulator(_))
    }

    pub(crate) fn to_json(&self) -> Value {
        match self {
            Self::Port { device, port } => {
                json!({"device": device, "port": port, "simulated": false})
            }
            Self::File(path) => json!({"file": path, "simulated": false}),
            Self::Simulator(spec) => json!({"sim": spec, "simulated": true}),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Port { device, port } => format!("the fabric at {device} port {port}"),
            Self::File(path) => format!("the file {path}"),
            Self::Simulator(spec) => format!("the simulated fabric {spec}"),
        };
        f.write_str(&fabwatch_model::text::printable(&text))
    }
}
