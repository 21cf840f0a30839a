//! What people read in a terminal. Every name passes through `printable` on its way here.

mod acceptance;
pub mod comparison;
pub mod doctor;
pub mod failures;
mod findings;
pub mod groups;
pub mod history;
pub mod html;
pub mod path;
pub mod probe;
pub mod ranking;
pub mod report;
pub mod results;
mod style;
pub mod sweep;
pub mod topology;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use fabwatch_model::text::{counted, printable};
use fabwatch_model::{NodeKind, Topology};

/// A line on standard error that says what is taking the time, shown only on a terminal.
#[derive(Debug)]
pub struct Progress;

impl Progress {
    pub fn show(text: impl Display) -> Self {
        let progress = Self;
        progress.update(text);
        progress
    }

    pub fn update(&self, text: impl Display) {
        Self::replace_line(format_args!("{text}…"));
    }

    fn replace_line(text: impl Display) {
        if io::stderr().is_terminal() && !is_dumb_terminal() {
            let _ = write!(io::stderr(), "\r\x1b[K{text}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        Self::replace_line("");
    }
}

fn is_dumb_terminal() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term == "dumb")
}

/// `54 switches, 648 hosts, 1,296 links`.
fn census(topology: &Topology) -> String {
    census_of(|kind| topology.count(kind), topology.link_count())
}

fn census_of(count: impl Fn(NodeKind) -> usize, links: usize) -> String {
    let kinds =
        [NodeKind::Switch, NodeKind::Host, NodeKind::Router].map(|kind| (kind, count(kind)));
    let nodes = kinds
        .into_iter()
        .filter(|(kind, count)| *count > 0 || *kind != NodeKind::Router)
        .map(|(kind, count)| counted(count, kind.name()));
    nodes.chain([counted(links, "link")]).collect::<Vec<_>>().join(", ")
}

/// Each node's label, by its id, and the width of the widest.
fn labels(topology: &Topology) -> (Vec<String>, usize) {
    let mut labels = vec![String::new(); topology.node_slots()];
    topology
        .nodes()
        .for_each(|(id, node)| labels[id.index()] = printable(&node.label()).into_owned());
    let width = labels.iter().map(|label| label.chars().count()).fold("NODE".len(), usize::max);
    (labels, width)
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
