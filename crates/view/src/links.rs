//! A page of links, chosen and sorted.

use fabwatch_model::FindingKind;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;
use std::sync::Arc;

use fabwatch_health::scores::{Category, Group, GroupStats, Link, PortScore, SortKey, VlSet};
use fabwatch_model::text::excerpt;
use fabwatch_model::{PortId, Topology};
use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::{Head, LinkRow, Refusal, SweepView, lock};

const SELECTIONS_KEPT: usize = 4;
const ERROR_KINDS: [FindingKind; 3] =
    [FindingKind::BadCable, FindingKind::LinkFlapping, FindingKind::LinkMarginal];

/// A link is chosen if each condition holds for one of its ends.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LinkQuery {
    pub sort: SortKey,
    pub group: Option<String>,
    pub virtual_fabric: Option<String>,
    /// Part of a name or a GUID, `NODE:PORT`, or a host list.
    pub filter: Option<String>,
    /// The ports and victims of the finding with this id.
    pub finding: Option<String>,
    /// The links that the job with this id may use.
    pub job: Option<String>,
    pub only: Option<Only>,
}

/// A way in which a port's sweep went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Only {
    NoResponse,
    Skipped,
    Cleared,
}

impl Only {
    pub const ALL: [Self; 3] = [Self::NoResponse, Self::Skipped, Self::Cleared];

    pub fn name(self) -> &'static str {
        ["no_response", "skipped", "cleared"][self as usize]
    }

    fn holds(self, score: &PortScore) -> bool {
        if self == Self::Cleared { score.was_cleared } else { score.status.name() == self.name() }
    }
}

impl FromStr for Only {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let known = Self::ALL.into_iter().find(|only| only.name() == text.replace('-', "_"));
        known.ok_or("give no_response, skipped or cleared")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LinkTable {
    #[serde(flatten)]
    pub head: Head,
    pub sort: SortKey,
    pub virtual_fabric: Option<String>,
    /// The other virtual fabrics that have one of its lanes, and so are counted with it.
    pub shared_with: Vec<String>,
    pub thresholds: BTreeMap<Category, u32>,
    /// Of the whole group, whatever else the query says.
    pub group: GroupStats,
    /// The names in the group's definition that are not on the fabric, as a host list.
    pub missing: Option<String>,
    /// The links that were chosen, and those of them with an end whose figure is unknown.
    pub total: usize,
    pub unknown: usize,
    pub offset: usize,
    pub links: Vec<LinkRow>,
}

/// Every link that a query chooses, in order.
#[derive(Debug)]
pub(crate) struct Selection {
    query: LinkQuery,
    vls: Option<VlSet>,
    links: Vec<Link>,
    unknown: usize,
    group: GroupStats,
    missing: Option<String>,
}

impl SweepView {
    /// At most `limit` links, from `offset` on. An offset past the end gives the last page.
    pub fn links(
        &self,
        query: &LinkQuery,
        offset: usize,
        limit: usize,
    ) -> Result<LinkTable, Refusal> {
        let known = lock(&self.selections).iter().find(|known| known.query == *query).cloned();
        let selection = known.map_or_else(|| self.select(query), Ok)?;
        let (total, scores) = (selection.links.len(), self.scores(selection.vls));
        let offset = if offset < total { offset } else { total.saturating_sub(limit) };
        let shared = query.virtual_fabric.as_ref().zip(selection.vls);
        let page = selection.links.iter().skip(offset).take(limit);
        Ok(LinkTable {
            head: self.head(),
            sort: query.sort,
            virtual_fabric: query.virtual_fabric.clone(),
            shared_with: shared
                .map(|(name, vls)| self.policy.scoring.sharing(name, vls))
                .unwrap_or_default(),
            thresholds: self.thresholds(selection.vls),
            group: selection.group.clone(),
            missing: selection.missing.clone(),
            total,
            unknown: selection.unknown,
            offset,
            links: page.map(|link| self.row(*link, &scores)).collect(),
        })
    }

    pub(crate) fn thresholds(&self, vls: Option<VlSet>) -> BTreeMap<Category, u32> {
        let technology = self.topology().technology;
        let categories = Category::ALL.into_iter().filter(|it| it.applies(technology, vls));
        categories.map(|category| (category, self.policy.scoring.threshold(category))).collect()
    }

    /// Refuses what [`Self::links`] would, without the work.
    pub fn validate(
        query: &LinkQuery,
        topology: &Topology,
        policy: &fabwatch_health::Policy,
    ) -> Result<(Group, Option<VlSet>), Refusal> {
        let (scoring, technology) = (&policy.scoring, topology.technology);
        let vls =
            query.virtual_fabric.as_ref().map(|name| scoring.virtual_fabric(name, technology));
        let vls = vls.transpose().map_err(Refusal::Invalid)?;
        let is_counted = match query.sort {
            SortKey::Category(category) => category.applies(technology, vls),
            key => key != SortKey::Errors || vls.is_none(),
        };
        if !is_counted {
            return Err(Refusal::Invalid(format!(
                "{} has no counters for {}; sort by something else",
                if vls.is_some() { "a virtual fabric" } else { technology.title() },
                query.sort.name()
            )));
        }
        let group = Group::named(query.group.as_deref().unwrap_or("all"), topology, scoring);
        let group = group.map_err(Refusal::Invalid)?;
        Ok((if let Some(vls) = vls { group.using(topology, vls) } else { group }, vls))
    }

    fn select(&self, query: &LinkQuery) -> Result<Arc<Selection>, Refusal> {
        let topology = self.topology();
        let (group, vls) = Self::validate(query, topology, &self.policy)?;
        let filter = query.filter.as_ref().map(|text| Filter::new(text, topology)).transpose()?;
        let concerned = query.finding.as_ref().map(|id| self.concerned(id)).transpose()?;
        let job = query.job.as_ref().map(|id| self.job_ports(id)).transpose()?;
        let scores = self.scores(vls);
        let is_chosen = |link: &Link| {
            let any = |holds: &dyn Fn(PortId) -> bool| link.ends().any(holds);
            any(&|end| group.contains(end))
                && filter.as_ref().is_none_or(|filter| any(&|end| filter.matches(topology, end)))
                && job.as_ref().is_none_or(|ports| any(&|end| ports.contains(&end)))
                && query.only.is_none_or(|only| any(&|end| only.holds(scores.port(end))))
                && concerned.as_ref().is_none_or(|ports| {
                    any(&|end| ports.contains(&end) || ports.contains(&topology.agent_of(end)))
                })
        };
        let mut links = scores.rank(self.all_links().iter().copied().filter(is_chosen), query.sort);
        if query.sort == SortKey::Errors {
            // Errors come in bursts, so one sweep's rate may miss a bad cable.
            let faults =
                self.findings().all.iter().filter(|it| ERROR_KINDS.contains(&it.record.kind));
            let severities = HashMap::<PortId, _>::from_iter(
                faults.rev().filter_map(|it| Some((*it.ports.first()?, it.record.severity))),
            );
            links.sort_by_cached_key(|link| {
                Reverse(link.ends().filter_map(|end| severities.get(&end)).max())
            });
        }
        let is_unknown = |link: &&Link| {
            query.sort != SortKey::Name
                && link.ends().any(|end| query.sort.of(scores.port(end)).is_none())
        };
        let missing = fabwatch_model::host_list::compress(group.missing.iter().map(String::as_str));
        let selection = Arc::new(Selection {
            query: query.clone(),
            vls,
            unknown: links.iter().filter(is_unknown).count(),
            links,
            group: GroupStats::new(&group, topology, &scores, &self.policy.scoring),
            missing: (!missing.is_empty()).then(|| excerpt(&missing)),
        });
        let mut kept = lock(&self.selections);
        kept.truncate(SELECTIONS_KEPT - 1);
        kept.insert(0, Arc::clone(&selection));
        Ok(selection)
    }

    /// The ports that a finding names, and those that wait because of it.
    pub fn concerned(&self, id: &str) -> Result<HashSet<PortId>, Refusal> {
        let entry = self.findings().all.iter().find(|entry| entry.record.id == id);
        let missing = || Refusal::Missing(format!("this sweep has no finding {:?}", excerpt(id)));
        entry.map(|it| it.ports.iter().chain(&it.victims).copied().collect()).ok_or_else(missing)
    }
}
