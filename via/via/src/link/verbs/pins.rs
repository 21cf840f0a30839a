//! The program's memory that is pinned for a connection. Pinning costs more than moving the bytes,
//! so it is kept until the program withdraws the memory. It gives the peer no access.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::abi;
use super::adapter::{Domain, Region, extent, overlap};
use crate::memory::Span;

const MOST_REGIONS: usize = 128;
const MOST_BYTES: u64 = 512 << 20;

#[derive(Debug)]
pub(super) struct Pins {
    domain: Arc<Domain>,
    access: u32,
    /// The one used last is in front.
    regions: VecDeque<Arc<Region>>,
}

fn covers(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

impl Pins {
    pub fn new(domain: &Arc<Domain>, takes_windows: bool) -> Self {
        let access = abi::ACCESS_LOCAL_WRITE | if takes_windows { abi::ACCESS_MW_BIND } else { 0 };
        Self { domain: domain.clone(), access, regions: VecDeque::new() }
    }

    /// A region that covers `span`, and with `exactly` no more. `None` if the system will not pin it.
    ///
    /// # Safety
    /// The memory must stay mapped until `forget` is called on it and the result is dropped.
    pub unsafe fn cover(&mut self, span: Span<'_>, exactly: bool) -> Option<Arc<Region>> {
        let wanted = extent(span);
        let fits = |known: &Range<u64>| *known == wanted || (!exactly && covers(known, &wanted));
        let known = self.regions.iter().position(|region| fits(&region.extent));
        let region = match known {
            Some(at) => self.regions.remove(at)?,
            None => {
                self.make_room(&wanted);
                // SAFETY: the caller makes the same promise.
                let pin = || unsafe { Region::new(&self.domain, span, self.access) };
                let region = pin().or_else(|_| {
                    // What is kept here may be what fills the limit on locked memory.
                    self.regions.clear();
                    pin()
                });
                Arc::new(region.ok()?)
            }
        };
        self.regions.push_front(region.clone());
        Some(region)
    }

    fn make_room(&mut self, new: &Range<u64>) {
        let mut bytes = new.end - new.start;
        self.regions.truncate(MOST_REGIONS - 1);
        self.regions.retain(|region| {
            bytes += region.extent.end - region.extent.start;
            bytes <= MOST_BYTES
        });
    }

    pub fn forget(&mut self, extent: &Range<u64>) {
        self.regions.retain(|region| !overlap(&region.extent, extent));
    }
}
