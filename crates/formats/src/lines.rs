//! The lines of a file that may have been captured from a terminal.

use std::borrow::Cow;

use crate::LineError;

/// Without the escapes that `grep --color` and the like put around a part of a line.
pub(crate) fn without_colours(text: &str) -> Cow<'_, str> {
    if !text.contains('\x1b') {
        return text.into();
    }
    let mut parts = text.split("\x1b[");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let command = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        match command.strip_prefix(['m', 'K']) {
            Some(rest) => plain.push_str(rest),
            None => plain.extend(["\x1b[", part]),
        }
    }
    plain.into()
}

/// Each line with its number, as the terminal showed it and without white space at its ends.
pub(crate) fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(as_shown))
}

/// Drops what a carriage return wrote over, such as a pager's prompt, and leading escapes.
fn as_shown(line: &str) -> &str {
    let line = line.trim_end();
    let mut line = line.rsplit_once('\r').map_or(line, |(_, last)| last).trim_start();
    while let Some(sequence) = line.strip_prefix("\x1b[") {
        let end = sequence.find(|c: char| c.is_ascii_alphabetic());
        line = end.map_or("", |end| &sequence[end + 1..]).trim_start();
    }
    line
}

/// The number of the last line.
pub(crate) fn last(text: &str) -> usize {
    text.lines().count().max(1)
}

/// The number of the line that holds byte `offset`.
pub(crate) fn at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// The last line, if it has no line end.
pub(crate) fn unfinished(text: &str) -> Option<usize> {
    (!text.trim_end_matches([' ', '\t']).ends_with('\n')).then(|| last(text))
}

/// It counts every line, so is not for use on each.
pub(crate) fn is_unfinished(text: &str, line: usize) -> bool {
    unfinished(text) == Some(line)
}

/// `how` goes on from "the file is truncated: ".
pub(crate) fn truncated(line: usize, how: impl std::fmt::Display) -> LineError {
    LineError::new(line, format!("the file is truncated: {how}; copy or save it again"))
}

/// A last line that has no end and cannot be read was most likely cut.
pub(crate) fn blame_cut(text: &str, error: LineError) -> LineError {
    if is_unfinished(text, error.line) && !error.message.contains("truncated") {
        let cut = "the file is truncated in the middle of this line, or else";
        return LineError::new(error.line, format!("{cut}: {}", error.message));
    }
    error
}

/// Decimal, or hex after `0x`.
pub(crate) fn number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let value = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    value.ok()?.try_into().ok()
}

/// A heading in lower case and without punctuation, so that its spellings compare equal.
pub(crate) fn squashed(heading: &str) -> String {
    heading.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// `[root@ufm ~]# exit`, or `switch (config) #`.
pub(crate) fn is_prompt(line: &str) -> bool {
    const ENDS: [char; 4] = ['$', '#', '>', '%'];
    let has_user = line.split_whitespace().next().is_some_and(|word| word.contains('@'));
    (has_user && line.contains(ENDS)) || (line.ends_with(ENDS) && !line.ends_with("->"))
}
