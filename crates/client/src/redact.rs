//! Takes secrets out of text that others wrote: a parser's message, or a server's answer.

use percent_encoding::percent_decode_str;

use crate::Url;

/// What stands in a message in place of a secret.
pub const HIDDEN: &str = "…";

/// Words of URLs and headers that are no secret, and that a server's answer needs to make sense.
const PUBLIC_WORDS: [&str; 10] =
    ["alerts", "api", "basic", "bearer", "insert", "push", "receive", "v1", "v2", "write"];

/// `text` with each URL cut down to its scheme, host and port.
pub fn urls(text: &str) -> String {
    let mut shown = String::new();
    for word in text.split_inclusive(char::is_whitespace) {
        let bare = word.trim_end().trim_end_matches(['"', '\'', '`', ',', ':', ';', '.']);
        let (start, rest) = bare.split_once("://").unwrap_or_default();
        let is_example = rest.starts_with("HOST") || rest.starts_with("USER:PASSWORD@HOST");
        if rest.is_empty() || is_example {
            shown.push_str(word);
            continue;
        }
        let url = format!("http://{rest}").parse::<Url>();
        let place = match url {
            Ok(url) if url.to_string() == rest.trim_end_matches('/') => rest.to_owned(),
            Ok(url) => format!("{url}/{HIDDEN}"),
            Err(_) => HIDDEN.to_owned(),
        };
        shown.push_str(&format!("{start}://{place}{}", &word[bare.len()..]));
    }
    shown
}

/// A message of serde's, without the value that it objects to. An unknown name is kept if it is plain.
pub fn parser_message(message: &str) -> String {
    let after = |start: &str| message.find(start).map(|at| at + start.len());
    let end = message.rfind(", expected ").or(message.rfind(", there are no "));
    let end = end.unwrap_or(message.len());
    let mut shown = message.to_owned();
    if let Some(start) = after("invalid type: ").or(after("invalid value: "))
        && let Some(quote) = message.get(start..end).and_then(|found| found.find(['"', '\'', '`']))
    {
        shown = format!("{}{}", message[..start + quote].trim_end(), &message[end..]);
    } else if let Some(start) = after("unknown field ").or(after("unknown variant "))
        && message.get(start..end).is_some_and(|name| !is_plain_name(name.trim_matches('`')))
    {
        shown = format!("{}`{HIDDEN}`{}", &message[..start], &message[end..]);
    }
    urls(&shown)
}

/// Whether `text` can be a key or a user's name, rather than a line with a secret that was taken for one.
pub fn is_plain_name(text: &str) -> bool {
    text.len() <= 40 && text.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
}

/// `answer` without any of `secrets`. Words are compared, since an echo may be escaped or cut short.
pub(crate) fn echoes(answer: &str, secrets: &[String]) -> String {
    let is_separator = |c: char| !c.is_alphanumeric();
    let words = secrets.iter().flat_map(|secret| secret.split(is_separator)).map(str::to_lowercase);
    let words: Vec<String> =
        words.filter(|word| !word.is_empty() && !PUBLIC_WORDS.contains(&word.as_str())).collect();
    let is_secret = |word: &str| {
        words.iter().any(|secret| {
            word == secret
                || (secret.len() >= 4 && word.contains(secret))
                || (word.len() >= 6 && secret.contains(word))
        })
    };
    // The punctuation of a password is part of it.
    let hide_whole = |text: String| {
        let whole = secrets.iter().filter(|it| it.len() >= 3 && it.contains(is_separator));
        whole.fold(text, |text, secret| text.replace(secret, HIDDEN))
    };
    let answer = hide_whole(unescaped(&hide_whole(answer.to_owned())));
    let mut shown = String::new();
    for piece in answer.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        shown.push_str(if is_secret(&word.to_lowercase()) { HIDDEN } else { word });
        shown.push_str(&piece[word.len()..]);
    }
    shown
}

/// `text` with the escapes of JSON and of URLs undone, and spaces for control characters.
fn unescaped(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some(start) = rest.find('\\') {
        plain.push_str(&rest[..start]);
        rest = &rest[start..];
        // Such as \", \u00fc, or two of the latter for one character.
        let decode = |len: usize| {
            Some((serde_json::from_str::<char>(&format!("\"{}\"", rest.get(..len)?)).ok()?, len))
        };
        let (character, len) = [2, 6, 12].into_iter().find_map(decode).unwrap_or(('\\', 1));
        plain.push(character);
        rest = &rest[len..];
    }
    plain.push_str(rest);
    percent_decode_str(&plain).decode_utf8_lossy().replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_in_a_message_keeps_only_its_host() {
        for (text, shown) in [
            ("\"https://u:pw@a.example:1/w\" is bad", "\"https://a.example:1/…\" is bad"),
            ("https://hooks.example/T0/token: gone", "https://hooks.example/…: gone"),
            ("'ftp://u:cut-sho…'", "'ftp://…'"),
            ("open http://127.0.0.1:9315/ now", "open http://127.0.0.1:9315/ now"),
            ("as http://HOST:PORT/PATH", "as http://HOST:PORT/PATH"),
        ] {
            assert_eq!(urls(text), shown);
        }
    }

    #[test]
    fn a_parser_keeps_its_reason_and_loses_the_value() {
        for (message, shown) in [
            (
                "invalid type: string \"a, expected b\", expected a sequence",
                "invalid type: string, expected a sequence",
            ),
            (
                "k: invalid value: integer `77`, expected u8",
                "k: invalid value: integer, expected u8",
            ),
            ("unknown field `ada:pw`, expected `a`", "unknown field `…`, expected `a`"),
            ("unknown field `prot`, expected `port`", "unknown field `prot`, expected `port`"),
        ] {
            assert_eq!(parser_message(message), shown);
        }
    }

    #[test]
    fn an_echo_is_found_however_it_is_escaped_or_cut() {
        let secrets = ["Bearer abc123/xyz789".to_owned(), "/api/v1/write".to_owned()];
        let answer = r#"remote write: bad token "ABC123\/xyz789" or %2Fxyz789"#;
        assert_eq!(echoes(answer, &secrets), r#"remote write: bad token "…/…" or /…"#);
        for (secret, echo) in [
            ("München2026", r"M\u00fcnchen2026"),
            ("pä🔑ss", r"p\u00e4\ud83d\udd11ss"),
            ("SECRET/TOK+EN=", "SECRET%2FTOK%2BEN%3D"),
            ("a%41\"b", "a%41\"b"),
        ] {
            assert_eq!(echoes(&format!("bad: {echo}"), &[secret.to_owned()]), "bad: …");
        }
        assert_eq!(echoes("got longtok...", &["longtoken42".to_owned()]), "got …...");
    }
}
