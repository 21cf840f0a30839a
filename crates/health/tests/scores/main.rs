//! Scores, groups and rankings, on fabrics whose every counter is set by hand.

mod bench;
mod examples;
mod groups;
