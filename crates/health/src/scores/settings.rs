//! The weights and thresholds of the scores, and the groups and virtual fabrics that a site names.

use std::collections::BTreeMap;

use fabwatch_model::text::excerpt;
use fabwatch_model::{Technology, host_list};
use serde::Deserialize;

use super::{Category, Group};

/// Of groups, and of virtual fabrics. Each costs a pass over the ports in every overview.
const MAX_NAMED: usize = 256;
const MAX_WEIGHT: f64 = 1e6;

/// The configuration's `[scores]`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scoring {
    thresholds: BTreeMap<Category, u32>,
    pub(super) integrity_weights: IntegrityWeights,
    pub(super) congestion_weights: CongestionWeights,
    /// Each group's targets.
    pub(super) groups: BTreeMap<String, Vec<String>>,
    pub virtual_fabrics: BTreeMap<String, VlSet>,
}

macro_rules! weights {
    ($name:ident { $($field:ident: $default:literal,)* }) => {
        #[derive(Debug, Clone, PartialEq, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(super) struct $name {
            $(pub(super) $field: f64,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $name {
            fn named(&self) -> impl Iterator<Item = (&'static str, f64)> {
                [$((stringify!($field), self.$field)),*].into_iter()
            }
        }
    };
}

weights!(IntegrityWeights {
    symbol_errors: 100.0,
    rcv_errors: 100.0,
    local_link_integrity_errors: 0.0,
    link_error_recoveries: 0.0,
    link_downed: 25.0,
    uncorrectable_errors: 100.0,
    fm_config_errors: 100.0,
    excessive_buffer_overruns: 100.0,
    link_quality: 40.0,
    lanes_lost: 100.0,
});

// With this weight of wait, a full link meets the threshold where `check` calls it stalled.
weights!(CongestionWeights {
    xmit_wait: 0.2,
    congestion_discards: 100.0,
    rcv_fecn: 5.0,
    rcv_becn: 1.0,
    xmit_time_congestion: 25.0,
    mark_fecn: 25.0,
});

impl Scoring {
    pub fn threshold(&self, category: Category) -> u32 {
        let usual = if category == Category::Security { 10 } else { 100 };
        self.thresholds.get(&category).copied().unwrap_or(usual)
    }

    /// Says which setting is wrong, if one is.
    pub fn validate(&self) -> Result<(), String> {
        let mut weights = self.integrity_weights.named().chain(self.congestion_weights.named());
        if let Some((name, weight)) = weights.find(|(_, it)| !(0.0..=MAX_WEIGHT).contains(it)) {
            return Err(format!(
                "the weight `{name}` is {weight}; it must be from 0 to {MAX_WEIGHT}"
            ));
        }
        if self.groups.len().max(self.virtual_fabrics.len()) > MAX_NAMED {
            return Err(format!(
                "there may be {MAX_NAMED} groups and {MAX_NAMED} virtual fabrics; remove some"
            ));
        }
        host_list::limit_total(self.groups.values().flatten())
            .map_err(|why| format!("the groups {why}"))?;
        for (name, targets) in &self.groups {
            let name = excerpt(name);
            if Group::is_built_in(&name) {
                return Err(format!("the group {name:?} is built in; give yours another name"));
            }
            for list in targets.iter().filter(|target| target.contains('[')) {
                host_list::count(list).map_err(|error| format!("the group {name:?}: {error}"))?;
            }
        }
        Ok(())
    }

    /// The lanes of a configured virtual fabric, or of one such as `vl15`.
    pub fn virtual_fabric(&self, name: &str, technology: Technology) -> Result<VlSet, String> {
        if technology != Technology::OmniPath {
            return Err("only Omni-Path counts by virtual lane; name no virtual fabric".to_owned());
        }
        let single = || {
            let number = name.to_ascii_lowercase().strip_prefix("vl")?.parse().ok()?;
            VlSet::try_from(vec![number]).ok()
        };
        self.virtual_fabrics.get(name).copied().or_else(single).ok_or_else(|| {
            format!(
                "no virtual fabric is called {:?}; give one of the configuration's [scores.virtual_fabrics], or one lane, such as vl0",
                excerpt(name)
            )
        })
    }

    /// The other virtual fabrics whose traffic is counted with that of `name`, which has `vls`.
    pub fn sharing(&self, name: &str, vls: VlSet) -> Vec<String> {
        let others = self.virtual_fabrics.iter().filter(|(other, _)| *other != name);
        others.filter(|(_, theirs)| theirs.0 & vls.0 != 0).map(|(it, _)| it.clone()).collect()
    }
}

/// Some virtual lanes; never none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<u8>")]
pub struct VlSet(pub(super) u16);

impl VlSet {
    pub(super) const MANAGEMENT: Self = Self(1 << 15);

    pub fn contains(self, vl: u8) -> bool {
        vl < 16 && self.0 & 1 << vl != 0
    }

    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..16).filter(move |vl| self.contains(*vl))
    }
}

impl TryFrom<Vec<u8>> for VlSet {
    type Error = &'static str;

    fn try_from(vls: Vec<u8>) -> Result<Self, &'static str> {
        if vls.is_empty() || vls.iter().any(|vl| *vl > 15) {
            return Err("a virtual fabric is a list of lanes from 0 to 15, such as [0, 1]");
        }
        Ok(Self(vls.iter().fold(0, |mask, vl| mask | 1 << vl)))
    }
}
