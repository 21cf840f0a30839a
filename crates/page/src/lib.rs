//! Internal to fabwatch: the page in the browser, and reports as HTML.
//!
//! The scripts in `assets` are served as they are written. They draw the documents of
//! `fabwatch-view`, and work nothing out themselves.

mod assets;
mod linker;
mod sheet;

pub use assets::{Asset, POLICY, asset};
pub use sheet::{Heat, HeatCell, Rail, Sheet};
