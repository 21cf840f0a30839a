use core::fmt;

/// A directed route: the port by which to leave each node, starting with the local one.
///
/// It prints as infiniband-diags spell it, with a leading 0: `0,1,19`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DirectedPath {
    exits: [u8; Self::MAX_HOPS],
    len: u8,
}

/// A directed route would have had more than [`DirectedPath::MAX_HOPS`] hops.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct PathTooLong;

impl fmt::Display for PathTooLong {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a directed route has at most {} hops", DirectedPath::MAX_HOPS)
    }
}

impl core::error::Error for PathTooLong {}

impl DirectedPath {
    /// The most hops that an SMP has room for.
    pub const MAX_HOPS: usize = 63;

    /// The route to the local node.
    pub const LOCAL: Self = Self { exits: [0; Self::MAX_HOPS], len: 0 };

    /// The route that leaves by each of `exits` in turn.
    pub fn new(exits: &[u8]) -> Result<Self, PathTooLong> {
        let mut path = Self::LOCAL;
        path.exits.get_mut(..exits.len()).ok_or(PathTooLong)?.copy_from_slice(exits);
        path.len = u8::try_from(exits.len()).map_err(|_| PathTooLong)?;
        Ok(path)
    }

    /// This route, one hop further.
    pub fn then(mut self, exit: u8) -> Result<Self, PathTooLong> {
        *self.exits.get_mut(usize::from(self.len)).ok_or(PathTooLong)? = exit;
        self.len += 1;
        Ok(self)
    }

    /// The exit port of each hop.
    pub fn exits(&self) -> &[u8] {
        &self.exits[..usize::from(self.len)]
    }

    pub(crate) fn hops(&self) -> u8 {
        self.len
    }
}

impl fmt::Display for DirectedPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("0")?;
        self.exits().iter().try_for_each(|exit| write!(f, ",{exit}"))
    }
}

impl fmt::Debug for DirectedPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sixty_fourth_hop_is_refused() {
        let longest = DirectedPath::new(&[7; 62]).unwrap().then(9).unwrap();
        assert_eq!(longest.exits().last(), Some(&9));
        assert_eq!(longest.then(1), Err(PathTooLong));
        assert_eq!(DirectedPath::new(&[7; 64]), Err(PathTooLong));
    }
}
