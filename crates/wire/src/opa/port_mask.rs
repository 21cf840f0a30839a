use core::fmt;

/// A set of port numbers, as the performance attributes carry it.
///
/// ```
/// use fabwatch_wire::opa::PortMask;
///
/// let mask = PortMask::from_iter([70, 3]);
/// assert_eq!(Vec::from_iter(mask.iter()), [3, 70]);
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct PortMask([u64; 4]);

impl PortMask {
    /// Adds `port`.
    #[inline]
    pub fn insert(&mut self, port: u8) {
        self.0[usize::from(port / 64)] |= 1 << (port % 64);
    }

    /// Takes `port` out.
    #[inline]
    pub fn remove(&mut self, port: u8) {
        self.0[usize::from(port / 64)] &= !(1 << (port % 64));
    }

    /// Whether `port` is in it.
    #[inline]
    pub fn contains(&self, port: u8) -> bool {
        self.0[usize::from(port / 64)] >> (port % 64) & 1 != 0
    }

    /// The number of ports.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether it has no port.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0 == [0; 4]
    }

    /// The ports in rising order, which is that of a reply's blocks.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = u8> + use<> {
        let mut left = *self;
        core::iter::from_fn(move || {
            let (index, word) = (0..).zip(left.0).find(|(_, word)| *word != 0)?;
            let port = u8::try_from(64 * index + word.trailing_zeros()).ok()?;
            left.remove(port);
            Some(port)
        })
    }

    /// It travels as one big-endian number of 256 bits, so ports 0 to 63 are in the last word.
    pub(super) fn read(bytes: &[u8]) -> Self {
        Self([24, 16, 8, 0].map(|at| crate::layout::read_bits(bytes, at, 0, 64)))
    }

    pub(super) fn write(&self, bytes: &mut [u8]) {
        for (at, word) in [24, 16, 8, 0].into_iter().zip(self.0) {
            crate::layout::write_bits(bytes, at, 0, 64, word);
        }
    }
}

impl FromIterator<u8> for PortMask {
    fn from_iter<I: IntoIterator<Item = u8>>(ports: I) -> Self {
        let mut mask = Self::default();
        for port in ports {
            mask.insert(port);
        }
        mask
    }
}

impl fmt::Debug for PortMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
