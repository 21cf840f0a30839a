//! The statistics of groups, with nothing else.

use std::collections::BTreeMap;

use fabwatch_health::scores::{Category, GroupStats};
use serde::{Deserialize, Serialize};

use crate::{Head, LinkQuery, Refusal, SweepView};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupTable {
    #[serde(flatten)]
    pub head: Head,
    pub thresholds: BTreeMap<Category, u32>,
    pub groups: Vec<GroupStats>,
    pub virtual_fabrics: Vec<GroupStats>,
}

impl SweepView {
    /// The group or the virtual fabric that `query` names; without one, all of them.
    pub fn groups(&self, query: &LinkQuery) -> Result<GroupTable, Refusal> {
        let (groups, virtual_fabrics) = match (&query.group, &query.virtual_fabric) {
            (None, None) => {
                (self.overview().groups.clone(), self.overview().virtual_fabrics.clone())
            }
            (_, None) => (vec![self.links(query, 0, 0)?.group], Vec::new()),
            (_, Some(name)) => {
                let stats = GroupStats { name: name.clone(), ..self.links(query, 0, 0)?.group };
                (Vec::new(), vec![stats])
            }
        };
        Ok(GroupTable {
            head: self.head(),
            thresholds: self.thresholds(None),
            groups,
            virtual_fabrics,
        })
    }
}
