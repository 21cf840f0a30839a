//! What only an Omni-Path port has to say.

use crate::bank::bank;
use crate::reading::IMPLAUSIBLE_ERRORS;
use crate::total::Form;
use crate::{Counter, CounterSet, LinkRate, Moment, PortId, Technology, Topology};

/// The counters of an Omni-Path port. A switch gives its data and its errors in separate replies.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct OpaCounters {
    pub data: bank!(u64, CounterSet::OPA_DATA),
    /// Also fresh when the agent's summary showed that they had not moved, and they were not read.
    pub errors: bank!(u64, CounterSet::OPA_ERRORS),
    /// Those of `errors` that the summary hides below its resolution. Their values date from
    /// `errors_read_at`, and may have risen since.
    pub coarse: CounterSet,
    pub errors_read_at: Moment,
    /// The agent's sum of `errors`. `None` when they must be read whatever it says next.
    pub summary: Option<u64>,
    /// From 1, bad, to 5, excellent; 0 while the link is down. It is read with `data`.
    pub quality: Option<u8>,
    /// In rising order, and as fresh as the two banks.
    pub vls: Vec<VlCounters>,
    /// What the port's ErrorInfo held when it was last read; `None` if it never was.
    pub records: Option<Box<[ErrorRecord]>>,
}

impl OpaCounters {
    pub fn get(&self, counter: Counter) -> Option<u64> {
        self.data.get(counter).or(self.errors.get(counter))
    }

    pub(crate) fn form(&self, counter: Counter, was_zeroed: bool) -> Form {
        if CounterSet::OPA_DATA.contains(counter) {
            return Form { was_zeroed, ..self.data.form(counter) };
        }
        let mut form = Form { was_zeroed, ..self.errors.form(counter) };
        if self.coarse.contains(counter) {
            form.at = form.at.and(Some(self.errors_read_at));
            form.is_fresh = false;
        }
        if form.value >= Some(IMPLAUSIBLE_ERRORS) {
            form.value = None;
        }
        form
    }

    /// Takes over the error counters of `older`, as they were.
    pub fn keep_errors_of(&mut self, older: &Self) {
        self.errors = older.errors;
        self.coarse = older.coarse;
        self.errors_read_at = older.errors_read_at;
        self.summary = older.summary;
        for vl in &mut self.vls {
            vl.xmit_discards = older.vl(vl.number).and_then(|vl| vl.xmit_discards);
        }
    }

    pub fn vl(&self, number: u8) -> Option<&VlCounters> {
        self.vls.iter().find(|vl| vl.number == number)
    }

    pub(crate) fn fill_gaps_from(&mut self, older: &Self) {
        if !self.data.is_fresh {
            self.data.fill_from(&older.data);
            self.vls.clone_from(&older.vls);
        }
        if !self.errors.is_fresh {
            self.keep_errors_of(older);
            self.errors.is_fresh = false;
        }
        if self.records.is_none() {
            let aged = |record: &ErrorRecord| ErrorRecord { is_new: false, ..record.clone() };
            self.records = older.records.as_ref().map(|records| records.iter().map(aged).collect());
        }
    }
}

/// One virtual lane's share of a port's counters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VlCounters {
    pub number: u8,
    /// In the order of [`CounterSet::OPA_VL_DATA`].
    pub data: [u64; CounterSet::OPA_VL_DATA.len()],
    pub xmit_discards: Option<u64>,
}

impl VlCounters {
    pub fn values(&self) -> impl Iterator<Item = (Counter, u64)> {
        let discards = self.xmit_discards.map(|count| (Counter::XmitDiscards, count));
        CounterSet::OPA_VL_DATA.iter().zip(self.data).chain(discards)
    }
}

/// An error that the port has described. It keeps the first of each kind until that is cleared.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ErrorRecord {
    /// The counter that counts this kind.
    pub counter: Counter,
    /// Such as `a packet's length was wrong`.
    pub cause: String,
    /// It came since the sweep before. Otherwise its age is unknown.
    pub is_new: bool,
}

impl serde::Serialize for ErrorRecord {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({"counter": self.counter.name(), "cause": self.cause, "new": self.is_new})
            .serialize(serializer)
    }
}

/// The lanes of a cable that are in use, as one end sees them. Omni-Path drops a lane that fails
/// and keeps the link up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ActiveLanes {
    pub xmit: u8,
    pub rcv: u8,
}

/// Why a link last went down, in Omni-Path's code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DownReason(pub u8);

impl DownReason {
    pub fn new(code: u8) -> Option<Self> {
        (code != 0).then_some(Self(code))
    }

    /// False if all that the port knows is that the link went away.
    pub fn names_a_cause(self) -> bool {
        !matches!(self.0, 33 | 36)
    }

    pub fn words(self) -> &'static str {
        match self.0 {
            2 => "a packet of a bad length",
            3 => "a packet that was too long",
            4 => "a packet that was too short",
            5 => "a bad source LID",
            6 => "a bad destination LID",
            7 => "a bad packet format",
            8 => "a bad service channel",
            10 => "a packet without its head",
            12 | 22 => "a fault in preemption",
            13 => "preemption of a management packet",
            14 | 21 => "a bad virtual lane marker",
            17..=19 => "flits that came too close together",
            20 => "a bad credit acknowledgement",
            23 => "a bad control flit",
            24 => "too many multicast packets",
            1..=31 => "a receive error",
            32 => "a buffer overrun",
            35 => "a reboot",
            36 => "the other end, for no known cause",
            39 => "a bounce by the fabric manager",
            40 | 57 => "the speed policy",
            41 | 58 => "the width policy",
            49 => "the port not being wired",
            50 => "a missing cable module",
            51 => "a missing board at the other end",
            52 => "the chassis configuration",
            54 => "nothing being at the other end",
            56 => "the power policy",
            60 => "the switch's management",
            61 => "the port being disabled",
            63 => "a passing fault",
            _ => "an unknown cause",
        }
    }
}

impl Topology {
    /// The rate of the link at `port` in its worse direction.
    pub fn usable_rate(&self, port: PortId) -> Option<LinkRate> {
        let (rate, near) = (self.xmit_rate(port)?, self.port(port));
        let far = near.peer.and_then(|peer| self.port(peer).lanes).map(|lanes| lanes.xmit);
        let lanes = near.lanes.map(|lanes| lanes.rcv).into_iter().chain(far);
        Some(LinkRate { width: lanes.fold(rate.width, u8::min), ..rate })
    }

    /// Why `port` last took its link down: its own word, or what it told the other end.
    pub fn down_reason(&self, port: PortId) -> Option<DownReason> {
        let near = self.port(port);
        near.down_reason.or_else(|| self.port(near.far()?).peer_down_reason)
    }

    /// The ports that a sweep reads at an agent: its linked ones, and on Omni-Path a switch's port 0.
    pub fn ports_read_at(&self, agent: PortId) -> impl Iterator<Item = PortId> {
        let has_counters = self.technology == Technology::OmniPath && self.port(agent).number == 0;
        has_counters.then_some(agent).into_iter().chain(self.ports_of_agent(agent))
    }
}
