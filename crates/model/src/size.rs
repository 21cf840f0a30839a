//! Numbers of bytes as people type them.

/// `500MB` counts in thousands, and `20GiB` or `20G` in 1,024s.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // In range by then.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = |prefix: u8| (1..).zip(b"kmgtp").find(|(_, known)| **known == prefix);
    let factor = match text.as_bytes()[number.len()..] {
        [] | [b'b'] => 1.0,
        [prefix, b'b'] => 1000_f64.powi(power(prefix)?.0),
        [prefix] | [prefix, b'i', b'b'] => 1024_f64.powi(power(prefix)?.0),
        _ => return None,
    };
    let bytes = number.trim().parse::<f64>().ok()? * factor;
    (0.0..1e19).contains(&bytes).then_some(bytes.round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_decimal_or_binary() {
        for (text, bytes) in
            [("500MB", 500_000_000), ("20GiB", 20 << 30), ("1.5 g", 3 << 29), ("64", 64)]
        {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
        }
        for text in ["", "-1GB", "GB", "1XB", "1Gbit", "nan", "1e30"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
