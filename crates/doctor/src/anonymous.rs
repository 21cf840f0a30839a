//! Replaces nodes' names as they arrive, so that nothing downstream ever holds one.

use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use fabwatch_mad::wire::ib::smp::{NodeDescription, SmpAttribute};
use fabwatch_mad::wire::opa::smp::{PortInfo, SmpAttribute as _, SwitchInfo};
use fabwatch_mad::wire::{Layout, MadHeader, ib, opa};
use fabwatch_mad::{Address, Binding, Received, Transport};
use rustc_hash::FxHashMap;

/// What may follow a host's name, and says nothing about the site.
const ADAPTERS: [&str; 7] = ["mlx4_", "mlx5_", "hfi1_", "hfi2_", "HCA-", "qib", "mthca"];

#[derive(Debug)]
pub struct Anonymous<T> {
    inner: T,
    numbers: Mutex<FxHashMap<Vec<u8>, usize>>,
}

impl<T> Anonymous<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, numbers: Mutex::default() }
    }

    /// The adapters of one host keep one name, since findings go by that.
    fn alias(&self, text: &[u8]) -> String {
        let text = String::from_utf8_lossy(text);
        let is_adapter = |word: &str| {
            let numbers = ADAPTERS.iter().filter_map(|stem| word.strip_prefix(stem));
            numbers.into_iter().any(|number| number.parse::<u8>().is_ok())
        };
        let (name, adapter) =
            text.rsplit_once(' ').filter(|(_, word)| is_adapter(word)).unwrap_or((&text, ""));
        let mut numbers = self.numbers.lock().unwrap_or_else(PoisonError::into_inner);
        let next = numbers.len() + 1;
        format!("node{} {adapter}", numbers.entry(name.into()).or_insert(next))
            .trim_end()
            .to_owned()
    }

    fn anonymise(&self, mad: &mut [u8]) {
        let Some(header) =
            MadHeader::parse(mad).ok().filter(|header| header.class().is_smp()).cloned()
        else {
            return;
        };
        let is_opa = header.base_version() == opa::VERSION;
        let start = if is_opa { opa::smp::data_offset(header.class()) } else { ib::DATA_OFFSET };
        let Some(data) = mad.get_mut(start..) else { return };
        let blank = |block: &mut [u8], at: usize| {
            for byte in block.iter_mut().skip(at).take(20) {
                *byte = 0;
            }
        };
        match header.attribute_id() {
            <NodeDescription as SmpAttribute>::ID => {
                let alias =
                    NodeDescription::new(self.alias(NodeDescription::new(data).text()).as_bytes());
                for (to, from) in data.iter_mut().zip(alias.as_bytes()) {
                    *to = *from;
                }
            }
            // These two hold an IPv6 and an IPv4 address.
            SwitchInfo::ID if is_opa => blank(data, 32),
            PortInfo::ID if is_opa => {
                for block in data.chunks_mut(PortInfo::STRIDE) {
                    blank(block, 176);
                }
            }
            _ => {}
        }
    }
}

impl<T: Transport> Transport for Anonymous<T> {
    fn bind(&self, binding: &Binding) -> io::Result<()> {
        self.inner.bind(binding)
    }

    fn send(&self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        self.inner.send(to, mad, timeout)
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let received = self.inner.receive(mad)?;
        if matches!(received, Some(Received::From(_))) {
            self.anonymise(mad);
        }
        Ok(received)
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        self.inner.wait(timeout)
    }

    fn can_send(&self) -> bool {
        self.inner.can_send()
    }

    fn now(&self) -> Instant {
        self.inner.now()
    }
}
