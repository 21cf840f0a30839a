//! The flags that say what a sweep reads.

use clap::{Args, ValueEnum};
use fabwatch_monitor::Scope;
use fabwatch_sweep::opa::ClearClass;
use serde::Deserialize;

use crate::config::within;
use crate::exit::Usage;

#[derive(Debug, Clone, Default, Args)]
pub struct ScopeArgs {
    /// Read no counters of this node, or of `hosts` or `switches`; may be repeated
    #[arg(long, value_name = "TARGET", help_heading = "Load")]
    pub skip: Vec<String>,
    /// The most nodes being read at once [default: as many as --window holds]
    #[arg(long, value_name = "N", help_heading = "Load")]
    pub parallel_nodes: Option<u32>,

    /// Leave out each virtual lane's counters, which saves most of a switch's MADs
    #[arg(long, help_heading = "Omni-Path")]
    pub no_vl_counters: bool,
    /// Do not ask ports to describe their errors
    #[arg(long, help_heading = "Omni-Path")]
    pub no_error_info: bool,
    /// So many link integrity errors make a switch port's errors be read [default: 10000]
    #[arg(long, value_name = "N", help_heading = "Omni-Path")]
    pub link_integrity_resolution: Option<u64>,
    /// The same for link error recoveries [default: 1024]
    #[arg(long, value_name = "N", help_heading = "Omni-Path")]
    pub error_recovery_resolution: Option<u64>,
    /// The counters that --clear-at may clear [default: 32bit,8bit]
    #[arg(long, value_name = "CLASS,…", value_delimiter = ',', help_heading = "Omni-Path")]
    pub clear_classes: Option<Vec<Class>>,
}

#[derive(Debug, Clone, Copy, ValueEnum, Deserialize)]
pub enum Class {
    #[serde(rename = "data")]
    Data,
    #[value(name = "64bit")]
    #[serde(rename = "64bit")]
    Bits64,
    #[value(name = "32bit")]
    #[serde(rename = "32bit")]
    Bits32,
    #[value(name = "8bit")]
    #[serde(rename = "8bit")]
    Bits8,
}

impl ScopeArgs {
    /// `file` has what the configuration says.
    pub fn resolve(&self, file: Self) -> Result<Scope, Usage> {
        let nodes =
            within("parallel-nodes", self.parallel_nodes.or(file.parallel_nodes), 1..=100_000)?;
        let mut scope = Scope {
            skip: if self.skip.is_empty() { file.skip } else { self.skip.clone() },
            parallel_nodes: nodes.map(|nodes| nodes as usize),
            ..Scope::default()
        };
        fabwatch_model::host_list::limit_total(&scope.skip)
            .map_err(|why| Usage(format!("the targets of --skip {why}")))?;
        let settings = &mut scope.omni_path;
        settings.vl_counters = !(self.no_vl_counters || file.no_vl_counters);
        settings.error_info = !(self.no_error_info || file.no_error_info);
        for (given, resolution) in [
            (
                self.link_integrity_resolution.or(file.link_integrity_resolution),
                &mut settings.link_integrity_resolution,
            ),
            (
                self.error_recovery_resolution.or(file.error_recovery_resolution),
                &mut settings.error_recovery_resolution,
            ),
        ] {
            *resolution = given.unwrap_or(*resolution);
        }
        if let Some(classes) = self.clear_classes.clone().or(file.clear_classes) {
            let class = |class| match class {
                Class::Data => ClearClass::Data,
                Class::Bits64 => ClearClass::Bits64,
                Class::Bits32 => ClearClass::Bits32,
                Class::Bits8 => ClearClass::Bits8,
            };
            settings.clear_classes = classes.into_iter().map(class).collect();
        }
        Ok(scope)
    }
}
