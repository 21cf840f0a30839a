//! Bytes that depend on their message and their place in it, so that a flipped bit, a stale buffer
//! and a misplaced block all show.

fn words(message: u64) -> impl Iterator<Item = [u8; 8]> {
    (0_u64..).map(move |place| {
        let mixed = (message << 32 | place).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed ^ (mixed >> 32)).to_le_bytes()
    })
}

pub(super) fn fill(bytes: &mut [u8], message: u64) {
    let ((whole, rest), mut words) = (bytes.as_chunks_mut(), words(message));
    for (place, word) in whole.iter_mut().zip(&mut words) {
        *place = word;
    }
    for (place, byte) in rest.iter_mut().zip(words.flatten()) {
        *place = byte;
    }
}

pub(super) fn is_intact(bytes: &[u8], message: u64) -> bool {
    let ((whole, rest), mut words) = (bytes.as_chunks(), words(message));
    whole.iter().zip(&mut words).all(|(found, word)| *found == word)
        && rest.iter().zip(words.flatten()).all(|(found, byte)| *found == byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_any_other_message_and_any_shift_shows() {
        let mut bytes = [0; 67];
        fill(&mut bytes, 5);
        assert!(is_intact(&bytes, 5));
        assert!(!is_intact(&bytes, 21) && !is_intact(&bytes[8..], 5) && !is_intact(&[0; 8], 0));
        for bit in 0..8 * bytes.len() {
            let mut flipped = bytes;
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(!is_intact(&flipped, 5), "bit {bit}");
        }
    }
}
