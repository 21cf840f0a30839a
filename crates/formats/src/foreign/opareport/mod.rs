//! The XML of Omni-Path's `opareport`: a snapshot of a fabric, or the topology expected of one.

pub(crate) mod snapshot;
pub(crate) mod topology;

use fabwatch_model::text::excerpt;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use quick_xml::{Reader, name::QName};

use crate::{LineError, lines};

/// Real files go seven deep.
const MAX_DEPTH: usize = 32;

/// The name of the first element on a line, past the declaration.
pub(crate) fn root(line: &str) -> Option<&str> {
    let line = line.split_once("?>").map_or(line, |(_, rest)| rest.trim_start());
    line.strip_prefix('<')?.split(|c: char| !c.is_ascii_alphanumeric()).next()
}

/// An element that has just ended.
struct Element<'w, 'a> {
    /// Its ancestors below the root, and itself.
    path: &'w [&'a str],
    text: &'w str,
    /// Its first tag and all that follows, for the few whose attributes matter.
    from_tag: &'a str,
    /// Where it began.
    line: usize,
}

impl Element<'_, '_> {
    /// The number in its first attribute, as in `<Value LID="0x1">`.
    fn attribute(&self) -> Option<u32> {
        lines::number(self.from_tag.split_once('>')?.0.split(['"', '\'']).nth(1)?)
    }

    fn number<T: TryFrom<u64>>(&self) -> Result<T, String> {
        lines::number(self.text.trim()).ok_or_else(|| {
            let name = self.path.last().copied().unwrap_or_default();
            format!("{:?} cannot be a value of <{name}>; correct it", excerpt(self.text))
        })
    }
}

/// Visits each element as it ends, from the root at `start` to its end. Gives the root's
/// `unixtime`.
fn walk<'a>(
    text: &'a str,
    start: usize,
    mut visit: impl FnMut(&Element<'_, 'a>) -> Result<(), String>,
) -> Result<Option<i64>, LineError> {
    let xml = &text[start..];
    let mut reader = Reader::from_str(xml);
    // Files that scripts made from spreadsheets have bare ampersands.
    reader.config_mut().allow_dangling_amp = true;
    let (mut names, mut starts) = (Vec::<&str>::new(), Vec::new());
    let (mut content, mut time) = (String::new(), None);
    let (mut line, mut counted) = (lines::at(text, start), 0);
    loop {
        let offset = usize::try_from(reader.buffer_position()).unwrap_or(xml.len()).min(xml.len());
        line += xml.as_bytes()[counted..offset].iter().filter(|byte| **byte == b'\n').count();
        counted = offset;
        let broken = |cause: &dyn std::fmt::Display| {
            let cause = excerpt(&cause.to_string());
            LineError::new(line, format!("the XML is broken ({cause}); correct or save it again"))
        };
        match reader.read_event() {
            Ok(Event::Start(_)) if names.len() == MAX_DEPTH => {
                return Err(broken(&"its elements are nested too deeply"));
            }
            Ok(Event::Start(tag)) => {
                if names.is_empty() {
                    // The check for repeated attributes takes quadratic time.
                    let found = tag
                        .attributes()
                        .with_checks(false)
                        .flatten()
                        .find(|a| a.key == QName("unixtime"));
                    time = found.and_then(|time| time.value.parse().ok());
                }
                // The name follows the `<` at which this event began.
                let name = xml.get(offset..).and_then(|rest| rest.strip_prefix('<'));
                names.push(name.and_then(|rest| rest.get(..tag.name().0.len())).unwrap_or(""));
                starts.push((line, offset));
                content.clear();
            }
            Ok(Event::Text(raw)) => content.push_str(&raw),
            Ok(Event::CData(raw)) => content.push_str(&raw),
            Ok(Event::GeneralRef(name)) => {
                let written = format!("&{};", &*name);
                content.push_str(unescape(&written).as_deref().unwrap_or(&written));
            }
            Ok(Event::End(_)) if names.len() <= 1 => return Ok(time),
            Ok(Event::End(_)) => {
                let (line, tag) = starts.pop().unwrap_or((line, offset));
                visit(&Element {
                    path: &names[1..],
                    text: &content,
                    from_tag: xml.get(tag..).unwrap_or_default(),
                    line,
                })
                .map_err(|message| LineError::new(line, message))?;
                names.pop();
                content.clear();
            }
            Ok(Event::Empty(_)) if names.is_empty() => return Ok(None),
            Ok(Event::Eof) | Err(quick_xml::Error::Syntax(_)) => {
                let root = names.first().copied().unwrap_or("Snapshot");
                let how = format!("it ends without </{root}>");
                return Err(lines::truncated(lines::last(text), how));
            }
            Ok(_) => {}
            Err(error) => return Err(broken(&error)),
        }
    }
}
