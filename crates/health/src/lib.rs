//! Internal to fabwatch: pure functions from a snapshot and a policy to findings.

mod accept;
mod assess;
mod concern;
mod coverage;
mod design;
mod diff;
mod focus;
mod jobs;
mod limits;
mod plan;
mod policy;
mod reach;
mod recall;
mod routes;
mod rules;
pub mod scores;
mod silences;
mod ticket;
mod trace;
mod tracker;

pub use self::assess::{assess, check};
pub use self::design::DesignCache;
pub use self::diff::diff;
pub use self::focus::{Focus, NoSuchHosts};
use self::jobs::name_jobs;
pub use self::limits::Limits;
pub use self::plan::{
    PlannedLinks, WrongTechnology, check_plan, expect_technology, plan_contradiction,
};
pub use self::policy::{HoldTimes, Policy, PolicyMismatch};
pub use self::recall::{Rejudge, concerning, over_period, recall};
pub use self::routes::{AuditCache, RouteDoubts, route_doubts};
use self::rules::Context;
pub use self::rules::expectation::enable_expected_rates;
pub use self::rules::management::sweep_troubles;
pub use self::rules::settings::doubted_settings;
pub use self::silences::{Silence, Silences};
pub use self::ticket::questions;
pub use self::trace::{EndsError, PathEnds, path_ends};
pub use self::tracker::{Episodes, ErrorActivity, Memory, Tracker};
