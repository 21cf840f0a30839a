//! `ibnetdiscover --ports`: a row for each port, which gives an adapter's port GUID for its own.

use fabwatch_model::NodeKind;
use fabwatch_model::text::excerpt;

use crate::foreign::port_list::{self, End, Row};
use crate::{LineError, Recording, lines};

pub(crate) fn is_row(line: &str) -> bool {
    let mut words = line.split_whitespace();
    words.next().and_then(kind).is_some()
        && words.next().is_some_and(|lid| lid.bytes().all(|byte| byte.is_ascii_digit()))
}

/// What `--show` prints as the discovery goes.
pub(crate) fn is_progress(line: &str) -> bool {
    line.starts_with("DR path") && line.contains(" -> ")
}

pub(crate) fn parse(text: &str) -> Result<Recording, LineError> {
    let (mut rows, mut is_whole_run) = (Vec::new(), false);
    let unfinished = lines::unfinished(text);
    for (number, line) in lines::numbered(text) {
        is_whole_run |= is_progress(line);
        if is_row(line) {
            let mut row = row(number, line).ok_or_else(|| {
                let cure = "a row looks like SW 3 1 0x2c9 4x EDR - CA 4 1 0x2ca ( 'leaf' - 'host' ); if it was wrapped, join its halves";
                LineError::new(number, format!("cannot read {:?}: {cure}", excerpt(line)))
            })?;
            if row.far.is_none() {
                // What an empty port claims is left over from its last link, or made up.
                row.rate = None;
                if !line.ends_with('\'') && unfinished == Some(number) {
                    return Err(lines::truncated(number, "it ends in the middle of this line"));
                }
            }
            rows.push(row);
        }
    }
    if rows.is_empty() {
        return Err(lines::truncated(lines::last(text), "it ends before the first port"));
    }
    port_list::merge_adapters(&mut rows);
    let mut listed = port_list::assemble(&rows)?;
    match listed.one_sidedness() {
        Some((line, how)) if is_whole_run => return Err(lines::truncated(line, how)),
        // People keep the rows that they want, as with `grep ^CA`.
        Some((line, how)) => {
            listed.topology.is_partial = true;
            listed.warnings.push(port_list::excerpt_warning(line, &how));
        }
        None => {}
    }
    Ok(Recording { warnings: listed.warnings, ..Recording::new(listed.topology) })
}

fn kind(word: &str) -> Option<NodeKind> {
    match word {
        "SW" => Some(NodeKind::Switch),
        "CA" => Some(NodeKind::Host),
        "RT" => Some(NodeKind::Router),
        _ => None,
    }
}

fn word<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start();
    let (word, after) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    *rest = after.trim_start();
    (!word.is_empty()).then_some(word)
}

fn end<'a>(rest: &mut &str) -> Option<End<'a>> {
    let (kind, lid) = (kind(word(rest)?)?, word(rest)?.parse().ok()?);
    let number = word(rest)?.parse().ok()?;
    Some(End::new(kind, word(rest)?.parse().ok()?, number, lid))
}

fn row(line: usize, mut rest: &str) -> Option<Row<'_>> {
    let mut near = end(&mut rest)?;
    let rate = format!("{}{}", word(&mut rest)?, word(&mut rest)?).parse().ok();
    let Some(mut rest) = rest.strip_prefix('-') else {
        let name = rest.strip_prefix('\'').map_or(Some(rest), |name| name.strip_suffix('\''))?;
        if !rest.is_empty() {
            near.description = Some(name);
        }
        return Some(Row::new(line, near, None, rate));
    };
    let mut far = end(&mut rest)?;
    let names = rest.strip_prefix('(')?.strip_suffix(')')?.trim();
    let (near_name, far_name) =
        names.strip_prefix('\'')?.strip_suffix('\'')?.split_once("' - '")?;
    near.description = Some(near_name);
    far.description = Some(far_name);
    Some(Row::new(line, near, Some(far), rate))
}
