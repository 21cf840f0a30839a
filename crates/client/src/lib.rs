//! Internal to fabwatch: the HTTP client of remote write, webhooks and `--connect`.

mod destination;
pub mod redact;

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};

pub use self::destination::{Header, Url, host_of};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
const ANSWER_BYTES: u64 = 4096;
/// A store names the series and the limit that it objects to only after a long preamble.
const LOGGED_CHARS: usize = 1000;

/// What TLS is done with, for clients and servers alike.
#[allow(deprecated)] // It lacks post-quantum key exchange, but builds with a C compiler alone.
pub fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// What became of a POST. The reasons hold no secret.
#[derive(Debug)]
pub enum Answer {
    Accepted,
    /// Sending it again would not help.
    Rejected(String),
    Failed {
        why: String,
        retry_after: Option<Duration>,
    },
}

#[derive(Debug, Clone)]
pub struct Client(ureq::Agent);

impl Client {
    /// Trusts the certificates in `pem`; without it, the system's if `needs_roots`.
    pub fn new(pem: Option<&[u8]>, needs_roots: bool) -> Result<Self, &'static str> {
        let roots: Vec<Certificate<'static>> = match pem {
            Some(pem) => parse_pem(pem)
                .filter_map(
                    |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None },
                )
                .collect(),
            None if needs_roots => {
                let system = rustls_native_certs::load_native_certs().certs;
                system.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
            }
            None => Vec::new(),
        };
        match pem {
            Some(_) if roots.is_empty() => return Err("it holds no certificate in PEM form"),
            None if roots.is_empty() && needs_roots => {
                return Err(
                    "this system has no certificate authorities; install ca-certificates, or give --ca-file",
                );
            }
            _ => {}
        }
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(cryptography()))
            .root_certs(RootCerts::new_with_certs(&roots));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .user_agent(concat!("fabwatch/", env!("CARGO_PKG_VERSION")));
        Ok(Self(config.build().new_agent()))
    }

    /// The status and at most `limit` bytes of `path` under `url`. They may come gzipped.
    pub fn get(&self, url: &Url, path: &str, limit: u64) -> Result<(u16, Vec<u8>), String> {
        let (scheme, prefix) = (url.uri.scheme_str().unwrap_or_default(), url.uri.path());
        let target = format!("{scheme}://{url}{}/{path}", prefix.trim_end_matches('/'));
        let mut request = self.0.get(target).header("accept-encoding", "gzip");
        if let Some(authorization) = &url.authorization {
            request = request.header("authorization", authorization);
        }
        let mut response = request.call().map_err(|error| match error {
            ureq::Error::Io(error) => error.to_string(),
            error => redact::urls(&error.to_string()),
        })?;
        let mut body = Vec::new();
        let read = response.body_mut().as_reader().take(limit).read_to_end(&mut body);
        read.map(|_| (response.status().as_u16(), body)).map_err(|error| error.to_string())
    }

    pub fn post(&self, url: &Url, ours: &[(&str, &str)], added: &[Header], body: &[u8]) -> Answer {
        let mut request = self.0.post(url.uri.clone());
        for (name, value) in
            ours.iter().copied().chain(url.authorization.as_deref().map(|it| ("authorization", it)))
        {
            request = request.header(name, value);
        }
        // Headers are for every URL, so one URL's own password goes before them.
        let has_password = url.authorization.is_some();
        for Header(name, value) in
            added.iter().filter(|it| !(has_password && it.0 == "authorization"))
        {
            request = request.header(name, value);
        }
        let mut response = match request.send(body) {
            Ok(response) => response,
            Err(error) => {
                return Answer::Failed { why: redact::urls(&error.to_string()), retry_after: None };
            }
        };
        // A short answer that is read to its end leaves the connection fit for the next.
        let mut text = Vec::new();
        let _ = response.body_mut().as_reader().take(ANSWER_BYTES).read_to_end(&mut text);
        let status = response.status();
        let text = url.redact(added, String::from_utf8_lossy(&text).trim());
        let text: String = text.chars().take(LOGGED_CHARS).collect();
        let why = format!("{status} {text}").trim().to_owned();
        match status.as_u16() {
            200..300 => Answer::Accepted,
            429 | 500.. => {
                let header = response.headers().get("retry-after");
                let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
                let retry_after = seconds.map(|it| Duration::from_secs(it).min(MAX_RETRY_AFTER));
                Answer::Failed { why, retry_after }
            }
            _ => Answer::Rejected(why),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_authorization_is_sent_and_a_long_refusal_is_told_whole() {
        use std::io::{BufRead, BufReader, Write};
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://a:b@{}/", listener.local_addr().unwrap()).parse().unwrap();
        let store = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.1 400 X\r\nContent-Length: 300\r\n\r\n{:.>300}", "limit")
                .unwrap();
            head
        });
        let token = ["Authorization: Bearer t".parse().unwrap()];
        let answer = Client::new(None, false).unwrap().post(&url, &[], &token, &[]);
        assert!(matches!(answer, Answer::Rejected(why) if why.ends_with("...limit")));
        let mut head = store.join().unwrap();
        head.retain(|line| line.to_lowercase().starts_with("authorization"));
        assert!(head.len() == 1 && head[0].ends_with("Basic YTpi"), "{head:?}");
    }
}
