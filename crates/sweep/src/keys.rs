//! A key for each port, as the subnet manager has written them down. No key is ever guessed.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use fabwatch_mad::{Address, Binding, Received, Transport};
use fabwatch_model::{Guid, Lid, PortKey};
use fabwatch_wire::ib::smp::{PortInfo, Smp, SmpAttribute};
use fabwatch_wire::ib::{MAD_LEN, vendor};
use fabwatch_wire::{Class, Layout, Status};
use rustc_hash::FxHashMap;

/// Every GUID here is a port's, or for a switch that of its port 0. It cannot be printed.
#[derive(Default)]
pub struct Keys {
    pub management: FxHashMap<Guid, u64>,
    pub vendor: FxHashMap<Guid, u64>,
    pub neighbours: FxHashMap<PortKey, PortKey>,
}

/// Puts into each request the key of the port that it goes to.
pub struct Keyed {
    inner: Arc<dyn Transport>,
    local: Guid,
    latest: Box<dyn Fn() -> Arc<Keys> + Send + Sync>,
    /// Learnt from the answers to directed routes, which discovery has had before it uses a LID.
    owners: Mutex<FxHashMap<Lid, Guid>>,
}

impl Keyed {
    /// `latest` is called for every request.
    pub fn new(
        inner: Arc<dyn Transport>,
        local: Guid,
        latest: impl Fn() -> Arc<Keys> + Send + Sync + 'static,
    ) -> Self {
        Self { inner, local, latest: Box::new(latest), owners: Mutex::default() }
    }

    /// A neighbour's key is needed before the neighbour will say who it is.
    fn end_of(&self, keys: &Keys, smp: &Smp) -> Option<Guid> {
        let step =
            |guid, exit: &u8| Some(keys.neighbours.get(&PortKey { guid, port: *exit })?.guid);
        smp.path().ok()?.exits().iter().try_fold(self.local, step)
    }

    fn key_for(&self, to: &Address, mad: &[u8]) -> Option<u64> {
        let smp = Smp::parse(mad).ok().filter(|it| it.header().base_version() == 1)?;
        let owner =
            || self.owners.lock().unwrap_or_else(PoisonError::into_inner).get(&to.lid).copied();
        match smp.header().class() {
            Class::SMP_DIRECTED => {
                let keys = (self.latest)();
                keys.management.get(&self.end_of(&keys, smp)?).copied()
            }
            Class::SMP => (self.latest)().management.get(&owner()?).copied(),
            vendor::CLASS => (self.latest)().vendor.get(&owner()?).copied(),
            _ => None,
        }
    }

    fn learn(&self, reply: &[u8]) -> Option<()> {
        let smp = Smp::parse(reply).ok()?;
        let header = smp.header();
        let is_wanted = (header.class(), header.attribute_id(), header.status())
            == (Class::SMP_DIRECTED, PortInfo::ID, Status::OK);
        let info: &PortInfo = Some(smp.attribute()).filter(|_| is_wanted)?;
        // Only the port that has the LID knows where its manager is.
        if info.lid() != 0 && info.master_sm_lid() != 0 {
            let owner = self.end_of(&(self.latest)(), smp)?;
            self.owners
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(info.lid().into(), owner);
        }
        Some(())
    }
}

impl std::fmt::Debug for Keys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Keyed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Keyed").finish_non_exhaustive()
    }
}

impl Transport for Keyed {
    fn bind(&self, binding: &Binding) -> io::Result<()> {
        self.inner.bind(binding)
    }

    fn send(&self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        let Some((key, mut keyed)) = self.key_for(to, mad).zip(<[u8; MAD_LEN]>::try_from(mad).ok())
        else {
            return self.inner.send(to, mad, timeout);
        };
        // An SMP has its key in the same place.
        keyed[vendor::KEY_OFFSET..vendor::DATA_OFFSET].copy_from_slice(&key.to_be_bytes());
        self.inner.send(to, &keyed, timeout)
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let received = self.inner.receive(mad)?;
        if let Some(Received::From(_)) = received {
            self.learn(mad);
        }
        Ok(received)
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        self.inner.wait(timeout)
    }

    fn pause(&self, time: Duration) {
        self.inner.pause(time);
    }

    fn can_send(&self) -> bool {
        self.inner.can_send()
    }

    fn now(&self) -> Instant {
        self.inner.now()
    }
}
