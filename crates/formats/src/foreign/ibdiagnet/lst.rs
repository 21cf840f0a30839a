//! The list of links: ibdiagnet's has each cable once, and OpenSM's `subnet.lst` from both ends.

use fabwatch_model::text::excerpt;
use fabwatch_model::{Guid, LinkRate, LinkState, NodeKind, Speed};
use rustc_hash::FxHashMap;

use crate::foreign::port_list::{self, End, Row};
use crate::{LineError, Recording, lines};

/// Real ones have about 400. The search for the end of a description is quadratic in it.
const MAX_ROW_BYTES: usize = 2048;

pub(crate) fn is_row(line: &str) -> bool {
    line.strip_prefix('{').and_then(|rest| kind(rest.split_whitespace().next()?)).is_some()
}

pub(crate) fn parse(text: &str) -> Result<Recording, LineError> {
    let mut rows = Vec::new();
    for (number, line) in lines::numbered(text).filter(|(_, line)| line.starts_with('{')) {
        let row = row(number, line).ok_or_else(|| {
            let cure = "a link looks like { CA Ports:01 … PN:01 } { SW Ports:24 … PN:07 } PHY=4x LOG=ACT; if it was wrapped, join its halves";
            LineError::new(number, format!("cannot read {:?}: {cure}", excerpt(line)))
        })?;
        rows.push(row);
    }
    // No speed, SPD=5 and SPD=10 may be what a cut has left of SPD=50 and SPD=100.
    let speed = |row: &Row<'_>| row.rate.map(|rate| rate.speed);
    if let Some((last, others)) = rows.split_last()
        && lines::is_unfinished(text, last.line)
        && matches!(speed(last), None | Some(Speed::Ddr | Speed::Qdr))
        && (last.state.is_none() || others.iter().all(|other| speed(other) != speed(last)))
    {
        return Err(lines::truncated(last.line, "it ends in the middle of this line"));
    }
    find_switches(&mut rows);
    let listed = port_list::assemble(&rows)?;
    let has_both_ends = listed.one_sided.len() < listed.topology.link_count();
    if has_both_ends && let Some((line, how)) = listed.one_sidedness() {
        return Err(lines::truncated(line, how));
    }
    Ok(Recording {
        time: super::time_in_heading(text),
        warnings: listed.warnings,
        ..Recording::new(listed.topology)
    })
}

/// Old OpenSM calls every node CA, but only a switch has one address for several ports.
fn find_switches(rows: &mut [Row<'_>]) {
    let mut first_ends = FxHashMap::default();
    for end in port_list::ends_mut(rows) {
        let first = *first_ends.entry(end.node_guid).or_insert(*end);
        let shares_address = (first.port_guid, first.lid) == (end.port_guid, end.lid);
        // So do the planes of an adapter.
        let is_adapter = end.description.is_some_and(port_list::is_name_of_adapter);
        if first.number != end.number && shares_address && end.lid.is_some() && !is_adapter {
            end.kind = NodeKind::Switch;
        }
    }
}

fn kind(word: &str) -> Option<NodeKind> {
    match word.strip_suffix("-SM").unwrap_or(word) {
        "SW" => Some(NodeKind::Switch),
        "CA" => Some(NodeKind::Host),
        "RT" | "Rt" | "RTR" => Some(NodeKind::Router),
        _ => None,
    }
}

fn row(line: usize, text: &str) -> Option<Row<'_>> {
    if text.len() > MAX_ROW_BYTES {
        return None;
    }
    let (ends, tail) = text.strip_prefix('{')?.rsplit_once('}')?;
    // A description may hold braces, but the far end's is followed by its type.
    let (at, _) = ends.match_indices('}').find(|(at, _)| {
        let next = ends[at + 1..].trim_start();
        is_row(next) && next.split_whitespace().nth(2).is_some_and(|w| w.starts_with("Ports:"))
    })?;
    let (near, far) = (end(&ends[..at])?, end(ends[at + 1..].trim_start().strip_prefix('{')?)?);
    let value = |key| tail.split_whitespace().find_map(|word| word.strip_prefix(key));
    let state = match value("LOG=")? {
        "ACT" => Some(LinkState::Active),
        "ARM" => Some(LinkState::Armed),
        "INI" => Some(LinkState::Initialize),
        _ => None,
    };
    let width = value("PHY=")?.strip_suffix('x').and_then(|width| width.parse().ok());
    let rate = width
        .filter(|width| LinkRate::WIDTHS.contains(width))
        .zip(value("SPD=").and_then(super::lane_speed))
        .map(|(width, speed): (u8, Speed)| LinkRate { width, speed });
    Some(Row { state, ..Row::new(line, near, Some(far), rate) })
}

fn end(text: &str) -> Option<End<'_>> {
    let (before, rest) = text.split_once('{').unwrap_or((text, ""));
    let (description, after) = rest.rsplit_once('}').unzip();
    let mut words = before.split_whitespace().chain(after.unwrap_or("").split_whitespace());
    let kind_word = words.next()?;
    let [mut ports, mut system, mut node, mut port] = [None; 4];
    let [mut vendor, mut device, mut lid, mut number] = [None; 4];
    for word in words {
        let Some(colon) = word.bytes().position(|byte| byte == b':') else { continue };
        let field = match &word[..colon] {
            "Ports" => &mut ports,
            "SystemGUID" => &mut system,
            "NodeGUID" => &mut node,
            "PortGUID" => &mut port,
            "VenID" => &mut vendor,
            "DevID" => &mut device,
            "LID" => &mut lid,
            "PN" => &mut number,
            _ => continue,
        };
        *field = Some(u64::from_str_radix(&word[colon + 1..], 16).ok()?);
    }
    // Old OpenSM writes the device in the upper half of 32 bits.
    let device = device.map_or(0, |device| if device > 0xFFFF { device >> 16 } else { device });
    let (number, lid) = (number?.try_into().ok()?, lid?.try_into().ok()?);
    Some(End {
        port_guid: Guid(port?),
        description,
        port_count: ports?.try_into().ok()?,
        system_guid: Guid(system.unwrap_or(0)),
        vendor_id: vendor.unwrap_or(0).try_into().ok()?,
        device_id: device.try_into().ok()?,
        is_master: kind_word.ends_with("-SM"),
        ..End::new(kind(kind_word)?, Guid(node?), number, lid)
    })
}
