//! Prometheus's text format, version 0.0.4.

use std::io::{self, Write};

use crate::metrics::Exposition;
use crate::series::{Labels, Sink};
use crate::{Family, Kind, Label, Value};

const CHUNK: usize = 1 << 16;

/// Writes in chunks, so `out` needs no buffer.
pub fn write_text(
    out: &mut dyn Write,
    exposition: &Exposition,
    labels: &[Label],
) -> io::Result<()> {
    write(out, labels, |text| exposition.visit(text))
}

pub fn write_families(out: &mut dyn Write, families: &[Family]) -> io::Result<()> {
    write(out, &[], |text| families.iter().for_each(|family| family.visit(text)))
}

fn write(
    out: &mut dyn Write,
    labels: &[Label],
    visit: impl FnOnce(&mut Text<'_>),
) -> io::Result<()> {
    let mut added = Vec::new();
    for label in labels.iter() {
        push_label(&mut added, &label.name, &label.value);
    }
    let (name, header, buffer) = Default::default();
    let mut text = Text { out, result: Ok(()), added, name, header, buffer };
    visit(&mut text);
    text.flush();
    text.result
}

struct Text<'a> {
    out: &'a mut dyn Write,
    result: io::Result<()>,
    added: Vec<u8>,
    name: String,
    /// Written before the first series, so that an empty family leaves no trace.
    header: String,
    buffer: Vec<u8>,
}

impl Text<'_> {
    fn flush(&mut self) {
        if self.result.is_ok() {
            self.result = self.out.write_all(&self.buffer);
        }
        self.buffer.clear();
    }
}

impl Sink for Text<'_> {
    fn family(&mut self, name: &str, kind: Kind, help: &str) {
        let kind = if kind == Kind::Counter { "counter" } else { "gauge" };
        self.header = format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        name.clone_into(&mut self.name);
    }

    #[inline]
    fn timed(&mut self, labels: Labels<'_>, value: Value, _: u32) {
        let line = &mut self.buffer;
        if !self.header.is_empty() {
            line.extend_from_slice(std::mem::take(&mut self.header).as_bytes());
        }
        line.extend_from_slice(self.name.as_bytes());
        let start = line.len();
        for (name, value) in labels.iter().filter(|(_, value)| !value.is_empty()) {
            push_label(line, name, value);
        }
        line.extend_from_slice(&self.added);
        if let Some(first_comma) = line.get_mut(start) {
            *first_comma = b'{';
            line.push(b'}');
        }
        line.push(b' ');
        match value {
            Value::Whole(0) => line.push(b'0'),
            Value::Whole(value) => {
                line.extend_from_slice(itoa::Buffer::new().format(value).as_bytes())
            }
            Value::Real(value) => {
                let mut digits = zmij::Buffer::new();
                line.extend_from_slice(digits.format(value).trim_end_matches(".0").as_bytes());
            }
        }
        line.push(b'\n');
        if line.len() >= CHUNK {
            self.flush();
        }
    }
}

#[inline]
fn push_label(line: &mut Vec<u8>, name: &str, value: &str) {
    line.push(b',');
    line.extend_from_slice(name.as_bytes());
    line.extend_from_slice(b"=\"");
    if value.bytes().fold(false, |found, byte| found | matches!(byte, b'\\' | b'"' | b'\n')) {
        let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        line.extend_from_slice(escaped.as_bytes());
    } else {
        line.extend_from_slice(value.as_bytes());
    }
    line.push(b'"');
}
