//! DuckDB's views of a history.

use std::path::Path;

use fabwatch_model::{Counter, CounterSet};

use crate::directory::{Directory, Folder};
use crate::samples::{EXTRA, FLAGS, LESS_ALL, STEP, UNTIMED, VOIDING_FLAGS, whole_of};

const FINDINGS_VIEW: &str = "CREATE OR REPLACE VIEW findings AS
SELECT * EXCLUDE (carried) FROM read_parquet('{root}/findings/*.parquet', union_by_name = true)
WHERE NOT carried;
";

/// Statements that make the views of the history in `root`.
pub fn duckdb_views(root: &Path) -> String {
    // A pattern that matches no file is an error to DuckDB.
    let files = Directory::open(root).and_then(|directory| directory.numbered(Folder::Findings));
    let has_findings = files.is_ok_and(|files| !files.is_empty());
    let each = |line: fn(Counter) -> String| Counter::ALL.map(line).join(",\n    ");
    let flags = FLAGS.map(|flag| format!("NULL::VARCHAR AS {flag}")).join(", ");
    // A pattern's special characters are plain between brackets.
    let plain = |c: char| if "*?[".contains(c) { format!("[{c}]") } else { c.to_string() };
    let root: String = root.to_string_lossy().replace('\'', "''").chars().map(plain).collect();
    include_str!("views.sql")
        .replace("{findings}", if has_findings { FINDINGS_VIEW } else { "" })
        .replace("{absent}", &format!("{flags},\n    {}", each(absent)))
        .replace("{flags}", &FLAGS.join(", "))
        .replace("{voiding}", &format!("{}, {UNTIMED}", FLAGS[..VOIDING_FLAGS].join(", ")))
        .replace("{shares}", &shares())
        .replace("{rates}", &each(rate))
        .replace("{totals}", &each(total))
        .replace("{root}", &root)
}

/// A file has only the columns that it needs.
fn absent(counter: Counter) -> String {
    let own = if whole_of(counter.name()).is_some() { LESS_ALL } else { "" };
    [own, STEP, EXTRA]
        .map(|suffix| format!("NULL::BIGINT AS {}{suffix}", counter.name()))
        .join(", ")
}

fn shares() -> String {
    let share = |counter: Counter| {
        let (name, whole) = (counter.name(), whole_of(counter.name())?);
        Some(format!("{name}{LESS_ALL} + coalesce({whole}, 0) AS {name}"))
    };
    Counter::ALL.into_iter().filter_map(share).collect::<Vec<_>>().join(",\n    ")
}

fn rate(counter: Counter) -> String {
    let (name, rate) = (counter.name(), counter.rate_name());
    let unit = if CounterSet::DATA.contains(counter) { " * bytes_per_count" } else { "" };
    format!(
        "CASE WHEN NOT contains(voided, ' {name} ') THEN 1e6 * {name}{unit} \
         / (span_us + coalesce({name}{EXTRA}, 0)) END AS {rate}_per_second"
    )
}

fn total(counter: Counter) -> String {
    let name = counter.name();
    format!(
        "CASE WHEN coalesce({name}, {name}{STEP}) IS NOT NULL THEN \
         fabwatch_wrap(coalesce(sum({name}) OVER so_far, 0) + coalesce(sum({name}{STEP}) OVER so_far, 0)) \
         END AS {name}_total"
    )
}
