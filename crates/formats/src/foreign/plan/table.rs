//! The rows of a spreadsheet as cables, under headings that say which column is what.

use std::sync::Arc;

use csv::StringRecord;
use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{Guid, NodeKind, Plan, PlannedCable, PlannedEnd, PortColumn, Technology};

use super::columns::{Columns, Role, heading_key};
use crate::LineError;
use crate::lines::squashed;

/// Title rows come before the headings, but not this many.
const ROWS_SEARCHED: usize = 100;
/// What people write where there is nothing.
const BLANKS: [&str; 7] = ["-", "--", "\u{2013}", "\u{2014}", "n/a", "none", "null"];
/// What people write as the far end of a port without a cable.
const NO_DEVICE: [&str; 7] = ["spare", "unused", "empty", "free", "reserved", "not used", "nc"];
/// How the protocol, type or status of a cable begins if it is none of the fabric's.
const OTHER_CABLES: [&str; 13] = [
    "eth",
    "nvlink",
    "power",
    "console",
    "usb",
    "cat3",
    "cat5",
    "cat6",
    "cat7",
    "cat8",
    "decommissioning",
    "dcimpower",
    "dcimconsole",
];

/// Where a table begins, and what its columns are.
pub(super) struct Layout {
    pub(super) columns: Columns,
    /// The line of the headings, or of the first cable if there are none.
    pub(super) line: usize,
    /// The keys of the row above the headings, and of the headings.
    headings: Option<[Vec<String>; 2]>,
}

impl Layout {
    pub(super) fn of_headings(rows: impl Iterator<Item = (usize, StringRecord)>) -> Option<Self> {
        let mut above = Vec::new();
        for (line, row) in rows.take(ROWS_SEARCHED) {
            let cells: Vec<String> = row.iter().map(heading_key).collect();
            if let Some(columns) = Columns::of_headings(&above, &cells) {
                return Some(Self { columns, line, headings: Some([above, cells]) });
            }
            above = cells;
        }
        None
    }

    /// For a table without headings.
    pub(super) fn of_cables(rows: impl Iterator<Item = (usize, StringRecord)>) -> Option<Self> {
        rows.take(ROWS_SEARCHED).find_map(|(line, row)| {
            let columns = Columns::of_cable(&row.iter().collect::<Vec<_>>())?;
            Some(Self { columns, line, headings: None })
        })
    }
}

/// Adds the cables of one table to a plan.
pub(super) struct Table<'a> {
    layout: Layout,
    sheet: Option<Arc<str>>,
    plan: &'a mut Plan,
    warnings: &'a mut Vec<LineError>,
    /// The device that was last named at each end.
    above: [Option<PlannedEnd>; 2],
    has_cable: bool,
    /// The first line of the cables of other networks, and their number.
    other_cables: Option<(usize, usize)>,
}

impl<'a> Table<'a> {
    pub(super) fn new(
        layout: Layout,
        sheet: Option<Arc<str>>,
        plan: &'a mut Plan,
        warnings: &'a mut Vec<LineError>,
    ) -> Self {
        if layout.headings.is_none() && layout.columns.rate.is_some() {
            plan.technology = Some(Technology::OmniPath);
        }
        let above = [None, None];
        Self { layout, sheet, plan, warnings, above, has_cable: false, other_cables: None }
    }

    /// Takes the rows from the layout's line on, and says of each whether it was a cable.
    pub(super) fn read(&mut self, line: usize, row: &StringRecord) -> Result<bool, LineError> {
        let narrowed = row.as_slice().contains(is_full_width).then(|| narrowed(row));
        let row = narrowed.as_ref().unwrap_or(row);
        // `Xrow` marks the sample row of Omni-Path's template.
        let is_comment = row.get(0).is_some_and(|first| first.starts_with("# ") || first == "Xrow");
        if is_comment || self.read_headings(line, row) {
            return Ok(false);
        }
        let mut ends = [self.end(row, 0), self.end(row, 1)];
        for (index, end) in ends.iter_mut().enumerate() {
            let text = cell(row, self.layout.columns.get(index, Role::Guid));
            end.guid = guid(text).map_err(|message| self.error(line, message))?;
        }
        self.fill_from_above(row, &mut ends);
        if self.is_other_cable(row) {
            self.other_cables.get_or_insert((line, 0)).1 += 1;
            return Ok(false);
        }
        let has_port = ends.iter().any(|end| !end.port.is_empty());
        // An end whose device is missing beside its port is a fault of the cable's.
        match ends.each_ref().map(|end| is_named(end) || !end.port.is_empty()) {
            [true, true] if ends.iter().any(is_named) => {}
            _ => {
                if let Some(end) = ends.iter().find(|end| is_named(end))
                    && has_port
                {
                    let name = excerpt(&end.device_label());
                    self.warn(
                        line,
                        format!("this row has {name:?} but no other end, so it is ignored"),
                    );
                }
                return Ok(false);
            }
        }
        if !ends.iter().any(|end| has_digit(&end.port)) {
            let [a, b] = ends.each_ref().map(|end| excerpt(&end.device));
            let cure = "write one such as 7, P7 or 1/4/1";
            self.warn(line, format!("the cable from {a:?} to {b:?} has no port number; {cure}"));
        }
        let columns = &self.layout.columns;
        let label = Some(cell(row, columns.label)).filter(|text| !text.is_empty()).map(excerpt);
        let sheet = self.sheet.clone();
        let mut cable = PlannedCable { ends, label, line, sheet, ..PlannedCable::default() };
        let [rate, width] = [columns.rate, columns.width].map(|at| plain_number(cell(row, at)));
        super::set_rate(&mut cable, &rate, &width);
        super::add(self.plan, cable).map_err(|message| self.error(line, message))?;
        self.has_cable = true;
        Ok(true)
    }

    /// Fails if the table had no cable.
    pub(super) fn finish(mut self) -> Result<(), LineError> {
        if let Some((line, count)) = self.other_cables {
            let rows = counted(count, "row");
            let kinds = "Ethernet, NVLink, power, consoles or cables that are being removed";
            let message = format!("passed over {rows} from here on, for {kinds}");
            if !self.has_cable {
                return Err(self.error(line, format!("{message}; no other row has a cable")));
            }
            self.warn(line, message);
        }
        if !self.has_cable {
            let message = "no row under these headings names two devices; check the columns";
            return Err(self.error(self.layout.line, message.to_owned()));
        }
        Ok(())
    }

    fn error(&self, line: usize, message: String) -> LineError {
        super::line_error(self.sheet.as_deref(), line, message)
    }

    fn warn(&mut self, line: usize, message: String) {
        if self.warnings.len() < super::MAX_CABLES {
            let warning = self.error(line, message);
            self.warnings.push(warning);
        }
    }

    /// Whether `row` repeats the headings, or heads another table. If it does, that table's columns
    /// apply from here on.
    fn read_headings(&mut self, line: usize, row: &StringRecord) -> bool {
        let Some(headings) = &self.layout.headings else { return false };
        let columns = &self.layout.columns;
        if line == self.layout.line {
            return true;
        }
        for column in [0, 1].into_iter().filter_map(|end| columns.get(end, Role::Port)) {
            let port = cell(row, Some(column));
            if has_digit(port) && headings[1].get(column) != Some(&heading_key(port)) {
                return false;
            }
        }
        let cells: Vec<String> = row.iter().map(heading_key).collect();
        if headings.contains(&cells) {
            return true;
        }
        // `node1,port1,switch2,port2` is a cable, though it reads as headings too.
        if cells.iter().any(|cell| has_digit(cell)) {
            return false;
        }
        let Some(columns) = Columns::of_headings(&[], &cells) else { return false };
        self.layout = Layout { columns, line, headings: Some([Vec::new(), cells]) };
        self.above = [None, None];
        true
    }

    fn end(&self, row: &StringRecord, index: usize) -> PlannedEnd {
        let columns = &self.layout.columns;
        let cell = |role| cell(row, columns.get(index, role));
        let mut device = cell(Role::Device).to_owned();
        if is_chip(cell(Role::Chip)) {
            device = format!("{device} {}", cell(Role::Chip));
        }
        if is_one_of(&device, &NO_DEVICE) {
            return PlannedEnd::default();
        }
        let (adapter, port) = (cell(Role::Adapter), cell(Role::Port));
        // NetBox gives the type of a termination, and calls one `Front Port 1` or `Rear 1`.
        let is_patch_panel = [cell(Role::Kind), port].into_iter().any(|text| {
            let text = text.trim_start_matches("dcim.").to_ascii_lowercase();
            let rest = text.strip_prefix("front").or(text.strip_prefix("rear"));
            rest.is_some_and(|rest| !rest.starts_with("end"))
        });
        let has_column = |role| columns.get(index, role).is_some();
        let column = if is_patch_panel {
            PortColumn::PatchPanel
        } else if !adapter.is_empty()
            || (columns.counts_adapters[index] && !has_column(Role::Adapter))
        {
            PortColumn::Adapter
        } else if has_column(Role::Port) || has_column(Role::Adapter) {
            PortColumn::Port
        } else {
            PortColumn::Absent
        };
        let port = match (adapter, port) {
            ("", part) | (part, "") => plain_number(part),
            (adapter, port) => format!("{adapter}/{port}"),
        };
        let headed_kind = columns.is_switch[index].then_some(NodeKind::Switch);
        let kind = super::kind(cell(Role::Kind)).or(headed_kind);
        PlannedEnd { device, guid: None, kind, port, column }
    }

    /// A merged cell is saved in its first row only, so an empty device beside a port is the device
    /// above.
    fn fill_from_above(&mut self, row: &StringRecord, ends: &mut [PlannedEnd; 2]) {
        let is_present = ends.each_ref().map(|end| is_named(end) || !end.port.is_empty());
        for (index, end) in ends.iter_mut().enumerate() {
            let written = self.layout.columns.get(index, Role::Device).and_then(|at| row.get(at));
            if is_named(end) {
                self.above[index] = Some(end.clone());
            } else if let Some(above) = &self.above[index]
                && is_present == [true, true]
                && written.is_none_or(str::is_empty)
            {
                end.device.clone_from(&above.device);
                end.guid = above.guid;
                end.kind = above.kind;
            }
        }
    }

    fn is_other_cable(&self, row: &StringRecord) -> bool {
        let columns = &self.layout.columns;
        let kinds = [0, 1].into_iter().filter_map(|end| columns.get(end, Role::Kind));
        kinds.chain(columns.descriptions.iter().copied()).any(|column| {
            let text = squashed(cell(row, Some(column)));
            OTHER_CABLES.iter().any(|word| text.starts_with(word))
        })
    }
}

/// The text of a cell, without the guards that keep a spreadsheet from converting it.
fn cell(row: &StringRecord, column: Option<usize>) -> &str {
    let text = column.and_then(|column| row.get(column)).unwrap_or_default();
    let quoted = text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    let text = quoted.or(text.strip_prefix('\'')).unwrap_or(text).trim();
    if is_one_of(text, &BLANKS) { "" } else { text }
}

/// East Asian keyboards type these forms of ASCII's characters.
fn is_full_width(c: char) -> bool {
    ('\u{FF01}'..='\u{FF5E}').contains(&c)
}

fn narrowed(row: &StringRecord) -> StringRecord {
    let narrow = |c: char| match char::from_u32(u32::from(c).wrapping_sub(0xFEE0)) {
        Some(ascii) if is_full_width(c) => ascii,
        _ => c,
    };
    row.iter().map(|cell| cell.chars().map(narrow).collect::<String>()).collect()
}

fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// `400000` for `4.00E+05`, as a column in scientific format is saved.
fn plain_number(text: &str) -> String {
    match text.contains("E+").then(|| text.replace(',', ".").parse::<f64>()) {
        Some(Ok(number)) if number.abs() < 1e12 => number.to_string(),
        _ => text.to_owned(),
    }
}

fn is_named(end: &PlannedEnd) -> bool {
    !end.device.is_empty() || end.guid.is_some()
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// `L108A` or `S203B`: a leaf's or a spine's chip in an Omni-Path director.
fn is_chip(text: &str) -> bool {
    matches!(text.as_bytes(), [b'L' | b'S', b'1' | b'2', b'0'..=b'9', b'0'..=b'9', b'A' | b'B'])
}

fn guid(text: &str) -> Result<Option<Guid>, String> {
    if text.is_empty() {
        return Ok(None);
    }
    text.parse().map(Some).map_err(|error| format!("{error}, in a cell formatted as text"))
}
