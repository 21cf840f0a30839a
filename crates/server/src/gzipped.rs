//! A response that is kept only compressed, and shared by all who ask for it.

use std::io::{self, BufWriter, Write};
use std::time::Instant;

use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::body::Bytes;

const LEVEL: Compression = Compression::new(2);

#[derive(Debug, Clone)]
pub(crate) struct Gzipped {
    pub(crate) gzip: Bytes,
    pub(crate) plain_len: u64,
}

/// The most that an answer may cost.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Budget {
    pub(crate) gzip_bytes: usize,
    pub(crate) deadline: Instant,
}

pub(crate) struct GzipWriter {
    encoder: GzEncoder<Vec<u8>>,
    plain_len: u64,
    budget: Option<Budget>,
}

impl Gzipped {
    /// Past `budget`, writes fail with [`io::ErrorKind::QuotaExceeded`].
    pub(crate) fn within<E>(
        budget: Option<Budget>,
        write: impl FnOnce(&mut BufWriter<GzipWriter>) -> Result<(), E>,
    ) -> Result<Self, E> {
        let writer =
            GzipWriter { encoder: GzEncoder::new(Vec::new(), LEVEL), plain_len: 0, budget };
        let mut out = BufWriter::with_capacity(1 << 16, writer);
        write(&mut out)?;
        out.get_mut().budget = None;
        let finish = || {
            let writer = out.into_inner().ok()?;
            let gzip = writer.encoder.finish().ok()?.into_boxed_slice().into();
            Some(Self { gzip, plain_len: writer.plain_len })
        };
        Ok(finish().expect("memory takes every write"))
    }

    /// For a writer that fails only when its output does.
    pub(crate) fn new(write: impl FnOnce(&mut BufWriter<GzipWriter>) -> io::Result<()>) -> Self {
        Self::within(None, write).expect("memory takes every write")
    }
}

impl Write for GzipWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.budget.is_some_and(|budget| {
            self.encoder.get_ref().len() > budget.gzip_bytes || Instant::now() > budget.deadline
        }) {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        self.encoder.write_all(bytes)?;
        self.plain_len += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
