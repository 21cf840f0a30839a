//! The subnet manager's `guid2mkey`, `guid2vskey` and `neighbors`. No message repeats a line of them.

use fabwatch_model::{Guid, PortKey};
use rustc_hash::FxHashMap;

use crate::{LineError, lines};

pub const LIMIT_MIB: u64 = 64;

fn pairs<K: Eq + std::hash::Hash, V>(
    text: &str,
    form: &str,
    read: impl Fn(&str, &str) -> Option<(K, V)>,
) -> Result<FxHashMap<K, V>, LineError> {
    let rows = lines::numbered(text).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let pair = |(number, line): (usize, &str)| {
        let both = line.split_once(char::is_whitespace).and_then(|(a, b)| read(a, b.trim()));
        both.ok_or_else(|| {
            LineError::new(
                number,
                format!("a line is {form}; use the file as the subnet manager wrote it"),
            )
        })
    };
    rows.map(pair).collect()
}

pub fn keys(text: &str) -> Result<FxHashMap<Guid, u64>, LineError> {
    pairs(text, "0xGUID 0xKEY", |guid, key| Some((Guid(lines::number(guid)?), lines::number(key)?)))
}

pub fn neighbours(text: &str) -> Result<FxHashMap<PortKey, PortKey>, LineError> {
    let port = |text: &str| {
        let (guid, port) = text.split_once(':')?;
        Some(PortKey { guid: Guid(lines::number(guid)?), port: lines::number(port)? })
    };
    pairs(text, "0xGUID:PORT 0xGUID:PORT", |near, far| port(near).zip(port(far)))
}
