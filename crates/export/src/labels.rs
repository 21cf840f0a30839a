//! The labels that a user adds to every series.

use std::str::FromStr;

use fabwatch_model::text::{excerpt, is_unsafe};

const MAX_BYTES: usize = 256;
/// Those that some series has already.
const OURS: [&str; 25] = [
    "alertname",
    "collector",
    "counter",
    "destination",
    "guid",
    "hca",
    "kind",
    "lid",
    "name",
    "outcome",
    "peer",
    "peer_port",
    "port",
    "reason",
    "severity",
    "simulated",
    "source",
    "status",
    "switch",
    "uplink",
    "uplink_guid",
    "uplink_lid",
    "uplink_port",
    "uplink_type",
    "version",
];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Label {
    pub name: String,
    pub value: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is no label: {problem}")]
pub struct LabelError {
    text: String,
    problem: &'static str,
}

impl FromStr for Label {
    type Err = LabelError;

    fn from_str(text: &str) -> Result<Self, LabelError> {
        let (name, value) = text.split_once('=').unwrap_or_default();
        let problem = if name.is_empty() || value.is_empty() {
            "write NAME=VALUE, as in fabric=rail0"
        } else if name.starts_with(|c: char| c.is_ascii_digit())
            || name.starts_with("__")
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            "a name has only letters, digits and _, and starts with neither a digit nor __"
        } else if OURS.contains(&name) || name == "technology" {
            "fabwatch's own series use that name; choose another, such as fabric or site"
        } else if text.len() > MAX_BYTES || value.contains(is_unsafe) {
            "it may have 256 bytes, and no control characters"
        } else {
            return Ok(Self { name: name.to_owned(), value: value.to_owned() });
        };
        Err(LabelError { text: excerpt(text), problem })
    }
}

impl TryFrom<String> for Label {
    type Error = LabelError;

    fn try_from(text: String) -> Result<Self, LabelError> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_must_be_valid_and_not_ours() {
        let label: Label = "Site_2=a=\"b\"".parse().unwrap();
        assert_eq!((&*label.name, &*label.value), ("Site_2", "a=\"b\""));
        for text in ["site", "site=", "=a", "2a=b", "__name__=a", "a-b=c", "guid=1", "a=b\n"] {
            assert!(text.parse::<Label>().is_err(), "{text}");
        }
    }
}
