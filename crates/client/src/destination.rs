//! URLs and headers as a user gives them. Both hold secrets, so neither is ever shown whole.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use ureq::http::uri::Authority;
use ureq::http::{HeaderName, HeaderValue, Uri};

use crate::redact;

#[derive(Clone, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Url {
    /// Without the user and password.
    pub(crate) uri: Uri,
    pub(crate) authorization: Option<String>,
}

impl Url {
    pub fn is_secure(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }

    /// Whether the two differ at most in the user and password.
    pub fn is_same_place(&self, other: &Self) -> bool {
        self.uri == other.uri
    }

    pub fn path_ends_with(&self, end: &str) -> bool {
        self.uri.path().trim_end_matches('/').ends_with(end)
    }

    /// What a server said to a request for this URL with `headers`, without any echo of their secrets.
    pub fn redact(&self, headers: &[Header], answer: &str) -> String {
        let path = self.uri.path_and_query().map_or("", |path| path.as_str());
        let mut secrets =
            vec![path.to_owned(), percent_decode_str(path).decode_utf8_lossy().into()];
        let values =
            headers.iter().map(|header| String::from_utf8_lossy(header.1.as_bytes()).into());
        for value in values.chain(self.authorization.clone()) {
            if let Some((user, password)) =
                basic_credentials(&value).as_ref().and_then(|it| it.split_once(':'))
            {
                secrets.extend([password.to_owned(), user.to_owned()]);
            }
            secrets.push(value);
        }
        redact::echoes(answer, &secrets)
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        const PROBLEM: &str =
            "write a URL as http://HOST:PORT/PATH or https://USER:PASSWORD@HOST/PATH";
        let (scheme, rest) = text.trim().split_once("://").ok_or(PROBLEM)?;
        let (user, rest) = match rest[..rest.find('/').unwrap_or(rest.len())].rfind('@') {
            Some(at) => (Some(&rest[..at]), &rest[at + 1..]),
            None => (None, rest),
        };
        let uri: Uri = format!("{scheme}://{rest}").parse().map_err(|_| PROBLEM)?;
        let (host, authority) = uri.host().zip(uri.authority()).ok_or(PROBLEM)?;
        let has_bad_port = authority.as_str() != host && uri.port().is_none();
        if !matches!(uri.scheme_str(), Some("http" | "https")) || host.is_empty() || has_bad_port {
            return Err(PROBLEM);
        }
        // A slash in a password ends the authority early, and what precedes it would be shown as the host.
        let is_surely_host = host == "localhost"
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || (host.contains('.') && uri.port().is_none());
        if uri.path().contains('@') && !is_surely_host {
            return Err("write a / in a password as %2F, and an @ in a path as %40");
        }
        let authorization = user.map(|user| {
            let mut user: Vec<u8> = percent_decode_str(user).collect();
            if !user.contains(&b':') {
                user.push(b':');
            }
            format!("Basic {}", BASE64_STANDARD.encode(user))
        });
        Ok(Self { uri, authorization })
    }
}

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        text.parse()
    }
}

/// The host and port alone: a webhook's path is often its password.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.uri.authority().map_or("", |authority| authority.as_str()))
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Debug, Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Header(pub(crate) HeaderName, pub(crate) HeaderValue);

impl FromStr for Header {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        const PROBLEM: &str = "write a header as \"NAME: VALUE\", as in \"X-Scope-OrgID: hpc\"";
        let (name, value) = text.split_once([':', '=']).ok_or(PROBLEM)?;
        let name: HeaderName = name.trim().parse().map_err(|_| PROBLEM)?;
        if ["content-", "transfer-", "user-agent", "x-prometheus-remote-write-"]
            .iter()
            .any(|it| name.as_str().starts_with(it))
        {
            return Err("the protocol sets that header; leave it out");
        }
        let mut value: HeaderValue = value.trim().parse().map_err(|_| PROBLEM)?;
        value.set_sensitive(true);
        Ok(Self(name, value))
    }
}

impl TryFrom<String> for Header {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        text.parse()
    }
}

/// The host of `HOST[:PORT]` in the form in which two are compared: in lower case, with no final dot.
pub fn host_of(authority: &str) -> Option<String> {
    let parsed = authority.parse::<Authority>().ok().filter(|it| !it.as_str().contains('@'))?;
    Some(parsed.host().trim_matches(['[', ']']).trim_end_matches('.').to_lowercase())
}

/// The user and password in the value of an `Authorization: Basic` header.
fn basic_credentials(value: &str) -> Option<String> {
    let decoded = BASE64_STANDARD.decode(value.split_once(' ')?.1.trim()).ok()?;
    Some(String::from_utf8_lossy(&decoded).into_owned()).filter(|text| text.contains(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_shows_neither_its_password_nor_its_path() {
        let url: Url = "https://me:p%40ss@store.example:8480/secret?x=a@b".parse().unwrap();
        assert_eq!(format!("{url} {url:?}"), "store.example:8480 store.example:8480");
        assert_eq!(url.uri, "https://store.example:8480/secret?x=a@b");
        assert_eq!(url.authorization.unwrap(), "Basic bWU6cEBzcw==");
        for text in [
            "",
            "store:9090/write",
            "ftp://store/",
            "http://",
            "http://a b/",
            "http://a:99999/",
            "http://a.user:12/ab@store.example/",
        ] {
            assert!(text.parse::<Url>().is_err(), "{text}");
        }
    }

    #[test]
    fn none_of_the_protocols_headers_can_be_replaced() {
        let names =
            ["Content-Encoding", "Content-Type", "User-Agent", "X-Prometheus-Remote-Write-Version"];
        assert!(names.iter().all(|name| format!("{name}: x").parse::<Header>().is_err()));
        let header: Header = "X-Token: hunter2".parse().unwrap();
        assert!(!format!("{header:?}").contains("hunter2"));
    }
}
