//! Who gets an answer: the host that a request names, and basic authentication against bcrypt hashes.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use axum::http::header::{self, HeaderMap};
use axum::http::request::Parts;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::digest::{SHA256, digest};
use rustc_hash::FxHashSet;
use tokio::sync::Semaphore;

use super::Security;
use crate::lock;

const MAX_REMEMBERED: usize = 1000;
/// What the usual `/etc/hosts` files call loopback.
const LOOPBACK_NAMES: [&str; 5] =
    ["localhost", "localhost.localdomain", "localhost4", "localhost6", "ip6-localhost"];

/// Any web site can point its own name at loopback, and so read a local server through its visitor's
/// browser. The request then names that site. One that names no host comes from no browser.
pub(super) fn admits_host(request: &Parts, allowed: &[String]) -> bool {
    let is_admitted = |host: String| {
        LOOPBACK_NAMES.contains(&host.as_str())
            || host.ends_with(".localhost")
            || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
            || allowed.contains(&host)
    };
    let headers = request.headers.get_all(header::HOST).into_iter();
    let in_target = request.uri.authority().map(|authority| authority.as_str());
    let mut named = headers.map(|value| value.to_str().unwrap_or_default()).chain(in_target);
    allowed.iter().any(|host| host == "*")
        || named.all(|authority| fabwatch_client::host_of(authority).is_some_and(is_admitted))
}

/// bcrypt is slow on purpose. It gets one core at most, and a right password costs it once.
pub(super) struct Verifier {
    turn: Arc<Semaphore>,
    /// Digests of a hash and its password.
    proven: Mutex<FxHashSet<Vec<u8>>>,
}

impl Default for Verifier {
    fn default() -> Self {
        Self { turn: Semaphore::new(1).into(), proven: Mutex::default() }
    }
}

impl Verifier {
    pub(super) async fn admits(&self, security: &Security, headers: &HeaderMap) -> bool {
        let Some(any_hash) = security.users.values().next() else { return true };
        let Some((user, password)) = credentials(headers) else { return false };
        let known = security.users.get(&user);
        // An unknown user takes as long to refuse as a wrong password.
        let hash = known.unwrap_or(any_hash).clone();
        let key = digest(&SHA256, &[hash.as_bytes(), &password].concat()).as_ref().to_vec();
        if known.is_some() && lock(&self.proven).contains(&key) {
            return true;
        }
        let turn = Arc::clone(&self.turn).acquire_owned().await;
        let verified = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            bcrypt::verify(password, &hash).unwrap_or(false)
        });
        let is_right = verified.await.unwrap_or(false) && known.is_some();
        let mut proven = lock(&self.proven);
        if is_right && proven.len() < MAX_REMEMBERED {
            proven.insert(key);
        }
        is_right
    }
}

fn credentials(headers: &HeaderMap) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return None;
    }
    let mut user = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    let password = user.split_off(user.iter().position(|byte| *byte == b':')? + 1);
    user.pop();
    Some((String::from_utf8(user).ok()?, password))
}
