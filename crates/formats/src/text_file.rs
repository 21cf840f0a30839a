//! The one place where users' files become text, however they were saved.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MIB: u64 = 1 << 20;
/// Enough to tell text from anything else before the rest is read.
const SNIFFED: u64 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read it")]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of {0} MiB; check that it is the right file")]
    TooLarge(u64),
    #[error("it is compressed; unpack it first, as with `zcat`")]
    Compressed,
    #[error("it is not a text file; check that it is the right one")]
    Binary,
}

/// Reads `path`, or standard input for `-`, up to `limit_mib`.
pub fn read(path: &Path, limit_mib: u64) -> Result<String, ReadError> {
    if path == Path::new("-") {
        return read_from(io::stdin().lock(), limit_mib);
    }
    let file = File::open(path)?;
    if file.metadata()?.len() > limit_mib * MIB {
        return Err(ReadError::TooLarge(limit_mib));
    }
    read_from(file, limit_mib)
}

/// Takes UTF-8 and UTF-16, drops a byte-order mark, and ends every line with `\n`.
pub fn read_from(input: impl Read, limit_mib: u64) -> Result<String, ReadError> {
    let (mut input, mut bytes) = (input.take(limit_mib * MIB + 1), Vec::new());
    input.by_ref().take(SNIFFED).read_to_end(&mut bytes)?;
    let utf16: Option<fn([u8; 2]) -> u16> = match bytes[..] {
        [0xFF, 0xFE, ..] => Some(u16::from_le_bytes),
        [0xFE, 0xFF, ..] => Some(u16::from_be_bytes),
        [0x1F, 0x8B, ..] => return Err(ReadError::Compressed),
        _ if bytes.contains(&0) => return Err(ReadError::Binary),
        _ => None,
    };
    input.read_to_end(&mut bytes)?;
    if input.limit() == 0 {
        return Err(ReadError::TooLarge(limit_mib));
    }
    let mut text = match utf16 {
        Some(unit) => String::from_utf16_lossy(
            &bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>(),
        ),
        // A node's name may be any bytes, and must not cost the rest of the file.
        None => String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
    };
    if text.starts_with('\u{FEFF}') {
        text.remove(0);
    }
    if text.contains('\r') {
        text =
            if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") };
    }
    Ok(text)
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
    fn endless_binary_and_compressed_input_is_refused() {
        assert!(matches!(read_from(io::repeat(b'x'), 1), Err(ReadError::TooLarge(1))));
        assert!(matches!(read_from(io::repeat(0), 1024), Err(ReadError::Binary)));
        assert!(matches!(read_from(&[0x1F, 0x8B, 8, 0][..], 1), Err(ReadError::Compressed)));
    }
}
