//! The one place where users' files become text, however they were saved.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;

const MIB: u64 = 1 << 20;
/// Enough to tell text from anything else before the rest is read.
const SNIFFED: u64 = 4096;
/// Past this, what is left of gzip data is measured before any more of it is kept.
const UNPACKED_ON_TRUST: u64 = 64 * MIB;
const GZIP: &[u8] = &[0x1F, 0x8B];
/// By offset and mark.
const PACKINGS: [(usize, &[u8], &str); 6] = [
    (0, b"PK\x03\x04", "a zip archive or a workbook; unpack it, or save the sheet as CSV"),
    (
        0,
        b"\xD0\xCF\x11\xE0",
        "an .xls workbook, or one with a password; save it as a plain .xlsx or as CSV",
    ),
    (0, b"\xFD7zXZ", "compressed with xz; unpack it with `xzcat`"),
    (0, b"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it with `zstdcat`"),
    (4, b"1AY&SY", "compressed with bzip2; unpack it with `bzcat`"),
    (
        257,
        b"ustar",
        "a tar archive; unpack it, and name one of its files, or give a bundle to --replay",
    ),
];

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read it")]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of {0} MiB; check that it is the right file")]
    TooLarge(u64),
    #[error("it is {0}")]
    Packed(&'static str),
    #[error("the file is truncated: its gzip data ends early; copy or save it again")]
    Truncated,
    #[error("its gzip data is damaged; copy or save it again")]
    Damaged,
    #[error("it is not a text file; check that it is the right one")]
    Binary,
}

/// Reads `path`, or standard input for `-`, up to `limit_mib`.
pub fn read(path: &Path, limit_mib: u64) -> Result<String, ReadError> {
    read_from(open(path, limit_mib)?, limit_mib)
}

/// Refuses a file that is known to be too large.
pub(crate) fn open(path: &Path, limit_mib: u64) -> Result<Box<dyn Read>, ReadError> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    let file = File::open(path)?;
    if file.metadata()?.len() > limit_mib * MIB {
        return Err(ReadError::TooLarge(limit_mib));
    }
    Ok(Box::new(file))
}

/// Takes UTF-8 and UTF-16, gzipped or not, drops a byte-order mark, and ends every line with `\n`.
pub fn read_from(input: impl Read, limit_mib: u64) -> Result<String, ReadError> {
    let (mut input, mut bytes) = (input.take(limit_mib * MIB + 1), Vec::new());
    input.by_ref().take(SNIFFED).read_to_end(&mut bytes)?;
    let is_gzip = bytes.starts_with(GZIP);
    if !is_gzip {
        expect_text(&bytes)?;
    }
    input.read_to_end(&mut bytes)?;
    if input.limit() == 0 {
        return Err(ReadError::TooLarge(limit_mib));
    }
    Ok(decode(if is_gzip { unpack(&bytes, limit_mib)? } else { bytes }))
}

fn expect_text(start: &[u8]) -> Result<(), ReadError> {
    let has = |at: usize, mark| start.get(at..).is_some_and(|rest| rest.starts_with(mark));
    // A terminal's log or a fixed-width export has a NUL here and there, and is still text.
    let controls =
        start.iter().filter(|byte| **byte < 32 && !b"\t\n\r\x1b".contains(*byte)).count();
    match PACKINGS.iter().find(|(at, mark, _)| has(*at, mark)) {
        Some((.., packing)) => Err(ReadError::Packed(packing)),
        None if Encoding::for_bom(start).is_none()
            && start.contains(&0)
            && 20 * controls > start.len() =>
        {
            Err(ReadError::Binary)
        }
        None => Ok(()),
    }
}

fn unpack(packed: &[u8], limit_mib: u64) -> Result<Vec<u8>, ReadError> {
    let explain = |error: io::Error| match error.kind() {
        io::ErrorKind::UnexpectedEof => ReadError::Truncated,
        _ => ReadError::Damaged,
    };
    let (mut input, mut bytes) =
        (MultiGzDecoder::new(packed).take(limit_mib * MIB + 1), Vec::new());
    input.by_ref().take(SNIFFED).read_to_end(&mut bytes).map_err(explain)?;
    expect_text(&bytes)?;
    input.by_ref().take(UNPACKED_ON_TRUST).read_to_end(&mut bytes).map_err(explain)?;
    let rest = io::copy(&mut input, &mut io::sink()).map_err(explain)?;
    if input.limit() == 0 {
        return Err(ReadError::TooLarge(limit_mib));
    }
    if rest > 0 {
        bytes.clear();
        MultiGzDecoder::new(packed).read_to_end(&mut bytes).map_err(explain)?;
    }
    Ok(bytes)
}

fn decode(bytes: Vec<u8>) -> String {
    // A node's name may be any bytes, and must not cost the rest of the file.
    let mut text = match UTF_8.decode(&bytes).0 {
        // A dump can have hundreds of megabytes, so text that needs no change is not copied.
        Cow::Borrowed(text) if text.len() == bytes.len() => {
            String::from_utf8(bytes).unwrap_or_default()
        }
        text => text.into_owned(),
    };
    if text.contains('\0') {
        text.retain(|c| c != '\0');
    }
    if text.contains('\r') {
        text =
            if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_line_ends_and_utf16_give_the_same_text() {
        let utf16: Vec<u8> =
            "\u{FEFF}é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in
            ["é\nb\n".as_bytes(), "\u{FEFF}é\r\nb\r\n".as_bytes(), "é\rb\r".as_bytes(), &utf16]
        {
            assert_eq!(read_from(bytes, 1).unwrap(), "é\nb\n");
        }
    }

    #[test]
    fn endless_binary_and_archived_input_is_refused() {
        assert!(matches!(read_from(io::repeat(b'x'), 1), Err(ReadError::TooLarge(1))));
        assert!(matches!(read_from(io::repeat(0), 1024), Err(ReadError::Binary)));
        let workbook = read_from(&b"PK\x03\x04\0"[..], 1).unwrap_err();
        assert!(workbook.to_string().contains("save the sheet as CSV"));
    }

    #[test]
    fn gzip_is_unpacked_within_the_limit_and_only_if_whole() {
        let pack = |text: &[u8]| {
            let mut packed = Vec::new();
            flate2::read::GzEncoder::new(text, flate2::Compression::fast())
                .read_to_end(&mut packed)
                .unwrap();
            packed
        };
        let mut packed = [pack("\u{FEFF}é\r\n".as_bytes()), pack(b"b\r\n")].concat();
        assert_eq!(read_from(&packed[..], 1).unwrap(), "é\nb\n");
        for len in [2, 12, packed.len() - 1] {
            assert!(matches!(read_from(&packed[..len], 1), Err(ReadError::Truncated)), "{len}");
        }
        *packed.last_mut().unwrap() ^= 1;
        assert!(matches!(read_from(&packed[..], 1), Err(ReadError::Damaged)));
        let large = pack(&[b'x'; 1 << 16]).repeat(17);
        assert!(matches!(read_from(&large[..], 1), Err(ReadError::TooLarge(1))));
    }
}
