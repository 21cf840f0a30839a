//! One node's way through a sweep: which request comes next, and what follows from a failure.

use fabwatch_model::{CounterSet, Lid, PortId};
use fabwatch_wire::opa::PortMask;
use fabwatch_wire::opa::perf::{DataPortCounters, ErrorInfo, ErrorPortCounters, Shape};

use super::packing::Packer;

/// After so many of a stage's requests have timed out, the rest of it is left unread.
const MAX_SILENCES: u8 = 3;

/// Each begins when the one before has nothing in flight.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Data,
    Errors,
    Clear,
    /// An acknowledgement can be lost, or false. Only a lower count shows that a clear was done.
    Confirm,
    Records,
    ClearRecords,
    /// Nothing depends on its answer, so it comes last. It also shows whether a node is alive.
    ClassPortInfo,
}

impl Stage {
    pub(super) fn next(self) -> Option<Self> {
        [
            Self::Errors,
            Self::Clear,
            Self::Confirm,
            Self::Records,
            Self::ClearRecords,
            Self::ClassPortInfo,
        ]
        .get(self as usize)
        .copied()
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Step {
    pub(super) stage: Stage,
    pub(super) ports: PortMask,
    pub(super) vls: u32,
    /// What a Set clears: these counters, or their records.
    pub(super) counters: CounterSet,
    pub(super) is_switch: bool,
    pub(super) is_rota: bool,
}

/// What is carried from one sweep of a node to the next.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct AgentMemory {
    pub(super) was_asked_class_info: bool,
    /// In a row, up to the last.
    pub(super) dead_sweeps: u8,
    /// Sweeps until all error counters are read whatever their summaries say; 0 before the first.
    pub(super) rota: u8,
    /// They failed when asked alone, so they are kept out of shared requests.
    pub(super) spoilers: PortMask,
    /// Their ErrorInfo was wanted and not had.
    pub(super) records_owed: PortMask,
    /// Their ErrorInfo has been empty since we cleared it.
    pub(super) records_cleared: PortMask,
}

#[derive(Debug)]
pub(super) struct Job {
    pub(super) agent: PortId,
    pub(super) lid: Lid,
    pub(super) is_switch: bool,
    pub(super) remembered: AgentMemory,
    pub(super) packer: Packer,
    /// `None` before the first.
    pub(super) stage: Option<Stage>,
    /// The ports whose summary calls for their error counters, with the value that it had.
    pub(super) summaries: Vec<(u8, u64)>,
    pub(super) in_flight: usize,
    /// The local port refused one of its requests.
    pub(super) has_unsent: bool,
    /// The ports of this stage that are still to be asked, together and one by one.
    shared: PortMask,
    alone: PortMask,
    silences: u8,
    must_prove_life: bool,
}

impl Job {
    pub(super) fn new(agent: PortId, lid: Lid, is_switch: bool, remembered: AgentMemory) -> Self {
        Self {
            agent,
            lid,
            is_switch,
            remembered,
            packer: Packer::default(),
            stage: None,
            summaries: Vec::new(),
            in_flight: 0,
            has_unsent: false,
            shared: PortMask::default(),
            alone: PortMask::default(),
            silences: 0,
            // It may be deaf to just one kind of request, so the two take turns to be first.
            must_prove_life: remembered.dead_sweeps % 2 == 1,
        }
    }

    pub(super) fn begin(&mut self, stage: Stage, ports: PortMask) {
        let is_spoiler = |port: &u8| self.remembered.spoilers.contains(*port);
        self.alone = ports.iter().filter(is_spoiler).collect();
        self.shared = ports.iter().filter(|port| !is_spoiler(port)).collect();
        self.stage = Some(stage);
        self.silences = 0;
        self.must_prove_life |=
            stage == Stage::ClassPortInfo && !self.remembered.was_asked_class_info;
    }

    /// The stage's next request. `to_clear` says what a Set would name on each port.
    pub(super) fn next(&mut self, to_clear: impl Fn(u8) -> CounterSet) -> Option<Step> {
        let mut step = Step {
            stage: self.stage?,
            ports: PortMask::default(),
            vls: 0,
            counters: CounterSet::NONE,
            is_switch: self.is_switch,
            is_rota: self.remembered.rota == 1,
        };
        if std::mem::take(&mut self.must_prove_life) {
            self.remembered.was_asked_class_info = true;
            return Some(Step { stage: Stage::ClassPortInfo, ..step });
        }
        let (left, most) = if self.shared.is_empty() {
            (&mut self.alone, 1)
        } else {
            (&mut self.shared, usize::MAX)
        };
        if self.silences >= MAX_SILENCES {
            return None;
        }
        let first = left.iter().next()?;
        let mut pack = |room: fn(u32) -> usize| self.packer.take(left, |vls| room(vls).min(most));
        match step.stage {
            Stage::Data => (step.ports, step.vls) = pack(Shape::<DataPortCounters>::max_ports)?,
            Stage::Errors => (step.ports, step.vls) = pack(Shape::<ErrorPortCounters>::max_ports)?,
            Stage::Confirm => step.ports.insert(first),
            Stage::Records => {
                step.ports = left.iter().take(most.min(Shape::<ErrorInfo>::max_ports(0))).collect()
            }
            _ => {
                step.counters = to_clear(first);
                // The modifier has a byte for the count.
                let most = most.min(u8::MAX.into());
                step.ports = left
                    .iter()
                    .filter(|port| to_clear(*port) == step.counters)
                    .take(most)
                    .collect();
            }
        }
        for port in step.ports.iter() {
            left.remove(port);
        }
        Some(step)
    }

    pub(super) fn note_success(&mut self, step: &Step) {
        if step.stage == Stage::Data {
            for port in step.ports.iter() {
                self.remembered.spoilers.remove(port);
            }
        }
    }

    /// For a failure that one port may have caused. Returns whether the ports get another try.
    pub(super) fn note_failure(&mut self, step: &Step, was_silent: bool) -> bool {
        self.silences += u8::from(was_silent);
        self.must_prove_life |= was_silent && step.stage != Stage::ClassPortInfo && self.is_switch;
        // A Set that went unanswered may have been done, and another would lose what came since.
        let may_be_done = was_silent && !step.counters.is_empty();
        let is_retried = step.ports.len() > 1 && !may_be_done;
        if is_retried {
            for port in step.ports.iter() {
                self.alone.insert(port);
            }
        } else if step.stage == Stage::Data {
            for port in step.ports.iter() {
                self.remembered.spoilers.insert(port);
            }
        }
        is_retried
    }
}
