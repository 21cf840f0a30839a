//! One sweep, as the views see it. Nothing is worked out until a document needs it.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use fabwatch_health::Policy;
use fabwatch_health::scores::{self, Link, Scores, VlSet};
use fabwatch_model::text::excerpt;
use fabwatch_model::{
    Counter, FabricStatus, PortId, PortKey, Selector, Snapshot, Source, Topology, rfc3339,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::findings::ShownFindings;
use crate::links::Selection;
use crate::map::Layout;
use crate::{HostVerdict, Overview, Refusal, lock};

/// How many ports are asked how long their rates took.
const PORTS_TIMED: usize = 33;

/// The start of every document.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub schema: u32,
    pub source: serde_json::Value,
    /// The source in words, such as `the simulated fabric demo`.
    pub title: String,
    pub technology: String,
    /// When the sweep began.
    #[serde(with = "rfc3339")]
    pub time: Timestamp,
    /// The time that its rates span; `None` if it has none.
    pub seconds: Option<f64>,
}

#[derive(Debug)]
pub struct SweepView {
    pub source: Source,
    pub snapshot: Snapshot,
    pub status: Arc<FabricStatus>,
    /// Its jobs, if any, are those that ran during this sweep.
    pub(crate) policy: Arc<Policy>,
    findings: OnceLock<ShownFindings>,
    /// Of the job that was asked for last.
    pub(crate) job_ports: Mutex<Option<(String, Arc<HashSet<PortId>>)>>,
    pub(crate) layout: OnceLock<Layout>,
    pub(crate) hosts: OnceLock<BTreeMap<String, HostVerdict>>,
    head: OnceLock<Head>,
    scores: OnceLock<Arc<Scores>>,
    links: OnceLock<Vec<Link>>,
    /// Of the virtual fabric that was asked for last.
    lane_scores: Mutex<Option<Arc<Scores>>>,
    pub(crate) overview: OnceLock<Overview>,
    /// The latest few, so that paging through one sorts it once.
    pub(crate) selections: Mutex<Vec<Arc<Selection>>>,
}

impl SweepView {
    pub fn new(
        source: Source,
        snapshot: Snapshot,
        status: Arc<FabricStatus>,
        policy: Arc<Policy>,
    ) -> Self {
        let (head, scores, links, lane_scores, overview, selections) = Default::default();
        Self {
            source,
            snapshot,
            status,
            policy,
            findings: OnceLock::new(),
            job_ports: Mutex::default(),
            layout: OnceLock::new(),
            hosts: OnceLock::new(),
            head,
            scores,
            links,
            lane_scores,
            overview,
            selections,
        }
    }

    /// Of a sweep that is judged by itself, with no memory of earlier ones.
    pub fn assessed(source: Source, snapshot: Snapshot, policy: Arc<Policy>) -> Self {
        let status = FabricStatus::of(&fabwatch_health::assess(&snapshot, &policy), &snapshot);
        Self::new(source, snapshot, status.into(), policy)
    }

    pub(crate) fn findings(&self) -> &ShownFindings {
        self.findings.get_or_init(|| ShownFindings::new(&self.status, self.topology()))
    }

    pub fn topology(&self) -> &Topology {
        &self.snapshot.topology
    }

    pub fn head(&self) -> Head {
        let head = || {
            let read = self.topology().ports().filter(|(_, port)| port.is_linked());
            let seconds =
                read.filter_map(|(id, _)| self.snapshot.sample(id).seconds(Counter::XmitData));
            let mut seconds = Vec::from_iter(seconds.take(PORTS_TIMED));
            seconds.sort_by(f64::total_cmp);
            Head {
                schema: 1,
                source: self.source.to_json(),
                title: self.source.to_string(),
                technology: self.topology().technology.name().to_owned(),
                time: to_microseconds(self.snapshot.time),
                seconds: seconds.get(seconds.len() / 2).copied(),
            }
        };
        self.head.get_or_init(head).clone()
    }

    /// With `vls`, of the virtual fabric that has those lanes.
    pub fn scores(&self, vls: Option<VlSet>) -> Arc<Scores> {
        let new = || Arc::new(Scores::new(&self.snapshot, &self.policy.scoring, vls));
        if vls.is_none() {
            return Arc::clone(self.scores.get_or_init(new));
        }
        let mut last = lock(&self.lane_scores);
        let scores = last.take().filter(|scores| scores.vls() == vls).unwrap_or_else(new);
        Arc::clone(last.insert(scores))
    }

    /// Each link once, in the order of their names.
    pub fn all_links(&self) -> &[Link] {
        self.links.get_or_init(|| scores::links(self.topology()))
    }

    /// The one port that `target` names: `GUID:PORT`, `NAME:PORT`, or a node with one link.
    pub(crate) fn port(&self, target: &str) -> Result<PortId, Refusal> {
        let by_guid = || {
            let (guid, number) = target.rsplit_once(':').filter(|_| target.starts_with("0x"))?;
            self.topology()
                .find_port(PortKey { guid: guid.parse().ok()?, port: number.parse().ok()? })
        };
        if let Some(port) = by_guid() {
            return Ok(port);
        }
        let ports = Selector::new(self.topology()).select(target);
        match ports.map_err(|error| Refusal::Missing(error.to_string()))?[..] {
            [port] => Ok(port),
            ref ports => Err(Refusal::Invalid(format!(
                "{:?} names {} ports; give one, as GUID:PORT or NAME:PORT",
                excerpt(target),
                ports.len()
            ))),
        }
    }

    /// Roughly the memory that keeping it takes.
    pub(crate) fn bytes(&self) -> usize {
        let lanes = self.snapshot.readings.iter().take(64).filter_map(|it| it.omni_path());
        let lane_bytes = lanes.map(|port| size_of_val(&port.vls[..])).max().unwrap_or(0);
        let each =
            size_of::<fabwatch_model::Reading>() + size_of::<scores::PortScore>() + lane_bytes;
        each * self.topology().port_slots()
    }
}

/// Documents have no more digits, and a time from one must find its sweep again.
pub(crate) fn to_microseconds(time: Timestamp) -> Timestamp {
    Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time)
}
