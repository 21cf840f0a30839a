//! Taking memory back from a link whose adapter or peer uses it between calls.

use std::ops::Range;

use super::send::Stage;
use super::{Break, Host, Session, Step, Vi};
use crate::FaultKind;
use crate::descriptor::status;
use crate::link::{Link, Recalled};

pub(crate) const ALL_MEMORY: Range<u64> = 0..u64::MAX;

impl Vi {
    /// Called when this VI or its peer may have lost a right to memory in `extent`.
    pub fn withdraw(&mut self, host: &mut Host, extent: Range<u64>) {
        self.copy_loans();
        self.run(host, |session| session.withdraw(extent));
    }

    /// Completes the lent sends while their descriptors are still there. It starts no send, since that
    /// could be a new loan.
    pub fn end_loans(&mut self, host: &mut Host) {
        self.copy_loans();
        if self.has_sends_to_retire() {
            self.run(host, |session| session.retire());
        }
    }

    /// Called while the memory of the sends is still the provider's.
    pub fn copy_loans(&mut self) {
        if let Some(connection) = &mut self.connection {
            connection.link.copy_loans();
        }
    }

    /// Called before descriptors are flushed or forgotten.
    pub(super) fn withdraw_everything(&mut self) {
        if let Some(connection) = &mut self.connection {
            connection.link.withdraw(&ALL_MEMORY, &|_, _| false);
        }
    }
}

impl Session<'_> {
    fn withdraw(&mut self, extent: Range<u64>) -> Step {
        let (memory, tag, access) = (self.memory, self.vi.tag, self.vi.attributes.access);
        let may_stay = |lent: &Range<u64>, answers_read: bool| {
            (access.read || !answers_read) && memory.covers(tag, lent, answers_read)
        };
        match self.connection.link.withdraw(&extent, &may_stay) {
            None => return Ok(()),
            Some(Recalled::Read) => self.raise(FaultKind::ReadRefused, 0),
            Some(Recalled::Send(packet)) => {
                let sends = &mut self.vi.sends;
                let mut unfinished = (0..sends.unfinished()).map(|at| sends.done.wrapping_add(at));
                let owner = unfinished.find(|number| {
                    let send = sends[*number].work;
                    send.stage == Stage::Moving || send.mark > packet
                });
                if let Some(number) = owner {
                    sends[number].status = status::PROTECTION;
                }
            }
        }
        Err(Break::Error)
    }
}
