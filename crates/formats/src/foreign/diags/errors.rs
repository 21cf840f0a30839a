//! ibqueryerrors' lines of counters. It prints only the counters that are above their thresholds.

use fabwatch_model::text::excerpt;
use fabwatch_model::{Counter, Guid, NodeKind, PortId, PortStatus, Reading, Topology};
use rustc_hash::FxHashMap;

use super::Heading;
use super::link::{Place, hex_guid};
use crate::{LineError, lines, totals};

#[derive(Debug)]
pub(super) struct PortErrors<'a> {
    pub(super) line: usize,
    pub(super) place: Place<'a>,
    /// `port ALL`: the sum of a switch's ports.
    pub(super) is_sum: bool,
    /// With whether the value is that of the 64-bit form.
    counters: Vec<(Counter, u64, bool)>,
}

/// `Errors for "host"`, or `Errors for 0x2c9 "switch"`.
pub(super) fn heading(line: &str) -> Option<Heading<'_>> {
    let (guid, name) = line.strip_prefix("Errors for")?.strip_suffix('"')?.split_once('"')?;
    let (kind, guid) = match guid.trim() {
        "" => (NodeKind::Host, None),
        guid => (NodeKind::Switch, Some(hex_guid(guid)?)),
    };
    Some(Heading { kind, guid, name: name.trim() })
}

pub(super) fn is_row(line: &str) -> bool {
    let mut words = line.split_whitespace();
    words.next() == Some("GUID")
        && words.next().and_then(hex_guid).is_some()
        && words.next() == Some("port")
}

/// The rest of a row that was wrapped between two counters.
pub(super) fn is_continuation(line: &str) -> bool {
    line.starts_with('[') && line.contains("==")
}

/// The second number in `## 40 ports checked, 1 ports have errors beyond threshold`.
pub(super) fn ports_in_summary(line: &str) -> Option<usize> {
    let (_, rest) = line.strip_prefix("##")?.split_once("ports checked,")?;
    rest.split_whitespace().next()?.parse().ok()
}

impl<'a> PortErrors<'a> {
    /// `GUID 0x2c9 port 3: [SymbolErrorCounter == 7] [PortXmitData == 3456 (13.500KB)]`.
    pub(super) fn parse(
        line: usize,
        text: &str,
        heading: Option<Heading<'a>>,
    ) -> Result<Self, String> {
        let (port, counters) = text.split_once(':').ok_or_else(|| unreadable(text))?;
        let [_, guid, _, number] = port.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(unreadable(text));
        };
        let (guid, is_sum) = (hex_guid(guid), number == "ALL");
        let number = if is_sum { 0 } else { number.parse().map_err(|_| unreadable(text))? };
        // A switch's heading has the GUID of its rows, so a lost heading shows. Old releases
        // give an adapter's heading a GUID too, which leaves its kind open.
        let heading = heading.filter(|heading| heading.guid.is_none_or(|own| Some(own) == guid));
        let kind = match heading {
            _ if is_sum => Some(NodeKind::Switch),
            Some(Heading { guid: Some(_), kind, .. }) => Some(kind),
            _ => None,
        };
        let name = heading.map(|heading| heading.name);
        let place = Place { kind, guid, name, number, ..Place::default() };
        let mut errors = Self { line, place, is_sum, counters: Vec::new() };
        errors.add_counters(counters)?;
        Ok(errors)
    }

    pub(super) fn add_counters(&mut self, text: &str) -> Result<(), String> {
        let mut rest = text.trim();
        while !rest.is_empty() {
            let entry = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
            let (entry, after) = entry.ok_or_else(|| unreadable(rest))?;
            let (name, value) = entry.split_once("==").ok_or_else(|| unreadable(rest))?;
            let number = value.split_whitespace().next().and_then(lines::number::<u64>);
            let number = number.ok_or_else(|| unreadable(rest))?;
            if let Some((counter, is_wide)) = totals::counter(&lines::squashed(name)) {
                // Only the 64-bit form is followed by its value in short.
                let is_wide = is_wide || value.contains('(') || number > counter.narrow_max();
                self.counters.push((counter, number, is_wide));
            }
            rest = after.trim_start();
        }
        Ok(())
    }

    /// Port 0 and the sum have no cable to judge.
    pub(super) fn is_of_a_cable(&self) -> bool {
        self.place.number > 0
    }
}

fn unreadable(text: &str) -> String {
    let cure = "a port's line looks like GUID 0x2c9 port 3: [SymbolErrorCounter == 7]; if it was wrapped, join its halves";
    format!("cannot read {:?}: {cure}", excerpt(text))
}

/// By port. Nothing is known of the ports that are not listed.
pub(super) fn readings(
    topology: &Topology,
    errors: &[PortErrors<'_>],
) -> Result<Vec<Reading>, LineError> {
    if !errors.iter().any(PortErrors::is_of_a_cable) {
        return Ok(Vec::new());
    }
    let key = |id: PortId| (topology.port(topology.agent_of(id)).guid, topology.port(id).number);
    let ports: FxHashMap<(Guid, u8), PortId> =
        topology.ports().map(|(id, _)| (key(id), id)).collect();
    let mut readings = vec![Reading::default(); topology.port_slots()];
    for port in errors.iter().filter(|port| port.is_of_a_cable()) {
        let id = port.place.guid.and_then(|guid| ports.get(&(guid, port.place.number)));
        let Some(id) = id else {
            let message = "another line gives this port another GUID; correct one of the two";
            return Err(LineError::new(port.line, message));
        };
        let reading = &mut readings[id.index()];
        if reading.is_read() {
            let message = "this port is listed twice; if the file holds two runs, keep one";
            return Err(LineError::new(port.line, message));
        }
        reading.status = PortStatus::Ok;
        for &(counter, value, is_wide) in &port.counters {
            totals::store(reading.infiniband_mut(), counter, value, is_wide)
                .map_err(|message| LineError::new(port.line, message))?;
        }
    }
    Ok(readings)
}
