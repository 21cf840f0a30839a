//! Keeps secrets out of the messages about a command line or a configuration that was refused.

use std::ffi::OsString;

use fabwatch_client::redact::{self, HIDDEN};
use fabwatch_model::text::excerpt;

/// The flags whose values are never repeated.
const SECRET_FLAGS: [&str; 6] = [
    "--connect",
    "--m-key",
    "--remote-write",
    "--remote-write-header",
    "--webhook",
    "--webhook-header",
];

/// clap's `message` without any of `arguments` that is a secret.
pub fn redact_arguments(message: &str, arguments: impl Iterator<Item = OsString>) -> String {
    let mut message = message.to_owned();
    // The shell splits a header that lacks its quotes, so every word up to the next flag is secret.
    let mut follows_secret_flag = false;
    for argument in arguments {
        let argument = argument.to_string_lossy();
        let mut value = &*argument;
        if argument.starts_with("--") {
            let (flag, rest) = argument.split_once(['=', ' ']).unwrap_or((value, ""));
            follows_secret_flag = SECRET_FLAGS.contains(&flag);
            value = rest;
            // clap takes a flag and its value that were quoted together for a flag, up to any `=`.
            let unknown_flag = argument.split('=').next().unwrap_or_default();
            if unknown_flag != flag {
                message = message.replace(unknown_flag, &format!("{flag} {HIDDEN}"));
            }
        }
        if follows_secret_flag || looks_secret(value) {
            message = without(&message, value);
        }
    }
    redact::urls(&message)
}

/// toml's `message` about `written`, a part of the configuration, without a secret in that part.
pub fn redact_setting(message: &str, written: &str) -> String {
    let mut message = message.to_owned();
    for value in written.split(['"', '\'']).filter(|value| looks_secret(value)) {
        message = without(&message, value);
    }
    redact::parser_message(&message)
}

/// Whether a value is a URL or a header, although it was given where none is expected.
fn looks_secret(value: &str) -> bool {
    let value = value.to_lowercase();
    let is_header = value.split_once(": ").is_some_and(|(name, _)| redact::is_plain_name(name));
    let has_password = value.split_once('@').is_some_and(|(user, _)| user.contains(':'));
    is_header
        || has_password
        || ["://", "authorization", "bearer "].iter().any(|mark| value.contains(mark))
}

/// `message` without `value`, in each way that clap, serde and our own parsers quote it.
fn without(message: &str, value: &str) -> String {
    if value.is_empty() {
        return message.to_owned();
    }
    let quoted = [
        format!("'{value}'"),
        format!("'-- {value}'"),
        format!("`{value}`"),
        format!("{value:?}"),
        format!("{:?}", excerpt(value)),
    ];
    quoted
        .iter()
        .fold(message.to_owned(), |message, it| message.replace(it, &format!("'{HIDDEN}'")))
}
