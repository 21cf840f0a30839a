//! Records a transport's datagrams as a pcap file that Wireshark decodes.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use fabwatch_wire::ib::smp::{PortInfo, SmpAttribute};
use fabwatch_wire::ib::{DATA_OFFSET, sa};
use fabwatch_wire::{AttributeId, Class, Layout, Lid, MadHeader, opa};

use crate::request::is_opa;
use crate::{Address, Binding, Received, Transport};

/// Packets are wrapped in ERF records, as ibdump wraps them: every Wireshark reads those.
const LINKTYPE_ERF: u32 = 197;
const ERF_INFINIBAND: u8 = 21;
const ERF_OMNI_PATH: u8 = 29;
const ERF_VARIABLE_LENGTH: u8 = 0x04;
const ERF_HEADER_LEN: usize = 16;
/// The local route, base transport and datagram headers.
const HEADERS_LEN: usize = 8 + 12 + 8;
/// The two checksums are left zero. Omni-Path has only the first.
const INVARIANT_CHECKSUM_LEN: usize = 4;
const VARIANT_CHECKSUM_LEN: usize = 2;
const UD_SEND_ONLY: u8 = 0x64;
const OPA_M_KEY_OFFSET: usize = 112;
const SM_INFO: AttributeId = AttributeId(0x20);
const PORT_INFO_RECORD: AttributeId = AttributeId(0x12);
const SM_INFO_RECORD: AttributeId = AttributeId(0x18);

/// A transport that also writes what passes through it to a file, with every M_Key and SM_Key
/// zeroed.
///
/// The kernel shows only the MAD and its address, so the packet headers around it are made up to
/// match. A failure to write does not disturb the traffic; [`Capture::finish`] reports it.
#[derive(Debug)]
pub struct Capture<T> {
    inner: T,
    local: Address,
    started: (Instant, Duration),
    file: Mutex<io::Result<BufWriter<File>>>,
}

impl<T: Transport> Capture<T> {
    /// Replaces the file at `path` with one that only its owner can read. `local` gives our own
    /// LID, and the service level and partition that the transport uses where an address has none.
    pub fn create(inner: T, local: Address, path: &Path) -> io::Result<Self> {
        let file =
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        // An existing file keeps its old mode; a pipe or a terminal is not ours to change.
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        let mut file = BufWriter::new(file);
        for word in [0xA1B2_C3D4, 0x0004_0002, 0, 0, 0xFFFF, LINKTYPE_ERF] {
            file.write_all(&u32::to_le_bytes(word))?;
        }
        let since_epoch =
            SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Ok(Self { started: (inner.now(), since_epoch), inner, local, file: Mutex::new(Ok(file)) })
    }

    /// Writes out what is buffered, and reports the first error since the file was made.
    pub fn finish(&self) -> io::Result<()> {
        match &mut *self.file() {
            Ok(file) => file.flush(),
            Err(error) => Err(io::Error::new(error.kind(), error.to_string())),
        }
    }

    fn file(&self) -> MutexGuard<'_, io::Result<BufWriter<File>>> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&self, peer: &Address, is_outgoing: bool, mad: &[u8]) {
        let time = self.started.1 + self.inner.now().saturating_duration_since(self.started.0);
        let local = if peer.lid == Lid::PERMISSIVE { peer.lid } else { self.local.lid };
        let defaults = if peer.qp == 0 { peer } else { &self.local };
        let peer =
            &Address { sl: peer.sl.or(defaults.sl), pkey: peer.pkey.or(defaults.pkey), ..*peer };
        let ends = [(local, peer.qp.min(1)), (peer.lid, peer.qp)];
        let (source, destination) =
            if is_outgoing { (ends[0], ends[1]) } else { (ends[1], ends[0]) };
        let kind =
            if MadHeader::parse(mad).is_ok_and(is_opa) { ERF_OMNI_PATH } else { ERF_INFINIBAND };
        let record = pcap_record(time, kind, &packet(source, destination, peer, mad));
        let mut file = self.file();
        if let Ok(Err(error)) = file.as_mut().map(|file| file.write_all(&record)) {
            *file = Err(error);
        }
    }
}

#[allow(clippy::cast_possible_truncation)] // Each field is as wide as its format says.
fn pcap_record(time: Duration, kind: u8, packet: &[u8]) -> Vec<u8> {
    let len = ERF_HEADER_LEN + packet.len();
    let mut record = Vec::with_capacity(16 + len);
    for word in [time.as_secs() as u32, time.subsec_micros(), len as u32, len as u32] {
        record.extend(word.to_le_bytes());
    }
    let fraction = (u64::from(time.subsec_nanos()) << 32) / 1_000_000_000;
    record.extend((time.as_secs() << 32 | fraction).to_le_bytes());
    record.extend([kind, ERF_VARIABLE_LENGTH]);
    for word in [len as u16, 0, packet.len() as u16] {
        record.extend(word.to_be_bytes());
    }
    record.extend(packet);
    record
}

/// Each end is a LID and a queue pair.
#[allow(clippy::cast_possible_truncation)] // Each field is as wide as its format says.
fn packet(source: (Lid, u32), destination: (Lid, u32), peer: &Address, mad: &[u8]) -> Vec<u8> {
    let padded = mad.len().next_multiple_of(4);
    let virtual_lane = if peer.qp == 0 { 15 } else { 0 };
    let words = (HEADERS_LEN + padded) / 4 + 1;
    let mut packet = vec![virtual_lane << 4, peer.sl.unwrap_or(0) << 4 | 0b10];
    for word in [destination.0.0 as u16, words as u16, source.0.0 as u16] {
        packet.extend(word.to_be_bytes());
    }
    packet.extend([UD_SEND_ONLY, ((padded - mad.len()) as u8) << 4]);
    packet.extend(peer.pkey.unwrap_or(0xFFFF).to_be_bytes());
    for word in [destination.1, 0, peer.qkey, source.1] {
        packet.extend(word.to_be_bytes());
    }
    packet.extend(mad);
    for key in key_fields(mad) {
        for byte in packet[HEADERS_LEN..].iter_mut().take(key.end).skip(key.start) {
            *byte = 0;
        }
    }
    let variant = if MadHeader::parse(mad).is_ok_and(is_opa) { 0 } else { VARIANT_CHECKSUM_LEN };
    packet.resize(HEADERS_LEN + padded + INVARIANT_CHECKSUM_LEN + variant, 0);
    packet
}

/// Where keys can be: most classes have one after the header, two SMP attributes hold another,
/// and whatever repeats those attributes is blanked whole.
fn key_fields(mad: &[u8]) -> Vec<Range<usize>> {
    use opa::smp::{Aggregate, SmpAttribute as _};
    let Ok(header) = MadHeader::parse(mad) else { return Vec::new() };
    let (class, is_opa) = (header.class(), is_opa(header));
    let data = if is_opa { opa::smp::data_offset(class) } else { DATA_OFFSET };
    let mut fields = Vec::new();
    match header.attribute_id() {
        PORT_INFO_RECORD | SM_INFO_RECORD if class == Class::SA => {
            fields.push(sa::RECORD_OFFSET..mad.len())
        }
        _ if !class.is_smp() => {}
        <PortInfo as SmpAttribute>::ID if is_opa => {
            let starts = (data + OPA_M_KEY_OFFSET..mad.len()).step_by(opa::smp::PortInfo::STRIDE);
            fields.extend(starts.map(|start| start..start + 8));
        }
        <PortInfo as SmpAttribute>::ID => fields.push(data..data + 8),
        SM_INFO => fields.push(data + 8..data + 16),
        Aggregate::ID if is_opa => fields.push(data..mad.len()),
        _ => {}
    }
    match class {
        Class::SA => fields.push(36..44),
        Class::PERF if is_opa => {}
        _ => fields.push(24..32),
    }
    fields
}

impl<T: Transport> Transport for Capture<T> {
    fn bind(&self, binding: &Binding) -> io::Result<()> {
        self.inner.bind(binding)
    }

    fn send(&self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        self.inner.send(to, mad, timeout)?;
        self.record(to, true, mad);
        Ok(())
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let received = self.inner.receive(mad)?;
        if let Some(Received::From(from)) = &received {
            self.record(from, false, mad);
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
