//! An Excel workbook (`.xlsx`): the cables of each sheet that has the headings of a plan.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Cursor, Read};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use csv::StringRecord;
use fabwatch_model::Plan;
use fabwatch_model::text::excerpt;
use zip::ZipArchive;

use super::table::{Layout, Table};
use super::{MAX_NAME_BYTES, Parsed};
use crate::LineError;

/// The first bytes of a zip archive, which a workbook is.
pub(crate) const MARK: &[u8] = b"PK\x03\x04";
const PACKED_MIB: u64 = 64;
const UNPACKED_MIB: u64 = 256;
const MAX_SHEETS: usize = 256;
/// In all sheets. A shared text or a merged range takes few bytes of the file for many cells.
const MAX_CELLS: usize = 2_000_000;
/// Columns further right are not read.
const COLUMNS: u32 = 256;
/// Words in the name of a sheet whose cables are those of another network.
const OTHER_NETWORKS: [&str; 6] = ["eth", "ethernet", "oob", "nvlink", "power", "console"];
const OUR_NETWORKS: [&str; 4] = ["ib", "infiniband", "opa", "omni"];

#[derive(Debug, thiserror::Error)]
pub enum WorkbookError {
    #[error("cannot read it")]
    Io(#[from] io::Error),
    #[error(
        "it is a zip archive but no .xlsx workbook; unpack it, or save the sheet as CSV or .xlsx"
    )]
    OtherArchive,
    #[error("the workbook or archive is truncated or damaged ({0}); copy or save it again")]
    Damaged(String),
    #[error("the workbook is beyond the limit of {0}; save the sheets with cables by themselves")]
    TooLarge(String),
    #[error(
        "no sheet of the workbook ({0}) is a plan; head the columns as in Device, Port, Peer, Peer port"
    )]
    NoPlan(String),
    #[error(transparent)]
    Line(#[from] LineError),
}

fn damaged(cause: impl Display) -> WorkbookError {
    WorkbookError::Damaged(excerpt(&cause.to_string()))
}

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

/// The cells that are not empty, by row and column from 0.
#[derive(Default)]
struct Cells(BTreeMap<(u32, u32), String>);

impl Cells {
    /// The rows that are not empty, each with its number as Excel shows it.
    fn rows(&self) -> impl Iterator<Item = (usize, StringRecord)> {
        let mut cells = self.0.iter().peekable();
        std::iter::from_fn(move || {
            let (number, _) = *cells.peek()?.0;
            let mut row = StringRecord::new();
            while let Some(((_, column), text)) = cells.next_if(|((at, _), _)| *at == number) {
                while row.len() < *column as usize {
                    row.push_field("");
                }
                row.push_field(text);
            }
            Some((number as usize + 1, row))
        })
    }
}

pub(crate) fn read(input: impl Read) -> Result<Parsed, WorkbookError> {
    let mut bytes = Vec::new();
    input.take((PACKED_MIB << 20) + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > PACKED_MIB << 20 {
        return Err(WorkbookError::TooLarge(format!("{PACKED_MIB} MiB")));
    }
    check_archive(&bytes, UNPACKED_MIB)?;
    let mut workbook = Workbook::new(Cursor::new(&bytes[..])).map_err(damaged)?;
    let mut listed = workbook.sheets_metadata().to_vec();
    listed.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    if listed.len() > MAX_SHEETS {
        return Err(WorkbookError::TooLarge(format!("{MAX_SHEETS} sheets")));
    }
    let (mut sheets, mut cells_left) = (Vec::new(), MAX_CELLS);
    for sheet in &listed {
        let cells = read_cells(&mut workbook, &sheet.name, &mut cells_left)?;
        let layout = Layout::of_headings(cells.rows());
        sheets.push((sheet, cells, layout));
    }
    // Beside a sheet with headings, four columns without any are more likely an inventory.
    let has_headings = sheets.iter().any(|(.., layout)| layout.is_some());

    let (mut plan, mut warnings) = (Plan::default(), Vec::new());
    for (sheet, cells, mut layout) in sheets {
        if !has_headings {
            layout = Layout::of_cables(cells.rows());
        }
        let name = excerpt(&sheet.name);
        let passed_over =
            |why| LineError::new(1, format!("the sheet {name:?} is passed over: {why}"));
        match layout {
            None if cells.0.is_empty() => {}
            None => warnings.push(passed_over("it has no headings of two devices and a port")),
            Some(_) if sheet.visible != SheetVisible::Visible => {
                warnings.push(passed_over("it is hidden"));
            }
            Some(_) if is_of_other_network(&name) => {
                warnings.push(passed_over("its name is that of another network"));
            }
            Some(layout) => {
                let first_line = layout.line;
                let mut table = Table::new(layout, Some(name.into()), &mut plan, &mut warnings);
                for (line, row) in cells.rows().skip_while(|(line, _)| *line < first_line) {
                    table.read(line, &row)?;
                }
                if let Err(no_cable) = table.finish() {
                    warnings.push(no_cable);
                }
            }
        }
    }
    if plan.cables.is_empty() {
        let reasons: Vec<&str> = warnings.iter().take(3).map(|it| &*it.message).collect();
        let reasons =
            if reasons.is_empty() { "all are empty".to_owned() } else { reasons.join("; ") };
        return Err(WorkbookError::NoPlan(reasons));
    }
    Ok(super::with_faulty_cells(plan, warnings))
}

/// Unpacks every part without keeping it, since the sizes that an archive states may be false.
fn check_archive(bytes: &[u8], limit_mib: u64) -> Result<(), WorkbookError> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    if archive.index_for_name("xl/workbook.xml").is_none() {
        return Err(WorkbookError::OtherArchive);
    }
    let mut bytes_left = limit_mib << 20;
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(damaged)?.take(bytes_left + 1);
        let size = io::copy(&mut part, &mut io::sink()).map_err(damaged)?;
        bytes_left = bytes_left
            .checked_sub(size)
            .ok_or_else(|| WorkbookError::TooLarge(format!("{limit_mib} MiB unpacked")))?;
    }
    Ok(())
}

/// Reads cell by cell: calamine's ranges take memory for every empty cell between two far corners.
fn read_cells(
    workbook: &mut Workbook<'_>,
    sheet: &str,
    cells_left: &mut usize,
) -> Result<Cells, WorkbookError> {
    let mut cells = Cells::default();
    let mut insert = |cells: &mut Cells, place, text| {
        *cells_left = cells_left
            .checked_sub(1)
            .ok_or_else(|| WorkbookError::TooLarge(format!("{MAX_CELLS} cells")))?;
        cells.0.insert(place, text);
        Ok::<_, WorkbookError>(())
    };
    let merged = workbook.merge_cells_by_sheet_name(sheet).map_err(damaged)?;
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    while let Some(cell) = reader.next_cell_with_formula_metadata().map_err(damaged)? {
        let text = match cell.value {
            // A script can write a formula, but only a spreadsheet computes it.
            DataRef::Empty if cell.formula.is_some() => "=…".to_owned(),
            value => text_of(&value),
        };
        if !text.is_empty() && cell.pos.1 < COLUMNS {
            insert(&mut cells, cell.pos, text)?;
        }
    }
    // A merged cell stands in each of its rows. One that spans columns is a title or a group.
    let last_row = cells.0.last_key_value().map_or(0, |((row, _), _)| *row);
    for range in merged.iter().filter(|range| range.start.1 == range.end.1) {
        let Some(text) = cells.0.get(&range.start).cloned() else { continue };
        for row in range.start.0..range.end.0.min(last_row) {
            insert(&mut cells, (row + 1, range.start.1), text.clone())?;
        }
    }
    Ok(cells)
}

fn text_of(value: &DataRef<'_>) -> String {
    // What is left of a long text is still too long for a name, and is refused as one.
    let shortened = |text: &str| {
        let text = text.trim();
        text[..text.ceil_char_boundary(MAX_NAME_BYTES + 1)].to_owned()
    };
    match value {
        DataRef::Empty => String::new(),
        DataRef::SharedString(text) => shortened(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            shortened(text)
        }
        DataRef::Int(number) => number.to_string(),
        // A float this large has lost digits, and must not pass for a GUID.
        DataRef::Float(number) if number.abs() >= 1e15 => format!("{number:.5e}"),
        DataRef::Float(number) => shortened(&number.to_string()),
        DataRef::Bool(value) => value.to_string(),
        DataRef::Error(error) => error.to_string(),
        // The order in which its numbers were typed depends on the typist's region.
        DataRef::DateTime(date) => {
            let (year, month, day, ..) = date.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02}")
        }
    }
}

fn is_of_other_network(sheet: &str) -> bool {
    let name = sheet.to_ascii_lowercase();
    let has = |words: &[&str]| {
        name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| words.contains(&word))
    };
    has(&OTHER_NETWORKS) && !has(&OUR_NETWORKS)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use zip::write::{SimpleFileOptions, ZipWriter};

    use super::*;

    fn archive(name: &str, contents: &[u8]) -> Vec<u8> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default().compression_level(Some(1));
        writer.start_file(name, options).unwrap();
        writer.write_all(contents).unwrap();
        writer.finish().unwrap().into_inner()
    }

    #[test]
    fn an_archive_is_measured_by_what_it_unpacks_to() {
        let packed = archive("xl/workbook.xml", &vec![b' '; (1 << 20) + 1]);
        assert!(check_archive(&packed, 2).is_ok());
        assert!(matches!(check_archive(&packed, 1), Err(WorkbookError::TooLarge(_))));
        assert!(matches!(read(&packed[..packed.len() / 2]), Err(WorkbookError::Damaged(_))));
        assert!(matches!(read(&archive("a.csv", b"a")[..]), Err(WorkbookError::OtherArchive)));
    }
}
