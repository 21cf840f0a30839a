//! The scenario file: a fabric, how its agents behave, and what goes wrong when.

use crate::configuration::{Mtu, PlantedSettings};
use crate::physical::{BitErrorFault, ModuleFault, RegisterOffer, Version};
use std::time::Duration;

use fabwatch_model::{Counter, Span, Speed};
use serde::Deserialize;
use toml::Spanned;

use crate::opa::OpaFault;

const VERSION: u32 = 1;
const MAX_FAULTS: usize = 10_000;
/// A fault that came back more often would swamp the clock.
const MIN_PERIOD: Duration = Duration::from_millis(1);

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ScenarioError {
    pub(crate) line: usize,
    pub(crate) message: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    #[default]
    Real,
    /// Time passes only when the program waits, and then at once.
    Virtual,
}

#[derive(Debug, Clone, Default)]
pub struct Scenario {
    /// A generated fabric such as `ib:HOSTS`, or a topology file, for the caller to load.
    pub fabric: Option<String>,
    pub clock: Clock,
    pub seed: u64,
    pub(crate) latency: Duration,
    pub(crate) load: Option<f64>,
    pub(crate) m_key: u64,
    pub(crate) key_per_port: bool,
    /// Omni-Path's two settings.
    pub(crate) data_vls: Option<u8>,
    pub(crate) first_lid: Option<u32>,
    pub(crate) faults: Vec<TimedFault>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<Spanned<u32>>,
    fabric: Option<String>,
    #[serde(default)]
    clock: Clock,
    #[serde(default)]
    seed: u64,
    #[serde(default)]
    latency: Span,
    load: Option<Share>,
    #[serde(default)]
    m_key: u64,
    #[serde(default)]
    key_per_port: bool,
    data_vls: Option<Spanned<u8>>,
    first_lid: Option<u32>,
    #[serde(default)]
    fault: Vec<Spanned<toml::Table>>,
}

/// A number from 0 to 1.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Share(pub(crate) f64);

impl TryFrom<f64> for Share {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        if (0.0..=1.0).contains(&value) {
            Ok(Self(value))
        } else {
            Err(format!("{value} is not a share; write 0 to 1, such as 0.05 for 5%"))
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct TimedFault {
    pub(crate) line: usize,
    pub(crate) when: When,
    pub(crate) fault: Fault,
}

/// The keys that every fault takes.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct When {
    pub(crate) on: Option<String>,
    /// Only this share of the nodes in `on`, chosen by the seed.
    pub(crate) share: Option<Share>,
    #[serde(default)]
    pub(crate) at: Span,
    #[serde(rename = "for")]
    pub(crate) lasting: Option<Span>,
    pub(crate) every: Option<Span>,
}

const WHEN_KEYS: [&str; 5] = ["on", "share", "at", "for", "every"];

#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Fault {
    Loss {
        probability: Share,
    },
    Duplicate {
        probability: Share,
    },
    Reorder {
        probability: Share,
    },
    Truncate {
        probability: Share,
    },
    WrongReply {
        probability: Share,
    },
    Busy {
        probability: Share,
    },
    Redirect {},
    Silent {
        #[serde(default)]
        to: Requests,
    },
    Slow {
        latency: Span,
    },
    Agent {
        counters: Offer,
    },
    Describe {
        text: String,
    },
    Errors {
        counter: Counter,
        per_second: f64,
        code: Option<u8>,
    },
    Count {
        counter: Counter,
        add: u64,
        code: Option<u8>,
    },
    ForeignClear {
        #[serde(default)]
        wide: bool,
    },
    Clears {
        outcome: Clearing,
    },
    LinkDown {
        reason: Option<u8>,
    },
    Flap {
        reason: Option<u8>,
    },
    Reboot {},
    Degrade {
        width: Option<u8>,
        speed: Option<Speed>,
    },
    NotActive {},
    Flow {
        to: String,
        load: Option<Share>,
    },
    SlowReceiver {
        load: Share,
    },
    AdaptiveRouting {},
    Plug {
        to: String,
    },
    LidChange {
        lid: u32,
    },
    DuplicateGuid {
        of: String,
    },
    NoManager {
        #[serde(default)]
        never_configured: bool,
    },
    LostLanes {
        #[serde(default)]
        xmit: u8,
        #[serde(default)]
        rcv: u8,
    },
    LinkQuality {
        quality: u8,
        #[serde(default)]
        step: Span,
    },
    DataVls {
        vls: Vec<u8>,
    },
    Spoil {
        #[serde(default)]
        even_alone: bool,
    },
    NotAllowed {},
    BitErrors(BitErrorFault),
    Module(ModuleFault),
    ChipTemperature {
        celsius: f64,
    },
    Fan {
        #[serde(default)]
        index: u8,
    },
    PowerSupply {
        #[serde(default)]
        index: u8,
    },
    Firmware {
        version: Version,
    },
    Pcie {
        lanes: Option<u8>,
        generation: Option<u8>,
    },
    Registers {
        offer: RegisterOffer,
    },
    Route {
        to: String,
        port: Option<u8>,
    },
    ShortestRoutes {},
    MulticastLoop {},
    Partitions {
        keys: Vec<u16>,
    },
    PortSettings(PlantedSettings),
    BroadcastGroup {
        mtu: Option<Mtu>,
        gbps: Option<f32>,
    },
    Manager {
        #[serde(default)]
        master: bool,
        #[serde(default)]
        priority: u8,
    },
    HungManager {
        #[serde(default)]
        only_sa: bool,
    },
}

impl Fault {
    pub(crate) fn for_omni_path(&self) -> Option<OpaFault<'_>> {
        Some(match *self {
            Self::LostLanes { xmit, rcv } => OpaFault::LostLanes([xmit, rcv]),
            Self::LinkQuality { quality, step } => OpaFault::LinkQuality { floor: quality, step },
            Self::DataVls { ref vls } => OpaFault::DataVls(vls),
            Self::Spoil { even_alone } => OpaFault::Spoil { even_alone },
            Self::NotAllowed {} => OpaFault::NotAllowed,
            _ => return None,
        })
    }
}

/// What becomes of a request to clear.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Clearing {
    Refused,
    Lost,
    /// It is carried out, and its reply is lost.
    Unconfirmed,
    /// It is confirmed, and not carried out.
    Ignored,
}

/// What a silent node ignores.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Requests {
    #[default]
    All,
    Counters,
    ExtendedCounters,
    ErrorCounters,
    ErrorInfo,
    LidRoutedSmps,
    Registers,
}

/// Which counters an agent has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Offer {
    /// PortCounters alone.
    Narrow,
    /// 64-bit traffic counters and the details too.
    WideTraffic,
    #[default]
    Wide,
    /// It claims the same, but its 64-bit symbol error counter stays 0, as on some real adapters.
    WideWithoutSymbols,
    /// A multi-plane adapter that refuses to be asked about any plane but its first.
    FirstPlane,
}

impl Scenario {
    pub fn parse(text: &str) -> Result<Self, ScenarioError> {
        let line_at =
            |offset: usize| text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        let error = |offset: usize, message: &str| ScenarioError {
            line: line_at(offset),
            message: message.trim().to_owned(),
        };
        let file: File = toml::from_str(text)
            .map_err(|cause| error(cause.span().map_or(0, |span| span.start), cause.message()))?;
        if let Some(version) = file.version.filter(|version| *version.get_ref() != VERSION) {
            return Err(error(
                version.span().start,
                &format!("this fabwatch reads scenarios of version {VERSION}; upgrade it"),
            ));
        }
        if let Some(count) =
            file.data_vls.as_ref().filter(|count| !(1..=8).contains(count.get_ref()))
        {
            return Err(error(count.span().start, "`data_vls` must be from 1 to 8"));
        }
        if let Some(extra) = file.fault.get(MAX_FAULTS) {
            return Err(error(
                extra.span().start,
                &format!("a scenario has at most {MAX_FAULTS} faults; name several nodes in one"),
            ));
        }
        let (mut line, mut counted) = (1, 0);
        let faults = file.fault.into_iter().map(|table| {
            let start = table.span().start.max(counted);
            line += text.as_bytes()[counted..start].iter().filter(|byte| **byte == b'\n').count();
            counted = start;
            TimedFault::parse(line, table.into_inner())
                .map_err(|message| ScenarioError { line, message })
        });
        Ok(Self {
            faults: faults.collect::<Result<_, _>>()?,
            fabric: file.fabric,
            clock: file.clock,
            seed: file.seed,
            latency: file.latency.0,
            load: file.load.map(|share| share.0),
            m_key: file.m_key,
            key_per_port: file.key_per_port,
            data_vls: file.data_vls.map(Spanned::into_inner),
            first_lid: file.first_lid,
        })
    }
}

impl TimedFault {
    fn parse(line: usize, table: toml::Table) -> Result<Self, String> {
        let (when, rest): (toml::Table, toml::Table) =
            table.into_iter().partition(|(key, _)| WHEN_KEYS.contains(&key.as_str()));
        let explain = |cause: toml::de::Error| format!("in this fault: {}", cause.message().trim());
        let (mut when, fault) =
            (When::deserialize(when).map_err(explain)?, Fault::deserialize(rest).map_err(explain)?);
        let milliseconds = |count| Some(Span(Duration::from_millis(count)));
        match fault {
            Fault::Flap { .. } => {
                when.every = when.every.or(milliseconds(1000));
                when.lasting = when.lasting.or(when.every.map(|every| Span(every.0 / 10)));
            }
            Fault::Reboot {} => when.lasting = when.lasting.or(milliseconds(1000)),
            Fault::Errors { per_second, .. } if !(0.0..=1e12).contains(&per_second) => {
                return Err("`per_second` must be from 0 to 1e12".to_owned());
            }
            Fault::LostLanes { xmit, rcv } if !(1..=3).contains(&xmit.max(rcv)) => {
                return Err(
                    "give the number of lanes lost, up to 3, as `xmit`, `rcv` or both".to_owned()
                );
            }
            Fault::LinkQuality { quality, .. } if !(1..=5).contains(&quality) => {
                return Err("`quality` must be from 1, bad, to 5, excellent".to_owned());
            }
            Fault::DataVls { ref vls } if vls.iter().any(|vl| *vl > 7) => {
                return Err("the data lanes in `vls` are numbered from 0 to 7".to_owned());
            }
            Fault::Degrade { width: None, speed: None } => {
                return Err("give the `width` or the `speed` to degrade to".to_owned());
            }
            _ => crate::physical::check(&fault).and(crate::configuration::check(&fault))?,
        }
        if when.every.is_some_and(|every| {
            every.0 < MIN_PERIOD || when.lasting.is_some_and(|lasting| lasting >= every)
        }) {
            return Err("`every` must be at least 1ms, and longer than `for`".to_owned());
        }
        Ok(Self { line, when, fault })
    }
}
