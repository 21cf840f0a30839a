//! The tables of a `db_csv`, each between `START_NAME` and `END_NAME`.

use fabwatch_model::Guid;
use fabwatch_model::text::excerpt;
use rustc_hash::FxHashMap;

use crate::{LineError, lines};

/// The tables that are read. A dump has dozens more.
const WANTED: [&str; 16] = [
    "RUN_INFO",
    "NODES",
    "PORTS",
    "SWITCHES",
    "LINKS",
    "PORT_HIERARCHY_INFO",
    "SM_INFO",
    "PM_INFO",
    "PM_PORT_SAMPLES_CONTROL",
    "CABLE_INFO",
    "NODES_INFO",
    "WARNINGS_FW_CHECK",
    "TEMP_SENSING",
    "EXTENDED_PORT_INFO",
    "PHY_DB16",
    "PKEY",
];

pub(super) struct Sections<'a>(FxHashMap<&'a str, Section<'a>>);

pub(super) struct Section<'a> {
    name: &'a str,
    pub(super) line: usize,
    /// Squashed.
    pub(super) headings: Vec<String>,
    rows: Vec<(usize, &'a str)>,
}

pub(super) struct Row<'s, 'a> {
    pub(super) line: usize,
    headings: &'s [String],
    cells: &'s [&'a str],
}

/// The name after `prefix`, on a line that holds nothing else but a spreadsheet's padding.
pub(crate) fn marker<'a>(line: &'a str, prefix: &str) -> Option<&'a str> {
    let name = line.strip_prefix(prefix)?.trim_end_matches(',');
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-()/ .".contains(&byte);
    (name.bytes().all(is_plain) && !name.is_empty()).then_some(name)
}

impl<'a> Sections<'a> {
    pub(super) fn split(text: &'a str) -> Result<Self, LineError> {
        let mut sections = FxHashMap::default();
        let (mut open, mut awaits_index) = (None::<Section>, false);
        for (number, line) in lines::numbered(text) {
            let Some(section) = &mut open else {
                awaits_index |= line.starts_with("# INDEX_TABLE");
                open = marker(line, "START_").map(|name| Section::new(name, number));
                continue;
            };
            if marker(line, "END_") == Some(section.name) {
                let (name, start) = (section.name, section.line);
                awaits_index &= name != "INDEX_TABLE";
                if let Some(section) = open.take()
                    && WANTED.contains(&name)
                    && sections.insert(name, section).is_some()
                {
                    let cure = "if the file holds two runs of ibdiagnet, keep one";
                    return Err(LineError::new(start, format!("{name} is here twice; {cure}")));
                }
            } else if WANTED.contains(&section.name) {
                section.add(number, line)?;
            }
        }
        match open {
            Some(section) => Err(lines::truncated(
                lines::last(text),
                format_args!("{}, begun on line {}, has no end", section.name, section.line),
            )),
            None if awaits_index => Err(lines::truncated(
                lines::last(text),
                "it ends before the index that its first line announces",
            )),
            None => Ok(Self(sections)),
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Section<'a>> {
        self.0.get(name).filter(|section| !section.rows.is_empty())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }
}

impl<'a> Section<'a> {
    fn new(name: &'a str, line: usize) -> Self {
        Self { name, line, headings: Vec::new(), rows: Vec::new() }
    }

    fn add(&mut self, number: usize, line: &'a str) -> Result<(), LineError> {
        if marker(line, "START_").is_some() {
            let message = format!("END_{} is missing above; save the file again", self.name);
            return Err(LineError::new(number, message));
        } else if line.bytes().all(|byte| byte == b',') || line.starts_with('#') {
        } else if self.headings.is_empty() {
            self.headings = line.trim_end_matches(',').split(',').map(lines::squashed).collect();
        } else {
            self.rows.push((number, line));
        }
        Ok(())
    }

    pub(super) fn find(&self, spellings: &[&str]) -> Option<usize> {
        spellings.iter().find_map(|name| {
            self.headings.iter().position(|heading| heading.eq_ignore_ascii_case(name))
        })
    }

    pub(super) fn column(&self, spellings: &[&str]) -> Result<usize, LineError> {
        self.find(spellings).ok_or_else(|| {
            let message = format!(
                "{} has no column {}; use the file as ibdiagnet wrote it",
                self.name, spellings[0]
            );
            LineError::new(self.line + 1, message)
        })
    }

    /// The columns of a node's GUID and a port's number.
    pub(super) fn port_columns(&self) -> Result<[usize; 2], LineError> {
        Ok([self.column(&["NodeGUID"])?, self.column(&["PortNum", "PortNumber"])?])
    }

    pub(super) fn each(
        &self,
        mut read: impl FnMut(&Row<'_, 'a>) -> Result<(), String>,
    ) -> Result<(), LineError> {
        let (mut cells, count) = (Vec::new(), self.headings.len());
        for (line, text) in &self.rows {
            self.split_row(text, &mut cells);
            let result = if cells.len() < count || cells[count..].iter().any(|c| !c.is_empty()) {
                Err(format!(
                    "this row of {} has {} values for {count} columns; if it was wrapped or edited, copy the file again",
                    self.name,
                    cells.len()
                ))
            } else {
                read(&Row { line: *line, headings: &self.headings, cells: &cells })
            };
            result.map_err(|message| LineError::new(*line, message))?;
        }
        Ok(())
    }

    /// ibdiagnet puts quotes around text, but does not escape those within it.
    fn split_row(&self, mut rest: &'a str, cells: &mut Vec<&'a str>) {
        cells.clear();
        // A node's description is the only text in its row, so it runs to the last quote.
        let is_only_text = self.name == "NODES";
        loop {
            if let Some(quoted) = rest.strip_prefix('"') {
                let end = if is_only_text { quoted.rfind("\",") } else { quoted.find("\",") };
                let Some(end) = end else { return cells.push(quoted.trim_end_matches('"')) };
                cells.push(&quoted[..end]);
                rest = &quoted[end + 2..];
            } else if let Some(end) = rest.bytes().position(|byte| byte == b',') {
                cells.push(rest[..end].trim_ascii());
                rest = &rest[end + 1..];
            } else {
                return cells.push(rest.trim_ascii());
            }
        }
    }
}

impl<'a> Row<'_, 'a> {
    pub(super) fn text(&self, column: usize) -> &'a str {
        self.cells[column]
    }

    pub(super) fn number<T: TryFrom<u64>>(&self, column: usize) -> Result<T, String> {
        lines::number(self.text(column)).ok_or_else(|| {
            format!(
                "{:?} cannot be a value of {}; use the file as ibdiagnet wrote it, not as a spreadsheet saved it",
                excerpt(self.text(column)),
                self.headings[column]
            )
        })
    }

    /// `None` if there is no such column, or the device lacks the value.
    pub(super) fn optional<T: TryFrom<u64>>(
        &self,
        column: Option<usize>,
    ) -> Result<Option<T>, String> {
        const LACKING: [&str; 7] =
            ["-1", "N/A", "NA", "", "ERR", "0xfffffffffffffffe", "18446744073709551614"];
        let is_lacking = |text: &str| LACKING.iter().any(|word| word.eq_ignore_ascii_case(text));
        column.filter(|at| !is_lacking(self.text(*at))).map(|at| self.number(at)).transpose()
    }

    pub(super) fn guid(&self, column: usize) -> Result<Guid, String> {
        self.number(column).map(Guid)
    }
}
