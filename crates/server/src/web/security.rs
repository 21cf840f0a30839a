//! `--web.config.file`, in the format of Prometheus's exporters. What it asks for is done or refused.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use fabwatch_formats::text_file;
use fabwatch_model::text::excerpt;
use hyper::header::{HeaderMap, HeaderName};
use serde::Deserialize;
use serde_norway::Value;

use super::tls::TlsSettings;
use crate::Error;

pub(super) const LIMIT_MIB: u64 = 1;
const HEADERS: [&str; 5] = [
    "strict-transport-security",
    "x-content-type-options",
    "x-frame-options",
    "x-xss-protection",
    "content-security-policy",
];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct File {
    tls_server_config: Option<TlsSettings>,
    http_server_config: Option<HttpSettings>,
    /// Any value, so that no message about its type can repeat a password.
    basic_auth_users: Value,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct HttpSettings {
    /// It allows HTTP/2, which a server need not offer.
    #[serde(rename = "http2")]
    _http2: Option<bool>,
    headers: Option<BTreeMap<String, String>>,
}

/// By default, plain HTTP for anyone.
#[derive(Default)]
pub struct Security {
    pub(super) tls: Option<Arc<rustls::ServerConfig>>,
    /// Which clients TLS lets in.
    client_policy: Option<String>,
    /// Each user's bcrypt hash.
    pub(super) users: BTreeMap<String, String>,
    pub(super) headers: HeaderMap,
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Security").finish_non_exhaustive()
    }
}

/// `TLS and 2 users`.
impl fmt::Display for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transport = if self.tls.is_some() { "TLS" } else { "plain HTTP" };
        match self.users.len() {
            0 => write!(f, "{transport} and no password"),
            count => write!(f, "{transport} and {}", fabwatch_model::text::counted(count, "user")),
        }
    }
}

impl Security {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let read = || {
            let text = read_text(path)?;
            let file: Option<File> = serde_norway::from_str(&text).map_err(|it| it.to_string())?;
            Self::of(file.unwrap_or_default(), path.parent().unwrap_or(Path::new("")))
        };
        read().map_err(|why| Error(format!("{}: {why}", path.display())))
    }

    /// A connection that a reload has outdated must not go on past the new rules.
    pub(super) fn admits_connection_of(&self, older: &Self) -> bool {
        self.client_policy == older.client_policy
    }

    fn of(file: File, directory: &Path) -> Result<Self, String> {
        let mut security = Self { users: users(&file.basic_auth_users)?, ..Self::default() };
        if let Some(tls) = file.tls_server_config.filter(|tls| *tls != TlsSettings::default()) {
            let (config, policy) =
                tls.build(directory).map_err(|why| format!("tls_server_config: {why}"))?;
            (security.tls, security.client_policy) = (Some(config.into()), Some(policy));
        }
        for (name, value) in
            file.http_server_config.and_then(|http| http.headers).unwrap_or_default()
        {
            let known = HEADERS.into_iter().find(|known| known.eq_ignore_ascii_case(&name));
            let (known, value) = known.zip(value.parse().ok()).ok_or_else(|| {
                let all = HEADERS.join(", ");
                format!(
                    "the header {:?} cannot be set so; these take one line of text: {all}",
                    excerpt(&name)
                )
            })?;
            security.headers.insert(HeaderName::from_static(known), value);
        }
        Ok(security)
    }
}

pub(super) fn read_text(path: &Path) -> Result<String, String> {
    text_file::read(path, LIMIT_MIB).map_err(|error| match std::error::Error::source(&error) {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    })
}

fn users(list: &Value) -> Result<BTreeMap<String, String>, String> {
    const FORM: &str = "basic_auth_users: write each on its own line as NAME: HASH";
    let user = |(name, hash): (&Value, &Value)| {
        let name = name.as_str().ok_or(FORM)?;
        let is_hash = |hash: &&str| {
            hash.parse::<bcrypt::HashParts>()
                .is_ok_and(|parts| (4..=16).contains(&parts.get_cost()))
        };
        let hash = hash.as_str().filter(is_hash).ok_or_else(|| {
            format!(
                "basic_auth_users: {:?} needs a bcrypt hash of cost 4 to 16; make one with `htpasswd -nBC 10 \"\"`",
                excerpt(name)
            )
        })?;
        Ok((name.to_owned(), hash.to_owned()))
    };
    match list {
        Value::Null => Ok(BTreeMap::new()),
        list => list.as_mapping().ok_or(FORM)?.iter().map(user).collect(),
    }
}
