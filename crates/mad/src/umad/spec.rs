//! What a device must know of its port to address a MAD.

use std::io;
use std::path::PathBuf;

use fabwatch_wire::Lid;
use fabwatch_wire::opa::{FULL_MANAGEMENT_KEY, LIMITED_MANAGEMENT_KEY};

use super::sysfs;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Spec {
    pub(super) path: PathBuf,
    /// The port's, in sysfs.
    pub(super) directory: PathBuf,
    pub(super) pkeys: Vec<u16>,
    pub(super) pkey_index: u16,
    /// The user chose that index.
    pub(super) is_index_fixed: bool,
    pub(super) sl: u8,
    /// On Omni-Path a service level need not have a lane, but the manager's always does.
    pub(super) follows_manager_sl: bool,
    /// Going by the adapter's name. Only an SMP can tell for sure.
    pub(super) seems_omni_path: bool,
    pub(super) lid: Lid,
    pub(super) subnet_prefix: u64,
}

impl Spec {
    pub(super) fn index_of(&self, pkey: u16) -> Option<u16> {
        index_of(&self.pkeys, pkey)
    }

    pub(super) fn refresh_sl(&mut self) {
        if self.follows_manager_sl {
            self.sl = sysfs::manager_sl(&self.directory).unwrap_or(self.sl);
        }
    }

    /// Reads again what a subnet manager may have set since the port was opened.
    pub(super) fn refresh(&mut self) {
        self.refresh_sl();
        self.lid = sysfs::lid(&self.directory).filter(|lid| lid.0 != 0).unwrap_or(self.lid);
        // Each entry can cost a command to the firmware, and no key is better than this one.
        let now = sysfs::pkey(&self.directory, self.pkey_index);
        if now == Some(FULL_MANAGEMENT_KEY) && self.index_of(FULL_MANAGEMENT_KEY).is_some() {
            return;
        }
        let pkeys = sysfs::pkeys(&self.directory);
        // hfi1 takes the full key away while its link is down. With the limited one, every node
        // that is asked afterwards would count a violation.
        let limited =
            if !self.seems_omni_path { index_of(&pkeys, LIMITED_MANAGEMENT_KEY) } else { None };
        let index = match self.is_index_fixed {
            true => now.map(|_| self.pkey_index),
            false => index_of(&pkeys, FULL_MANAGEMENT_KEY).or(limited),
        };
        if let Some(index) = index {
            self.pkeys = pkeys;
            self.pkey_index = index;
        }
    }
}

pub(super) fn index_of(pkeys: &[u16], pkey: u16) -> Option<u16> {
    (0..).zip(pkeys).find_map(|(index, held)| (*held == pkey).then_some(index))
}

pub(super) fn not_a_member(pkey: u16) -> io::Error {
    let message =
        format!("this port is not in partition {pkey:#06x}; have the subnet manager add it");
    io::Error::new(io::ErrorKind::PermissionDenied, message)
}
