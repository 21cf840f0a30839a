//! infiniband-diags' node name map: on each line a node's or a port's GUID and a name, quoted or not.

use fabwatch_model::Guid;
use fabwatch_model::text::excerpt;
use rustc_hash::FxHashMap;

use crate::LineError;

pub const LIMIT_MIB: u64 = 64;
const MAX_NAME_BYTES: usize = 256;

#[derive(Debug, Default)]
pub struct NameMap {
    pub names: FxHashMap<Guid, String>,
    /// Lines that infiniband-diags would pass over too.
    pub warnings: Vec<LineError>,
}

pub fn parse(text: &str) -> Result<NameMap, LineError> {
    let mut map = NameMap::default();
    for (line, content) in (1..).zip(text.lines().map(str::trim)) {
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        let at_line = |message: String| LineError { line, message };
        let (guid, rest) = content.split_at(
            content
                .find(|c: char| c.is_whitespace() || c == '"' || c == '#')
                .unwrap_or(content.len()),
        );
        // Without its prefix, a short number could as well be decimal.
        let is_hex = guid.len() >= 16 || guid.to_ascii_lowercase().starts_with("0x");
        let parsed = if is_hex { guid.parse::<Guid>().ok() } else { None };
        let guid = parsed.ok_or_else(|| {
            at_line(format!(
                "{:?} is not a GUID; write each line as 0x0002c9030004e938 \"name\"",
                excerpt(guid)
            ))
        })?;
        let name = match rest.trim_start().strip_prefix('"') {
            Some(quoted) => {
                quoted
                    .split_once('"')
                    .ok_or_else(|| {
                        at_line("the name's closing quote is missing; add it".to_owned())
                    })?
                    .0
            }
            None => rest.split('#').next().unwrap_or_default().trim(),
        };
        if name.len() > MAX_NAME_BYTES {
            return Err(at_line(format!("a name has at most {MAX_NAME_BYTES} bytes; shorten it")));
        }
        if name.is_empty() {
            map.warnings.push(at_line(format!("{guid} has no name, so the line is ignored")));
        } else if map.names.entry(guid).or_insert_with(|| name.to_owned()) != name {
            map.warnings.push(at_line(format!(
                "{guid} was named on an earlier line, so this one is ignored"
            )));
        }
    }
    Ok(map)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_comments_and_nameless_lines() {
        let map = parse("# rack 1\n0x1\tedge(a)\n 0x2 edge2 # spare\n0x3 \"core #1\" # new\n0x4 # lost\n0x1 other\n0002C9030004E938 \"x\"").unwrap();
        let name = |guid| map.names.get(&Guid(guid)).map(String::as_str);
        assert_eq!(
            [1, 2, 3, 4, 0x2_c903_0004_e938].map(name),
            [Some("edge(a)"), Some("edge2"), Some("core #1"), None, Some("x")]
        );
        assert_eq!(map.warnings.iter().map(|warning| warning.line).collect::<Vec<_>>(), [5, 6]);
    }

    #[test]
    fn a_bad_line_is_named() {
        for text in ["\nedge 0x1", "\n0x1 \"edge", "\n17 edge", "\n0x1,edge"] {
            assert_eq!(parse(text).unwrap_err().line, 2, "{text}");
        }
    }
}
