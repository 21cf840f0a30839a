//! A table whose keys go stale when their value is removed.

use std::collections::VecDeque;

use crate::{Error, Result, limits};

/// A slot's index in the low bits and its generation above. Never 0.
pub type Key = u32;

const INDEX_BITS: u32 = limits::OBJECTS.ilog2();
/// Freed slots queue behind this many others, so a key recurs only after a million removals.
const RESTING: usize = 64;

#[derive(Debug)]
pub(crate) struct Slab<T> {
    slots: Vec<(Key, Option<T>)>,
    free: VecDeque<usize>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: VecDeque::new() }
    }
}

#[inline]
fn index(key: Key) -> usize {
    key as usize % limits::OBJECTS
}

impl<T> Slab<T> {
    /// `what` names the values, in the plural, for the error.
    pub fn insert(&mut self, what: &str, make: impl FnOnce(Key) -> T) -> Result<Key> {
        if self.free.len() < RESTING && self.slots.len() < limits::OBJECTS {
            self.free.push_front(self.slots.len());
            self.slots.push((Key::try_from(self.slots.len()).expect("below the limit"), None));
        }
        let Some(at) = self.free.pop_front() else {
            let most = limits::OBJECTS;
            return Err(Error::resource(format!("a NIC handle holds {most} {what}; free some")));
        };
        let (key, value) = &mut self.slots[at];
        let step = 1 << INDEX_BITS;
        *key = key.checked_add(step).unwrap_or(*key % step + step);
        *value = Some(make(*key));
        Ok(*key)
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<&T> {
        match self.slots.get(index(key))? {
            (current, Some(value)) if *current == key => Some(value),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        match self.slots.get_mut(index(key))? {
            (current, Some(value)) if *current == key => Some(value),
            _ => None,
        }
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        let value = self.slots.get_mut(index(key)).filter(|slot| slot.0 == key)?.1.take()?;
        self.free.push_back(index(key));
        Some(value)
    }

    pub fn keys(&self) -> Vec<Key> {
        self.slots.iter().filter(|slot| slot.1.is_some()).map(|slot| slot.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_key_stays_stale_and_no_key_is_zero() {
        let mut slab = Slab::default();
        let first = slab.insert("things", |_| ()).unwrap();
        slab.remove(first).unwrap();
        for turn in 0..2_200_000 {
            let key = slab.insert("things", |_| ()).unwrap();
            assert_ne!(key, 0);
            assert!(turn > 1_000_000 || slab.get(first).is_none());
            slab.remove(key).unwrap();
        }
        assert_eq!(slab.slots.len(), RESTING);
    }

    #[test]
    fn a_full_table_refuses_until_something_is_removed() {
        let mut slab = Slab::default();
        let keys: Vec<_> =
            (0..limits::OBJECTS).map(|_| slab.insert("things", |_| ()).unwrap()).collect();
        let error = slab.insert("things", |_| ()).unwrap_err();
        assert_eq!(error.to_string(), "a NIC handle holds 262144 things; free some");
        slab.remove(keys[7]).unwrap();
        assert_ne!(slab.insert("things", |_| ()).unwrap(), keys[7]);
    }
}
