//! `ibdiagnet2.net_dump`: a table for each switch, with a row for each of its ports.

use fabwatch_model::text::excerpt;
use fabwatch_model::{Guid, LinkRate, LinkState, NodeKind};
use rustc_hash::FxHashMap;

use crate::foreign::port_list::{self, End, Row};
use crate::{LineError, Recording, lines};

/// The headings of the columns that are read. The far end's description is the last of a row.
const HEADINGS: [&str; 9] =
    ["#", "IB#", "Sta", "LWA", "LSA", "Neighbor Guid", "N#", "NLID", "Neighbor Description"];

/// Whether it is the heading of a switch's table.
pub(crate) fn is_start(line: &str) -> bool {
    line.starts_with('#') && line.contains("IB#") && line.contains("Neighbor")
}

struct Columns {
    /// By `HEADINGS`.
    positions: [usize; HEADINGS.len()],
    count: usize,
}

impl Columns {
    fn new(line: &str) -> Result<Self, String> {
        let headings: Vec<&str> = line.split(':').map(str::trim).collect();
        let mut positions = [0; HEADINGS.len()];
        for (position, wanted) in positions.iter_mut().zip(HEADINGS) {
            let is_it = |heading: &&str| heading.split_whitespace().eq(wanted.split(' '));
            *position = headings.iter().position(is_it).ok_or_else(|| {
                format!("this table has no column {wanted}; give ibdiagnet2.db_csv in its place")
            })?;
        }
        Ok(Self { positions, count: headings.len() })
    }

    fn cells<'a>(&self, line: &'a str) -> Option<[&'a str; HEADINGS.len()]> {
        let cells: Vec<&str> = line.splitn(self.count, ':').map(str::trim).collect();
        (cells.len() == self.count).then(|| self.positions.map(|position| cells[position]))
    }
}

pub(crate) fn parse(text: &str) -> Result<Recording, LineError> {
    super::expect_end_mark(text)?;
    let (mut rows, mut switch, mut columns) = (Vec::new(), None, None);
    for (number, line) in lines::numbered(text) {
        let unreadable =
            |cure: &str| LineError::new(number, format!("cannot read {:?}: {cure}", excerpt(line)));
        if is_start(line) {
            columns = Some(Columns::new(line).map_err(|why| LineError::new(number, why))?);
        } else if line.starts_with('"') {
            let cure = "a switch's line looks like \"leaf\", Mellanox, 0x2c9, LID 3";
            switch = Some(switch_line(line).ok_or_else(|| unreadable(cure))?);
        } else if let Some(columns) = &columns
            && is_row(line)
        {
            let switch = switch.ok_or_else(|| unreadable("its switch's line is missing above"))?;
            let row = columns.cells(line).and_then(|cells| row(number, switch, cells));
            rows.push(row.ok_or_else(|| unreadable("if it was wrapped, join its halves"))?);
        }
    }
    if rows.is_empty() {
        return Err(lines::truncated(lines::last(text), "it ends before the first port"));
    }
    let is_an_excerpt = number_far_ports(&mut rows)?;
    port_list::merge_adapters(&mut rows);
    let mut listed = port_list::assemble(&rows)?;
    if let Some(line) = is_an_excerpt {
        listed.topology.is_partial = true;
        let how = "the table of the switch at this cable's far end lacks it";
        listed.warnings.push(port_list::excerpt_warning(line, how));
    }
    Ok(Recording {
        time: super::time_in_heading(text),
        warnings: listed.warnings,
        ..Recording::new(listed.topology)
    })
}

/// Whether its second cell is a port's number.
fn is_row(line: &str) -> bool {
    let mut cells = line.split(':').map(str::trim);
    cells.next().is_some_and(|label| !label.contains([' ', '#']))
        && cells.next().is_some_and(|number| number.parse::<u8>().is_ok())
}

/// `"leaf", Mellanox, 0x2c9, LID 3`.
fn switch_line(line: &str) -> Option<End<'_>> {
    let (name, rest) = line.strip_prefix('"')?.rsplit_once('"')?;
    let mut cells = rest.split(',').map(str::trim);
    let guid = Guid(lines::number(cells.find(|cell| cell.starts_with("0x"))?)?);
    let lid = cells.find_map(|cell| lines::number(cell.strip_prefix("LID")?.trim()))?;
    Some(End { description: Some(name), ..End::new(NodeKind::Switch, guid, 0, lid) })
}

/// The far end has its label, and as yet no number or kind.
fn row<'a>(line: usize, switch: End<'a>, cells: [&'a str; HEADINGS.len()]) -> Option<Row<'a>> {
    let [label, number, state, width, speed, far_guid, far_label, far_lid, far_name] = cells;
    let near = End { number: number.parse().ok()?, panel: Some(label), ..switch };
    let state = match state {
        "ACT" => Some(LinkState::Active),
        "ARM" => Some(LinkState::Armed),
        "INI" | "INIT" => Some(LinkState::Initialize),
        "DOWN" => Some(LinkState::Down),
        _ => None,
    };
    let width = width.strip_suffix(['x', 'X']).and_then(|width| width.parse().ok());
    let rate = width
        .filter(|width| LinkRate::WIDTHS.contains(width))
        .zip(super::lane_speed(speed))
        .map(|(width, speed)| LinkRate { width, speed });
    let mut row = Row { state, ..Row::new(line, near, None, rate) };
    if !far_guid.is_empty() {
        let far = End::new(NodeKind::Host, far_guid.parse().ok()?, 0, lines::number(far_lid)?);
        let description = Some(far_name.strip_prefix('"')?.strip_suffix('"')?);
        row.far = Some(End { description, panel: Some(far_label), ..far });
    }
    Some(row)
}

/// Turns the far ends' labels into numbers. Gives the first line whose far end is a switch that
/// does not list the port, and such a port is left out if its label is no number.
fn number_far_ports(rows: &mut [Row<'_>]) -> Result<Option<usize>, LineError> {
    let numbers: FxHashMap<(Guid, Option<&str>), u8> =
        rows.iter().map(|row| ((row.near.node_guid, row.near.panel), row.near.number)).collect();
    let switches: FxHashMap<Guid, NodeKind> =
        rows.iter().map(|row| (row.near.node_guid, NodeKind::Switch)).collect();
    port_list::settle_kinds(rows, &switches);
    let mut first_unlisted = None;
    for row in rows {
        let Some(far) = &mut row.far else { continue };
        let label = far.panel.unwrap_or_default();
        if let Some(number) = numbers.get(&(far.node_guid, far.panel)) {
            far.number = *number;
        } else if far.kind == NodeKind::Switch {
            first_unlisted.get_or_insert(row.line);
            match label.parse() {
                Ok(number) => far.number = number,
                Err(_) => row.far = None,
            }
        } else {
            // An adapter's label is its PCI address, and ends in the port's number.
            let number = label.rsplit(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
            far.number = number.parse().map_err(|_| {
                let cure = "give ibdiagnet2.db_csv in its place";
                LineError::new(row.line, format!("{:?} names no port; {cure}", excerpt(label)))
            })?;
        }
    }
    Ok(first_unlisted)
}
