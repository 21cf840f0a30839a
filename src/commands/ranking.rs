//! What `sweep` prints in place of every port: the links that rank highest, or the groups.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fabwatch_health::Policy;
use fabwatch_health::scores::SortKey;
use fabwatch_model::{Snapshot, Source, Topology};
use fabwatch_view::{LinkQuery, Only, SweepView};

use super::print;
use crate::args::Format;
use crate::exit::Usage;
use crate::views;

const DEFAULT_TOP: usize = 10;

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Ranking")]
pub struct RankingArgs {
    /// List links by this figure, worst first [default: utilization]
    #[arg(long, value_name = "KEY", ignore_case = true, value_parser = sort_keys())]
    sort: Option<SortKey>,
    /// How many links to list; 0 is all [default: 10]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Only the links of hosts, switches, a configured group, a node or a host list
    #[arg(long, value_name = "GROUP")]
    group: Option<String>,
    /// On Omni-Path, count only a configured virtual fabric, or one lane such as vl15
    #[arg(long, value_name = "NAME")]
    virtual_fabric: Option<String>,
    /// Only the links with an end that was no_response, skipped or cleared
    #[arg(long, value_name = "STATUS")]
    only: Option<Only>,
    /// List the statistics of every group and virtual fabric, or of --group, in place of links
    #[arg(long, conflicts_with_all = ["sort", "top", "only"])]
    groups: bool,
}

pub fn sort_keys() -> impl TypedValueParser<Value = SortKey> {
    PossibleValuesParser::new(SortKey::all().map(SortKey::name)).try_map(|key| key.parse())
}

impl RankingArgs {
    pub fn is_wanted(&self) -> bool {
        *self != Self::default()
    }

    /// So that a wrong name is refused without a wait.
    pub fn validate(&self, topology: &Topology, policy: &Policy) -> Result<(), Usage> {
        SweepView::validate(&self.query(), topology, policy)
            .map(drop)
            .map_err(|why| Usage(why.to_string()))
    }

    pub fn print(
        &self,
        (source, snapshot): (&Source, &Snapshot),
        policy: &Arc<Policy>,
        format: Format,
        is_first: bool,
    ) -> Result<()> {
        let view =
            SweepView::new(source.clone(), snapshot.clone(), Arc::default(), Arc::clone(policy));
        if self.groups {
            let groups = view.groups(&self.query())?;
            return print(|out| views::groups::write(out, source, &groups, format, is_first));
        }
        let top = self.top.map_or(DEFAULT_TOP, super::row_limit);
        let table = view.links(&self.query(), 0, top)?;
        print(|out| views::ranking::write(out, source, &table, format, is_first))
    }

    fn query(&self) -> LinkQuery {
        LinkQuery {
            sort: self.sort.unwrap_or_default(),
            group: self.group.clone(),
            virtual_fabric: self.virtual_fabric.clone(),
            only: self.only,
            ..LinkQuery::default()
        }
    }
}
