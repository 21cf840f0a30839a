//! A switch's forwarding table in a snapshot. A block is its 64 exits in hexadecimal.

use std::fmt::Write;

use fabwatch_model::{self as model, Lid};

use super::Table;

const MAX_BLOCK: u32 = 1 << 18;

pub(super) fn stored(table: &model::Table) -> Table {
    let hexadecimal = |exits: [u8; 64]| {
        exits.iter().fold(String::new(), |mut text, exit| {
            _ = write!(text, "{exit:02x}");
            text
        })
    };
    Table {
        top: table.top.map(|lid| lid.0),
        adaptive: table.is_adaptive,
        blocks: table
            .blocks()
            .iter()
            .map(|(block, exits)| (*block, exits.map(hexadecimal)))
            .collect(),
        multicast: table.multicast.clone().into_iter().collect(),
    }
}

/// `None` if it is damaged.
pub(super) fn restored(stored: Table) -> Option<model::Table> {
    let mut table = model::Table::default();
    (table.top, table.is_adaptive) = (stored.top.map(Lid), stored.adaptive);
    table.multicast = stored.multicast.into_iter().collect();
    if !stored.blocks.is_sorted_by(|a, b| a.0 < b.0) {
        return None;
    }
    for (block, text) in stored.blocks {
        let exits = |text: String| {
            let exits = text
                .as_bytes()
                .chunks(2)
                .map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok());
            exits.collect::<Option<Vec<u8>>>()?.try_into().ok()
        };
        let exits = text.map_or(Some(None), |text| exits(text).map(Some))?;
        table.set_block(Some(block).filter(|it| *it < MAX_BLOCK)?, exits);
    }
    Some(table)
}
