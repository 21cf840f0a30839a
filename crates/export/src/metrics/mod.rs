//! The series of one sweep.

mod alerts;
mod builder;
mod chassis;
mod compatible;
mod gauges;
mod names;
mod own;
mod rows;
mod shape;
mod table;

use jiff::Timestamp;

pub use self::alerts::Alert;
pub use self::builder::TableBuilder;
pub use self::shape::{Collector, Counters, Shape};
pub use self::table::Table;
use crate::Family;
use crate::series::Sink;

/// Everything that a scrape or a remote write is to show.
#[derive(Debug)]
pub struct Exposition {
    /// When the sweep began.
    pub time: Timestamp,
    pub shape: Shape,
    pub table: Table,
    pub alerts: Vec<Alert>,
    /// The collector's own.
    pub families: Vec<Family>,
}

impl Exposition {
    pub(crate) fn visit(&self, sink: &mut impl Sink) {
        for family in &self.families {
            family.visit(sink);
        }
        // One sweep is too little to judge by.
        if !self.shape.is_once {
            alerts::visit(&self.alerts, sink);
        }
        compatible::visit(self, sink);
        own::visit(self, sink);
    }
}
