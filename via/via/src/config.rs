//! The settings of a NIC handle.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, Result, Transport};

/// The port of a host's NIC, unless another is set.
pub const DEFAULT_PORT: u16 = 7641;

const MAX_SL: u8 = 15;
const KEY_SIZES: std::ops::RangeInclusive<usize> = 16..=4096;

/// A secret that both ends of a connection must hold.
#[derive(Clone)]
pub struct SharedKey(pub(crate) Vec<u8>);

impl fmt::Debug for SharedKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("SharedKey(..)")
    }
}

impl SharedKey {
    /// A key of 16 to 4,096 bytes.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        if !KEY_SIZES.contains(&bytes.len()) {
            return Err(Error::invalid(
                "a key has 16 to 4096 bytes; make one with `head -c 32 /dev/urandom`",
            ));
        }
        Ok(Self(bytes.to_vec()))
    }

    /// The whole of a file that only its owner can read.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let fail = |cause: &dyn fmt::Display| {
            Error::invalid(format!("key file {}: {cause}", path.display()))
        };
        // Without the flag, opening a FIFO would hang.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
        let file = file.map_err(|cause| fail(&format!("{cause}; check the path and its owner")))?;
        let metadata = file.metadata().map_err(|cause| fail(&cause))?;
        if !metadata.is_file() {
            return Err(fail(&"not a regular file; name the file that holds the key"));
        }
        if metadata.permissions().mode() & 0o077 != 0 {
            return Err(fail(&"other users have access to it; run `chmod 600` on it"));
        }
        let mut bytes = Vec::new();
        let most = *KEY_SIZES.end() as u64 + 1;
        file.take(most).read_to_end(&mut bytes).map_err(|cause| fail(&cause))?;
        Self::new(&bytes).map_err(|cause| fail(&cause))
    }
}

/// The settings of a NIC handle. Start from [`Config::default`] or [`Config::from_env`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Where TCP listens: loopback by default, or the unspecified address for everywhere.
    pub listen: IpAddr,
    /// The port, which a user's processes on one host share. 0 picks a free one for this handle.
    pub port: u16,
    /// The one transport to use. By default: shared memory on this host, and TCP to others.
    pub transport: Option<Transport>,
    /// For verbs: the adapter, as `mlx5_0` or `mlx5_0:1`. By default the first active port, and
    /// InfiniBand or Omni-Path before RoCE. An SMI device or an NVLink bridge must be named.
    pub adapter: Option<String>,
    /// For verbs: the port's GID to send from. By default RoCE takes v2, and IPv4 before IPv6.
    pub gid_index: Option<u8>,
    /// For verbs: the partition, with or without its membership bit. By default the first of which
    /// the port is a full member.
    pub pkey: Option<u16>,
    /// For verbs: the service level, from 0 to 15. 0 by default.
    pub sl: u8,
    /// For verbs: the traffic class, which on RoCE is the IP header's type of service. On
    /// InfiniBand, setting it adds a global route header.
    pub traffic_class: Option<u8>,
    /// The key that peers must prove they hold.
    pub key: Option<SharedKey>,
    /// The longest message that is sent without asking first. 256 KiB by default.
    pub eager_limit: usize,
    /// How long a silent host is waited for: from 2 seconds to an hour, and 10 seconds by default.
    pub peer_timeout: Duration,
    pub(crate) compatible: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: Ipv4Addr::LOCALHOST.into(),
            port: DEFAULT_PORT,
            transport: None,
            adapter: None,
            gid_index: None,
            pkey: None,
            sl: 0,
            traffic_class: None,
            key: None,
            eager_limit: 256 << 10,
            peer_timeout: Duration::from_secs(10),
            compatible: false,
        }
    }
}

const VARIABLES: &str = "VIPL_LISTEN, VIPL_PORT, VIPL_TRANSPORT, VIPL_ADAPTER, VIPL_GID_INDEX, \
                         VIPL_PKEY, VIPL_SL, VIPL_TRAFFIC_CLASS, \
                         VIPL_KEY_FILE, VIPL_EAGER_LIMIT, VIPL_PEER_TIMEOUT and VIPL_COMPAT";

impl Config {
    /// The defaults, changed by the `VIPL_*` variables that the C library reads.
    pub fn from_env() -> Result<Self> {
        let mut config = Self::default();
        for (name, value) in std::env::vars_os() {
            match name.to_str() {
                Some("VIPL_KEY_FILE") if !value.is_empty() => {
                    config.key = Some(SharedKey::read(value)?);
                }
                Some(name) => config.set(name, &value.to_string_lossy())?,
                None => {}
            }
        }
        Ok(config)
    }

    /// Reads a partition key: hexadecimal after `0x`, and otherwise decimal. `None` also for the
    /// two keys that name no partition, 0 and 0x8000.
    pub fn parse_pkey(text: &str) -> Option<u16> {
        let text = text.trim().to_ascii_lowercase();
        let pkey = match text.strip_prefix("0x") {
            Some(digits) => u16::from_str_radix(digits, 16),
            None => text.parse(),
        };
        pkey.ok().filter(|pkey| pkey & 0x7FFF != 0)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        fn parse<T: FromStr>(value: &str) -> Option<T> {
            value.trim().parse().ok()
        }
        let bad = |expected| Error::invalid(format!("{name} is {value:?}; set it to {expected}"));
        match name {
            // Most likely it was set from a variable that is not.
            "VIPL_KEY_FILE" => return Err(bad("the key's file, or unset it")),
            _ if value.is_empty() => {}
            "VIPL_LISTEN" => {
                self.listen =
                    parse(value).ok_or_else(|| bad("an IP address, or 0.0.0.0 for all"))?;
            }
            "VIPL_PORT" => self.port = parse(value).ok_or_else(|| bad("a port from 0 to 65535"))?,
            "VIPL_TRANSPORT" => {
                self.transport = match value {
                    "auto" => None,
                    "shm" => Some(Transport::SharedMemory),
                    "tcp" => Some(Transport::Tcp),
                    "verbs" => Some(Transport::Verbs),
                    _ => return Err(bad("auto, shm, tcp or verbs")),
                };
            }
            "VIPL_ADAPTER" => self.adapter = Some(value.to_owned()),
            "VIPL_GID_INDEX" => {
                self.gid_index = Some(parse(value).ok_or_else(|| bad("a number from 0 to 255"))?);
            }
            "VIPL_PKEY" => {
                let pkey = Self::parse_pkey(value);
                self.pkey = Some(pkey.ok_or_else(|| bad("a partition key, such as 0x8001"))?);
            }
            "VIPL_SL" => {
                let sl = parse(value).filter(|sl| *sl <= MAX_SL);
                self.sl = sl.ok_or_else(|| bad("a number from 0 to 15"))?;
            }
            "VIPL_TRAFFIC_CLASS" => {
                let class = parse(value).ok_or_else(|| bad("a number from 0 to 255"))?;
                self.traffic_class = Some(class);
            }
            "VIPL_EAGER_LIMIT" => {
                self.eager_limit = parse(value).ok_or_else(|| bad("a number of bytes"))?;
            }
            "VIPL_PEER_TIMEOUT" => {
                let seconds = parse(value).filter(|seconds| (2..=3600).contains(seconds));
                self.peer_timeout =
                    Duration::from_secs(seconds.ok_or_else(|| bad("seconds, from 2 to 3600"))?);
            }
            "VIPL_COMPAT" if matches!(value, "0" | "1") => self.compatible = value == "1",
            "VIPL_COMPAT" => return Err(bad("0 or 1")),
            // A misspelt key variable would otherwise turn the key off without a word.
            _ if name.starts_with("VIPL_KEY") => {
                return Err(Error::invalid(format!("{name} is unknown; there are {VARIABLES}")));
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !(2..=3600).contains(&self.peer_timeout.as_secs()) {
            return Err(Error::invalid("the peer timeout must be from 2 seconds to an hour"));
        }
        if self.sl > MAX_SL {
            return Err(Error::invalid("the service level must be from 0 to 15"));
        }
        let verbs_settings = [
            ("an adapter or a GID", self.adapter.is_some() || self.gid_index.is_some()),
            ("a partition key", self.pkey.is_some()),
            ("a service level", self.sl != 0),
            ("a traffic class", self.traffic_class.is_some()),
        ];
        for (setting, is_set) in verbs_settings {
            if is_set && !self.uses_verbs() {
                let message = format!("{setting} is set; set the transport to verbs too");
                return Err(Error::invalid(message));
            }
        }
        Ok(())
    }

    pub(crate) fn uses_verbs(&self) -> bool {
        self.transport == Some(Transport::Verbs)
    }

    /// Whether a connection may begin by this transport. One over verbs begins by TCP.
    pub(crate) fn allows(&self, transport: Transport) -> bool {
        self.transport.is_none_or(|only| only == transport)
            || (self.uses_verbs() && transport == Transport::Tcp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_setting_names_itself_and_the_cure() {
        for (name, value, cure) in [
            ("VIPL_LISTEN", "eth0", "an IP address, or 0.0.0.0 for all"),
            ("VIPL_PORT", "65536", "a port from 0 to 65535"),
            ("VIPL_TRANSPORT", "udp", "auto, shm, tcp or verbs"),
            ("VIPL_GID_INDEX", "-1", "a number from 0 to 255"),
            ("VIPL_PKEY", "0x8000", "a partition key, such as 0x8001"),
            ("VIPL_PKEY", "ffff", "a partition key, such as 0x8001"),
            ("VIPL_SL", "16", "a number from 0 to 15"),
            ("VIPL_TRAFFIC_CLASS", "256", "a number from 0 to 255"),
            ("VIPL_EAGER_LIMIT", "64k", "a number of bytes"),
            ("VIPL_PEER_TIMEOUT", "0", "seconds, from 2 to 3600"),
            ("VIPL_COMPAT", "yes", "0 or 1"),
            ("VIPL_KEY_FILE", "", "the key's file, or unset it"),
        ] {
            let error = Config::default().set(name, value).unwrap_err();
            assert_eq!(error.to_string(), format!("{name} is {value:?}; set it to {cure}"));
        }
        assert!(Config::default().set("VIPL_KEYFILE", "key").is_err());
    }

    #[test]
    fn the_path_of_verbs_is_read_and_is_refused_on_another_transport() {
        let mut config = Config::default();
        for (name, value) in
            [("VIPL_PKEY", "0X80a1"), ("VIPL_SL", "3"), ("VIPL_TRAFFIC_CLASS", "106")]
        {
            let mut alone = Config::default();
            alone.set(name, value).unwrap();
            assert!(alone.check().unwrap_err().to_string().ends_with("verbs too"), "{name}");
            config.set(name, value).unwrap();
        }
        assert_eq!((config.pkey, config.sl, config.traffic_class), (Some(0x80A1), 3, Some(106)));
    }

    #[test]
    fn a_key_file_must_be_private_and_of_a_fair_size() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        let read = |size: usize, mode: u32| {
            std::fs::write(&path, vec![7; size]).unwrap();
            std::fs::set_permissions(&path, std::fs::Permissions::from_mode(mode)).unwrap();
            SharedKey::read(&path).map(|key| key.0.len()).map_err(|error| error.to_string())
        };
        assert_eq!(read(32, 0o600), Ok(32));
        assert!(read(32, 0o640).unwrap_err().contains("chmod 600"));
        assert!(read(15, 0o600).unwrap_err().contains("16 to 4096"));
        assert!(read(4097, 0o600).unwrap_err().contains("16 to 4096"));
        assert!(SharedKey::read(folder.path()).unwrap_err().to_string().contains("not a regular"));
    }
}
