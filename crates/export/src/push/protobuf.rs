//! Remote write's four messages. They are written by hand because the series are never held whole.
//!
//! ```text
//! WriteRequest { repeated TimeSeries = 1 }    TimeSeries { repeated Label = 1, repeated Sample = 2 }
//! Label { string name = 1, string value = 2 }    Sample { double value = 1, int64 timestamp = 2 }
//! ```

const BYTES_1: u8 = 1 << 3 | 2;
const BYTES_2: u8 = 2 << 3 | 2;
const DOUBLE_1: u8 = 1 << 3 | 1;
const VARINT_2: u8 = 2 << 3;

/// Appends a series with one sample to a request. `labels` must be sorted by name.
pub(super) fn push_series(
    request: &mut Vec<u8>,
    labels: &[(&str, &str)],
    value: f64,
    time_ms: i64,
) {
    let label_len = |(name, value): &(&str, &str)| field_len(name.len()) + field_len(value.len());
    let time = time_ms.cast_unsigned();
    let sample_len = 10 + varint_len(time);
    let labels_len: usize = labels.iter().map(|label| field_len(label_len(label))).sum();

    begin(request, BYTES_1, labels_len + field_len(sample_len));
    for label in labels {
        begin(request, BYTES_1, label_len(label));
        for (tag, text) in [(BYTES_1, label.0), (BYTES_2, label.1)] {
            begin(request, tag, text.len());
            request.extend_from_slice(text.as_bytes());
        }
    }
    begin(request, BYTES_2, sample_len);
    request.push(DOUBLE_1);
    request.extend_from_slice(&value.to_le_bytes());
    request.push(VARINT_2);
    push_varint(request, time);
}

fn begin(out: &mut Vec<u8>, tag: u8, len: usize) {
    out.push(tag);
    push_varint(out, len as u64);
}

fn field_len(content: usize) -> usize {
    1 + varint_len(content as u64) + content
}

fn varint_len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

fn push_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value.to_le_bytes()[0] | 0x80);
        value >>= 7;
    }
    out.push(value.to_le_bytes()[0]);
}
