//! A line of CSV for each request that a program sends.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use fabwatch_wire::{Lid, MadHeader};

use crate::counters::Time;

#[derive(Debug)]
pub(super) struct Trace(io::Result<BufWriter<File>>);

impl Trace {
    pub(super) fn new(file: File) -> Self {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        Self(writeln!(out, "microseconds,pid,lid,class,method,attribute,modifier").map(|()| out))
    }

    /// The first error ends the trace, and is kept for [`Self::finish`].
    pub(super) fn record(&mut self, now: Time, pid: i32, request: &MadHeader, to: Lid) {
        let Ok(out) = &mut self.0 else { return };
        let (class, method) = (request.class().0, request.method().0);
        let (attribute, modifier) = (request.attribute_id().0, request.modifier());
        let at = now / 1000;
        if let Err(error) =
            writeln!(out, "{at},{pid},{to},{class:#x},{method:#x},{attribute:#x},{modifier:#x}")
        {
            self.0 = Err(error);
        }
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.0?.flush()
    }
}
