//! Finds out who is at each end of a link. Without `-l`, iblinkinfo gives a far end only its LID
//! and name; with it, no node has a kind.

use fabwatch_model::{Guid, LinkState, NodeKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::errors::PortErrors;
use super::link::{Link, Place};
use crate::LineError;
use crate::foreign::port_list::{self, End, Row};

/// Above every LID, for the made-up GUID of a node that has none.
const FIRST_WITHOUT_LID: u64 = 0x1_0000;

pub(super) struct Resolved<'a> {
    pub(super) rows: Vec<Row<'a>>,
    /// The line of the first link with an end whose GUID had to be made up.
    pub(super) first_without_guid: Option<usize>,
    /// How many ports of switches have a line of their own.
    pub(super) switch_ports: usize,
}

/// How a line describes one end, without its GUID.
type Address<'a> = (u32, u8, Option<&'a str>);

fn address<'a>(place: &Place<'a>) -> Address<'a> {
    (place.lid, place.number, place.name)
}

/// The GUIDs that the file gives. `None` stands for several that fit.
#[derive(Default)]
struct Directory<'a> {
    /// By the near and the far end of the line that has it, which serves where LIDs are missing or clash.
    by_link: FxHashMap<[Address<'a>; 2], Option<Guid>>,
    by_lid: FxHashMap<u32, Option<Guid>>,
}

impl<'a> Directory<'a> {
    fn new(links: &[(usize, Link<'a>)]) -> Self {
        let mut directory = Self::default();
        for (_, link) in links {
            let Some(guid) = link.near.guid else { continue };
            let note = |known: &mut Option<Guid>| {
                if *known != Some(guid) {
                    *known = None;
                }
            };
            if let Some(far) = &link.far {
                let key = [address(&link.near), address(far)];
                note(directory.by_link.entry(key).or_insert(Some(guid)));
            }
            if link.near.lid != 0 {
                note(directory.by_lid.entry(link.near.lid).or_insert(Some(guid)));
            }
        }
        directory
    }

    /// `Ok(None)` if the file does not describe the node at `place`.
    fn guid(&self, place: &Place<'a>, other: Option<&Place<'a>>) -> Result<Option<Guid>, String> {
        if place.guid.is_some() {
            return Ok(place.guid);
        }
        let by_link = other.and_then(|other| self.by_link.get(&[address(place), address(other)]));
        match by_link.or(self.by_lid.get(&place.lid)) {
            Some(None) => Err("several nodes have the LID and name of this link's far end; give the output of `iblinkinfo -l`, which has their GUIDs".to_owned()),
            known => Ok(known.copied().flatten()),
        }
    }
}

pub(super) fn rows<'a>(
    links: &[(usize, Link<'a>)],
    errors: &[PortErrors<'a>],
) -> Result<Resolved<'a>, LineError> {
    let directory = Directory::new(links);
    let (mut rows, mut first_without_guid) = (Vec::new(), None);
    let mut stated_kinds: FxHashMap<Guid, NodeKind> = FxHashMap::default();
    let mut end = |line: usize, place: &Place<'a>, other: Option<&Place<'a>>| {
        let known = directory.guid(place, other).map_err(|why| LineError::new(line, why))?;
        let guid = known.unwrap_or_else(|| {
            first_without_guid.get_or_insert(line);
            Guid(if place.lid == 0 { FIRST_WITHOUT_LID + line as u64 } else { place.lid.into() })
        });
        if let Some(kind) = place.kind {
            stated_kinds.entry(guid).or_insert(kind);
        }
        let end = End::new(NodeKind::Host, guid, place.number, place.lid);
        Ok::<_, LineError>(End { description: place.name, panel: place.panel, ..end })
    };
    for (line, link) in links.iter().filter(|(_, link)| link.near.number > 0) {
        let near = end(*line, &link.near, link.far.as_ref())?;
        let far = link.far.map(|far| end(*line, &far, Some(&link.near))).transpose()?;
        let row = Row::new(*line, near, far, link.rate);
        rows.push(Row { state: Some(link.state), best: link.best, ..row });
    }
    let key = |end: &End<'_>| (end.port_guid, end.number);
    let ends = rows.iter().flat_map(|row| [Some(&row.near), row.far.as_ref()]).flatten();
    let described: FxHashSet<(Guid, u8)> = ends.map(key).collect();
    for port in errors {
        let near = end(port.line, &port.place, None)?;
        // Without --report-port, nothing is said of the link. A port with errors has had one.
        if port.is_of_a_cable() && !described.contains(&key(&near)) {
            rows.push(Row {
                state: Some(LinkState::Active),
                ..Row::new(port.line, near, None, None)
            });
        }
    }
    port_list::settle_kinds(&mut rows, &stated_kinds);
    port_list::merge_adapters(&mut rows);
    let of_switches = rows.iter().filter(|row| row.near.kind == NodeKind::Switch);
    let switch_ports = of_switches.map(|row| key(&row.near)).collect::<FxHashSet<_>>().len();
    Ok(Resolved { rows, first_without_guid, switch_ports })
}
