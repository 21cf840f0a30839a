//! The `tls_server_config` of a web configuration.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::version::{TLS12, TLS13};
use rustls::{NamedGroup, RootCertStore, ServerConfig};
use serde::Deserialize;

use super::security::FilesRead;

pub(super) const REQUIRE_CERTIFICATE: &str = "RequireAndVerifyClientCert";

#[derive(Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct TlsSettings {
    cert: Option<String>,
    cert_file: Option<PathBuf>,
    key: Option<String>,
    key_file: Option<PathBuf>,
    client_auth_type: Option<String>,
    client_ca: Option<String>,
    client_ca_file: Option<PathBuf>,
    min_version: Option<Version>,
    max_version: Option<Version>,
    cipher_suites: Vec<String>,
    curve_preferences: Vec<String>,
    prefer_server_cipher_suites: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Version {
    Tls10,
    Tls11,
    Tls12,
    Tls13,
}

impl TlsSettings {
    /// Also a text that differs whenever other clients would be let in.
    pub(super) fn build(
        &self,
        directory: &Path,
        files: &mut FilesRead,
    ) -> Result<(ServerConfig, String), String> {
        let mut pem = |text: &Option<String>, file: &Option<PathBuf>| match file {
            Some(file) if file.to_string_lossy().contains("-----") => Err(
                "a key that ends in _file takes a path; give PEM text as cert, key or client_ca"
                    .to_owned(),
            ),
            Some(file) => {
                let path = directory.join(file);
                files.read(&path).map(Some).map_err(|why| format!("{}: {why}", path.display()))
            }
            None => Ok(text.clone()),
        };
        let chain = pem(&self.cert, &self.cert_file)?.ok_or("cert_file is missing")?;
        let key = pem(&self.key, &self.key_file)?.ok_or("key_file is missing")?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| "key_file holds no private key in PEM form without a passphrase")?;
        let client_ca = pem(&self.client_ca, &self.client_ca_file)?;

        let provider = Arc::new(self.provider()?);
        let wanted =
            self.min_version.unwrap_or(Version::Tls12)..=self.max_version.unwrap_or(Version::Tls13);
        let versions = [(Version::Tls12, &TLS12), (Version::Tls13, &TLS13)].into_iter();
        let versions = Vec::from_iter(versions.filter(|it| wanted.contains(&it.0)).map(|it| it.1));
        let builder = ServerConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&versions)
            .map_err(|_| "no version or cipher is left; allow TLS12 or TLS13")?;

        let auth_type = self.client_auth_type.as_deref().unwrap_or_default();
        let verifier = match (auth_type, &client_ca) {
            ("" | "NoClientCert", None) => WebPkiClientVerifier::no_client_auth(),
            (REQUIRE_CERTIFICATE | "VerifyClientCertIfGiven", Some(authorities)) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(authorities, "client_ca_file")?);
                let mut builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
                if auth_type == "VerifyClientCertIfGiven" {
                    builder = builder.allow_unauthenticated();
                }
                builder.build().map_err(|error| format!("client_ca_file: {error}"))?
            }
            _ => return Err("give both client_ca_file and a client_auth_type of RequireAndVerifyClientCert or VerifyClientCertIfGiven, or neither".to_owned()),
        };
        let mut config = builder
            .with_client_cert_verifier(verifier)
            .with_single_cert(certificates(&chain, "cert_file")?, key)
            .map_err(|error| format!("cert_file and key_file cannot be used together: {error}"))?;
        config.ignore_client_order = self.prefer_server_cipher_suites.unwrap_or(true);
        Ok((config, format!("{auth_type} {}", client_ca.unwrap_or_default())))
    }

    /// The lists only narrow the choice. As in Go, `cipher_suites` is about TLS 1.2 alone.
    fn provider(&self) -> Result<CryptoProvider, &'static str> {
        let mut provider = fabwatch_client::cryptography();
        let is_listed = |list: &[String], name: Option<&str>| {
            list.is_empty() || list.iter().any(|listed| Some(listed.as_str()) == name)
        };
        provider.cipher_suites.retain(|suite| {
            suite.tls13().is_some() || is_listed(&self.cipher_suites, suite.suite().as_str())
        });
        provider.kx_groups.retain(|group| {
            let name = match group.name() {
                NamedGroup::X25519 => Some("X25519"),
                NamedGroup::secp256r1 => Some("CurveP256"),
                NamedGroup::secp384r1 => Some("CurveP384"),
                _ => None,
            };
            is_listed(&self.curve_preferences, name)
        });
        if provider.cipher_suites.iter().all(|suite| suite.tls13().is_some()) {
            Err("cipher_suites lists none that fabwatch has: ECDHE with AES-GCM or ChaCha20")
        } else if provider.kx_groups.is_empty() {
            Err("curve_preferences lists none of X25519, CurveP256 and CurveP384")
        } else {
            Ok(provider)
        }
    }
}

fn certificates(pem: &str, key: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let all = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty()).ok_or(format!("{key} holds no certificate in PEM form"))
}
