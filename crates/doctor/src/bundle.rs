//! A gzipped tar of the doctor's report and a capture, to attach to a bug report.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

/// Unpacked. A check of the largest subnet takes about half of it.
pub const LIMIT_MIB: u64 = 2048;
const VERSION: u32 = 1;
const MANIFEST: &str = "bundle.json";
const CAPTURE: &str = "capture.pcap";

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is damaged or cut short ({0}); copy it again")]
    Damaged(io::Error),
    #[error("it holds more than {LIMIT_MIB} MiB; capture fewer sweeps")]
    TooLarge,
    #[error("it holds more than {0} questions and answers about ports; capture fewer sweeps")]
    TooMany(usize),
    #[error(
        "it is a bundle of version {0}, and this fabwatch reads version {VERSION}; upgrade fabwatch"
    )]
    TooNew(u32),
    #[error(
        "it holds no MADs; give a file that --capture or `doctor --bundle` wrote on a working port"
    )]
    NoCapture,
    #[error(
        "the capture holds no discovery, so it does not show the fabric; give a file that --capture or `doctor --bundle` wrote"
    )]
    NoDiscovery,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// Of the fabwatch that wrote it.
    program: String,
    kernel: Option<String>,
    pub simulated: bool,
    names_replaced: bool,
}

impl Manifest {
    pub fn new(simulated: bool, names_replaced: bool) -> Self {
        let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease")
            .ok()
            .map(|text| text.trim().to_owned());
        Self {
            version: VERSION,
            program: env!("CARGO_PKG_VERSION").to_owned(),
            kernel,
            simulated,
            names_replaced,
        }
    }
}

/// Replaces the file at `path` with one that only its owner can read.
pub fn write(
    path: &Path,
    manifest: &Manifest,
    reports: &[(&str, &[u8])],
    capture: Option<File>,
) -> io::Result<()> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    // A header of our own, since a file's would name its owner.
    let mut add = |name: &str, size: u64, contents: &mut dyn Read| {
        let mut header = tar::Header::new_ustar();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_mtime(std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs()));
        archive.append_data(&mut header, name, contents)
    };
    let manifest = serde_json::to_vec(manifest)?;
    for (name, mut bytes) in [(MANIFEST, &manifest[..])].into_iter().chain(reports.iter().copied())
    {
        add(name, bytes.len() as u64, &mut bytes)?;
    }
    if let Some(mut capture) = capture {
        add(CAPTURE, capture.metadata()?.len(), &mut capture)?;
    }
    archive.into_inner()?.finish().map(drop)
}

/// The capture in a bundle, or a capture by itself, gzipped or not.
pub fn read(input: impl Read) -> Result<(Manifest, Vec<u8>), ReadError> {
    let limited = |input: &mut dyn Read, fail: fn(io::Error) -> ReadError| {
        let mut bytes = Vec::new();
        input.take((LIMIT_MIB << 20) + 1).read_to_end(&mut bytes).map_err(fail)?;
        if bytes.len() as u64 > LIMIT_MIB << 20 { Err(ReadError::TooLarge) } else { Ok(bytes) }
    };
    let (mut input, mut start) = (input, Vec::new());
    input.by_ref().take(4).read_to_end(&mut start)?;
    let mut input = start.as_slice().chain(input);
    let bytes = if start.starts_with(&[0x1F, 0x8B]) {
        limited(&mut MultiGzDecoder::new(input), ReadError::Damaged)?
    } else if start == crate::pcap::MAGIC || start == MANIFEST.as_bytes()[..4] {
        limited(&mut input, ReadError::Io)?
    } else {
        return Err(ReadError::NoCapture);
    };
    if bytes.starts_with(&crate::pcap::MAGIC) {
        Ok((Manifest::default(), bytes))
    } else {
        unpack(bytes)
    }
}

fn unpack(mut bytes: Vec<u8>) -> Result<(Manifest, Vec<u8>), ReadError> {
    let (mut manifest, mut capture) = (Manifest::default(), None);
    for entry in tar::Archive::new(&bytes[..]).entries()? {
        let entry = entry.map_err(|_| ReadError::NoCapture)?;
        if *entry.path_bytes() == *CAPTURE.as_bytes() {
            capture = usize::try_from(entry.raw_file_position())
                .ok()
                .zip(usize::try_from(entry.size()).ok());
            break;
        } else if *entry.path_bytes() == *MANIFEST.as_bytes() {
            let damaged = |error: serde_json::Error| ReadError::Damaged(error.into());
            let fields: serde_json::Value =
                serde_json::from_reader(entry.take(1 << 20)).map_err(damaged)?;
            if let Some(version) =
                fields["version"].as_u64().filter(|version| *version > VERSION.into())
            {
                return Err(ReadError::TooNew(version.try_into().unwrap_or(u32::MAX)));
            }
            manifest = serde_json::from_value(fields).map_err(damaged)?;
        }
    }
    let (start, len) = capture.ok_or(ReadError::NoCapture)?;
    bytes.drain(..start.min(bytes.len()));
    bytes.truncate(len);
    Ok((manifest, bytes))
}
