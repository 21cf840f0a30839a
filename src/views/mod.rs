//! What people read in a terminal. Every name passes through `printable` on its way here.

mod acceptance;
pub mod comparison;
pub mod doctor;
pub mod failures;
mod findings;
pub mod groups;
pub mod history;
pub mod html;
pub mod listing;
pub mod path;
pub mod probe;
mod progress;
pub mod ranking;
pub mod report;
pub mod results;
mod style;
pub mod sweep;
pub mod ticket;
pub mod timeline;
pub mod topology;
pub mod verdict;

use std::fmt::Display;

use fabwatch_model::text::printable;
use fabwatch_model::{Node, Topology};

pub use self::progress::Progress;
use self::style::{pad, widest};

/// Each node's label by its id, all padded to one width, and that width.
fn labels(topology: &Topology, label: impl Fn(&Node) -> String) -> (Vec<String>, usize) {
    let mut labels = vec![String::new(); topology.node_slots()];
    for (id, node) in topology.nodes() {
        labels[id.index()] = printable(&label(node)).into_owned();
    }
    let width = widest("NODE", &labels);
    (labels.iter().map(|label| pad(label, width)).collect(), width)
}

fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// The first few of `names`, and how many more there are.
fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 3;
    let more = (names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN));
    names
        .take(SHOWN)
        .map(|name| printable(&name).into_owned())
        .chain(more)
        .collect::<Vec<_>>()
        .join(", ")
}
