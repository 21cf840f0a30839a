//! `--web.config.file`, in the format of Prometheus's exporters. What it asks for is done or refused.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::http::{HeaderMap, HeaderName};
use fabwatch_client::redact;
use fabwatch_formats::text_file;
use fabwatch_model::text::excerpt;
use serde::Deserialize;
use serde_norway::Value;

use super::tls::{REQUIRE_CERTIFICATE, TlsSettings};
use crate::Error;
use crate::logging::ALWAYS;

const LIMIT_MIB: u64 = 1;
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
#[derive(Clone, Default)]
pub struct Security {
    pub(super) tls: Option<Arc<rustls::ServerConfig>>,
    /// Which clients TLS lets in.
    client_policy: Option<String>,
    /// Each user's bcrypt hash.
    pub(super) users: BTreeMap<String, String>,
    pub(super) headers: HeaderMap,
    /// The configuration and then the files that it names, unless one of them is a pipe.
    watched: FilesRead,
}

/// Files with what reading them gave. Contents are compared, since a renewal may keep times and sizes.
#[derive(Clone, Default)]
pub(super) struct FilesRead(Vec<(PathBuf, Result<String, String>)>);

impl FilesRead {
    pub(super) fn read(&mut self, path: &Path) -> Result<String, String> {
        let text = read_text(path);
        self.0.push((path.to_owned(), text.clone()));
        text
    }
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
        let mut files = FilesRead::default();
        let mut security = Self::parse(path, &mut files).map_err(Error)?;
        if files.0.iter().all(|(path, _)| path.is_file()) {
            security.watched = files;
        }
        Ok(security)
    }

    /// What is to take this one's place, if any of its files has changed.
    pub(super) fn renewed(&self) -> Option<Self> {
        let (path, _) = self.watched.0.first()?;
        if self.watched.0.iter().all(|(path, text)| read_text(path) == *text) {
            return None;
        }
        let mut watched = FilesRead::default();
        let why = match Self::parse(path, &mut watched) {
            // A file that is being written is empty or cut short for a moment, and must open no door.
            Ok(new) if new.guards().iter().zip(self.guards()).any(|(is, was)| was && !is) => {
                "it would turn off TLS, client certificates or passwords, which takes a SIGHUP"
                    .to_owned()
            }
            Ok(new) => {
                log::info!(target: ALWAYS, "the web configuration was renewed, with {new}");
                return Some(Self { watched, ..new });
            }
            Err(why) => why,
        };
        log::error!(target: ALWAYS, detail = why.as_str(); "the changed web configuration is not used, so the old one stays");
        Some(Self { watched, ..self.clone() })
    }

    /// Whether a client needs TLS, a certificate and a password.
    fn guards(&self) -> [bool; 3] {
        let policy = self.client_policy.as_deref().unwrap_or_default();
        [self.tls.is_some(), policy.starts_with(REQUIRE_CERTIFICATE), !self.users.is_empty()]
    }

    fn parse(path: &Path, files: &mut FilesRead) -> Result<Self, String> {
        let mut parse = || {
            let file: Option<File> = serde_norway::from_str(&files.read(path)?)
                .map_err(|error| redact::parser_message(&error.to_string()))?;
            Self::of(file.unwrap_or_default(), path.parent().unwrap_or(Path::new("")), files)
        };
        parse().map_err(|why| format!("{}: {why}", path.display()))
    }

    /// A connection that a reload has outdated must not go on past the new rules.
    pub(super) fn admits_connection_of(&self, older: &Self) -> bool {
        self.client_policy == older.client_policy
    }

    fn of(file: File, directory: &Path, files: &mut FilesRead) -> Result<Self, String> {
        let mut security = Self { users: users(&file.basic_auth_users)?, ..Self::default() };
        if let Some(tls) = file.tls_server_config.filter(|tls| *tls != TlsSettings::default()) {
            let (config, policy) =
                tls.build(directory, files).map_err(|why| format!("tls_server_config: {why}"))?;
            security.tls = Some(config.into());
            security.client_policy = Some(policy);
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

fn read_text(path: &Path) -> Result<String, String> {
    text_file::read(path, LIMIT_MIB).map_err(|error| match std::error::Error::source(&error) {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    })
}

fn users(list: &Value) -> Result<BTreeMap<String, String>, String> {
    const FORM: &str = "basic_auth_users: write each on its own line as NAME: HASH, with the space";
    let user = |(name, hash): (&Value, &Value)| {
        let name = name.as_str().ok_or(FORM)?;
        // Without a space after the colon, the whole line is taken for the name.
        if name.contains(':') || (hash.is_null() && !redact::is_plain_name(name)) {
            return Err(FORM.to_owned());
        }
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
