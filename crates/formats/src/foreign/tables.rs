//! Forwarding tables, as OpenSM, ibdiagnet and `dump_fts` write them, and the lanes that go with them.
//!
//! None of these files has links, so each is added to another that has. They can be very large, and
//! are read a line at a time.

use std::io::BufRead;

use fabwatch_model::text::excerpt;
use fabwatch_model::{Guid, Lid, NodeId, PortId, Routes, Table, Topology};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::text_file::ReadError;
use crate::{LineError, lines};

const MAX_LINE_BYTES: u64 = 4096;
const MAX_LID: u32 = 0xFFFF;
const NOT_HEX: u8 = u8::MAX;
/// `char::to_digit` branches on each digit, which no processor can predict.
static HEX_VALUES: [u8; 256] = {
    let (mut values, mut value) = ([NOT_HEX; 256], 0_u8);
    while value < 16 {
        values[b"0123456789abcdef"[value as usize] as usize] = value;
        values[b"0123456789ABCDEF"[value as usize] as usize] = value;
        value += 1;
    }
    values
};

#[derive(Debug, Default)]
pub struct TableFile {
    pub time: Option<Timestamp>,
    unicast: Vec<(Guid, Table)>,
    multicast: Vec<(Guid, u32, Vec<u8>)>,
    /// A switch, the ports by which packets enter and leave it, and each service level's lane.
    lanes: Vec<(Guid, [u8; 2], [u8; 16])>,
    levels: Vec<(Guid, Lid, u8)>,
}

/// What the rows after a heading are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
enum Section {
    /// It ends with a count of its entries, or else lists every LID.
    Unicast {
        has_end: bool,
    },
    Multicast(Guid),
    Lanes(Guid),
    #[default]
    Other,
}

fn guid_after(line: &str, word: &str) -> Option<Guid> {
    let digits = line.split_once(word)?.1.strip_prefix(" 0x")?;
    u64::from_str_radix(digits.get(..16)?, 16).ok().map(Guid)
}

/// The switch and the section that a line begins.
fn heading(line: &str) -> Option<(Guid, Section)> {
    if line.starts_with("Unicast lids [") {
        return Some((guid_after(line, " guid")?, Section::Unicast { has_end: true }));
    } else if line.starts_with("Multicast mlids [") || line.starts_with("Channel Adapter 0x") {
        return Some((Guid(0), Section::Other));
    }
    let guid = guid_after(line, "Switch")?;
    match line.split_once("Switch")? {
        (before, _) if before.ends_with("dump_ucast_routes: ") => {
            Some((guid, Section::Unicast { has_end: false }))
        }
        ("", rest) if rest.contains(", base LID") => Some((guid, Section::Lanes(guid))),
        ("", rest) if rest.split_whitespace().count() == 1 => {
            Some((guid, Section::Multicast(guid)))
        }
        _ => None,
    }
}

/// `0x0002c90300001234 12 3`: a node, a destination and their service level.
fn path_level(line: &str) -> Option<(Guid, Lid, u8)> {
    let [guid, lid, level] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let guid = Some(guid).filter(|it| it.len() == 18 && it.starts_with("0x"))?;
    Some((
        Guid(lines::number(guid)?),
        Lid(lines::number(lid)?),
        lines::number(level).filter(|it| *it < 16)?,
    ))
}

pub(crate) fn is_start(line: &str) -> bool {
    heading(line).is_some() || path_level(line).is_some()
}

/// `0x0002 : 002 …` or `0x0002 002 …`. Nearly every line is one, so this is made for speed.
#[inline(always)]
fn entry(line: &[u8]) -> Option<(u32, u8)> {
    let (digits, rest) = line.strip_prefix(b"0x")?.split_first_chunk::<4>()?;
    let values = digits.map(|digit| HEX_VALUES[usize::from(digit)]);
    if values.contains(&NOT_HEX) {
        return None;
    }
    let lid = values.iter().fold(0, |lid, value| lid << 4 | u32::from(*value));
    match rest.strip_prefix(b" :").unwrap_or(rest).strip_prefix(b" ")? {
        [a @ b'0'..=b'2', b @ b'0'..=b'9', c @ b'0'..=b'9', b' ' | b'\r' | b'\n', ..] => {
            let exit =
                [a, b, c].iter().fold(0, |exit, digit| 10 * exit + u16::from(**digit - b'0'));
            Some((lid, exit.try_into().ok()?))
        }
        word => word.starts_with(b"UNREACHABLE").then_some((lid, Table::NO_ROUTE)),
    }
}

#[derive(Default)]
struct Reader {
    file: TableFile,
    section: Section,
    /// The last LID of each table that lists every LID.
    last_lids: Vec<u32>,
}

pub(crate) fn read(mut input: impl BufRead) -> Result<Result<TableFile, LineError>, ReadError> {
    let (mut reader, mut bytes, mut number) = (Reader::default(), Vec::new(), 0);
    loop {
        let (lines, len) = reader.add_entries(input.fill_buf()?);
        input.consume(len);
        number += lines;
        bytes.clear();
        if std::io::Read::take(&mut input, MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(reader.finish(number));
        }
        number += 1;
        // A file that was copied from a web page may have spaces that do not break.
        let text = String::from_utf8_lossy(&bytes).replace('\u{A0}', " ");
        if let Err(message) = reader.take(text.trim()) {
            let is_cut = !text.ends_with('\n');
            return Ok(Err(if is_cut {
                lines::truncated(number, "it ends in the middle of this line")
            } else {
                LineError::new(number, message)
            }));
        }
    }
}

impl Reader {
    /// Takes the whole lines of entries at the start of `bytes` in place. Gives their number and length.
    fn add_entries(&mut self, bytes: &[u8]) -> (usize, usize) {
        let (mut lines, mut start) = (0, 0);
        if matches!(self.section, Section::Unicast { .. }) {
            for end in memchr::memchr_iter(b'\n', bytes) {
                let Some((lid, exit)) = entry(&bytes[start..=end]) else { break };
                self.add(lid, exit);
                (lines, start) = (lines + 1, end + 1);
            }
        }
        (lines, start)
    }

    #[inline]
    fn add(&mut self, lid: u32, exit: u8) {
        if let Some((_, table)) = self.file.unicast.last_mut() {
            table.set_exit(Lid(lid), exit);
        }
        if let (Section::Unicast { has_end: false }, Some(last)) =
            (self.section, self.last_lids.last_mut())
        {
            *last = lid;
        }
    }

    fn take(&mut self, line: &str) -> Result<(), String> {
        let unreadable =
            || format!("cannot read {:?}; use the file as its tool wrote it", excerpt(line));
        if let Some((guid, section)) = heading(line) {
            if self.section == (Section::Unicast { has_end: true }) {
                return Err("the table above has no end; dump the tables again".to_owned());
            } else if self.file.unicast.len() >= Topology::MAX_NODES {
                return Err(format!("it has over {} tables; check the file", Topology::MAX_NODES));
            }
            self.section = section;
            if let Section::Unicast { has_end } = section {
                self.file.unicast.push((guid, Table::default()));
                self.last_lids.extend((!has_end).then_some(0));
            }
            return Ok(());
        }
        let numbers = || {
            line.split([' ', '\t', ':']).filter(|word| !word.is_empty()).map(lines::number::<u32>)
        };
        let bytes = |skipped| {
            numbers().skip(skipped).map(|it| u8::try_from(it?).ok()).collect::<Option<Vec<u8>>>()
        };
        match self.section {
            _ if line.starts_with('#') => {
                self.file.time = self.file.time.or(super::ibdiagnet::time_in_heading(line))
            }
            _ if line.ends_with(" lids dumped") => self.section = Section::Other,
            // A switch with private tables chooses among them, and only the first is judged.
            Section::Unicast { .. } if line.starts_with("PLFT_NUM") && !line.ends_with(" 0") => {
                self.file
                    .unicast
                    .last_mut()
                    .into_iter()
                    .for_each(|(_, table)| table.is_adaptive = Some(true));
                self.section = Section::Other;
            }
            Section::Unicast { .. } if line.starts_with("0x") => {
                let (lid, exit) = entry(
                    format!("{}\n", line.split_whitespace().collect::<Vec<_>>().join(" "))
                        .as_bytes(),
                )
                .ok_or_else(unreadable)?;
                self.add(lid, exit);
            }
            Section::Multicast(guid) if line.starts_with("0x") => {
                let lid = numbers().next().flatten().filter(|lid| *lid <= MAX_LID);
                let (lid, exits) = lid.zip(bytes(1)).ok_or_else(unreadable)?;
                self.file.multicast.push((guid, lid, exits));
            }
            Section::Lanes(guid) if line.starts_with(|c: char| c.is_ascii_digit()) => {
                let all: [u8; 18] =
                    bytes(0).and_then(|it| it.try_into().ok()).ok_or_else(unreadable)?;
                let [entry, exit, lanes @ ..] = all;
                self.file.lanes.push((guid, [entry, exit], lanes));
            }
            _ => self.file.levels.extend(path_level(line)),
        }
        Ok(())
    }

    fn finish(self, line: usize) -> Result<TableFile, LineError> {
        let is_short = matches!(self.last_lids[..], [.., before, last] if last < before);
        if is_short || self.section == (Section::Unicast { has_end: true }) {
            return Err(lines::truncated(line, "its last table is unfinished"));
        }
        Ok(self.file)
    }
}

impl TableFile {
    /// Gives the number of its switches and nodes that `topology` has.
    pub(crate) fn add_to(self, topology: &Topology, routes: &mut Routes) -> usize {
        let guids = |(id, node)| topology.guids(node).map(move |guid| (guid, id));
        let nodes: FxHashMap<Guid, NodeId> = topology.nodes().flat_map(guids).collect();
        let switch = |guid| nodes.get(&guid).copied().filter(|id| topology.node(*id).is_switch());
        let (blocks, mut found) = (topology.host_blocks(), 0);
        for (id, mut table) in
            self.unicast.into_iter().filter_map(|(guid, table)| Some((switch(guid)?, table)))
        {
            table.add_empty_blocks(&blocks);
            table.multicast = std::mem::take(&mut routes.table_mut(id).multicast);
            *routes.table_mut(id) = table;
            routes.is_whole = true;
            found += 1;
        }
        for (id, lid, exits) in self
            .multicast
            .into_iter()
            .filter_map(|(guid, lid, exits)| Some((switch(guid)?, lid, exits)))
        {
            routes.table_mut(id).multicast.insert(lid, exits);
            found += 1;
        }
        for (guid, numbers, lanes) in self.lanes {
            if let [Some(entry), Some(exit)] =
                numbers.map(|number| topology.node(switch(guid)?).port(number))
            {
                routes.lanes.insert((entry, exit), lanes);
                found += 1;
            }
        }
        for (guid, lid, level) in self.levels {
            let ports =
                nodes.get(&guid).into_iter().flat_map(|id| topology.node(*id).external_ports());
            for port in ports.filter(|port: &PortId| !topology.node_of(*port).is_switch()) {
                routes.service_levels.insert((port, lid), level);
                found += 1;
            }
        }
        found
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.unicast.is_empty()
            && self.multicast.is_empty()
            && self.lanes.is_empty()
            && self.levels.is_empty()
    }
}
