//! Which devices have registers, and which registers each is not to be asked for.

use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{Gauge, Item, Measurement, Node, NodeId, PortId, Topology};
use fabwatch_wire::Layout;
use fabwatch_wire::ib::vendor::{DATA_OFFSET, GeneralInfo, Register};
use rustc_hash::FxHashMap;

use super::queue::{self, Question, Queue, Refusal, Reply};
use super::{Survey, Texts};
use crate::{Driver, SweepError};

/// Other vendors give this class other meanings.
const NVIDIA: u32 = 0x2C9;
/// What was refused, or ignored twice, is asked for again after this.
const RARELY: Duration = Duration::from_secs(3600);
/// So many devices of a model are tried before all of them are.
const SAMPLE: usize = 3;

#[derive(Debug)]
struct Device {
    asked_at: Duration,
    /// `None` if it gave no GeneralInfo.
    identity: Option<Identity>,
    /// The kinds of register that were not given, and when each may be asked for again.
    avoided: Vec<(Discriminant<Register>, Duration)>,
}

#[derive(Debug)]
struct Identity {
    has_registers: bool,
    firmware: Arc<str>,
    psid: Arc<str>,
    uptime: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Devices {
    by_node: FxHashMap<NodeId, Device>,
    /// By device id: whether any of the model has answered, and when its sample was asked.
    models: FxHashMap<u16, (bool, Duration)>,
    texts: Texts,
}

impl Devices {
    pub(super) fn forget(&mut self, node: NodeId) {
        self.by_node.remove(&node);
    }

    fn may_have_registers(node: &Node) -> bool {
        node.vendor_id == NVIDIA && !node.is_aggregation_node()
    }

    /// Whether asking the node of `port` again would tell nothing new.
    pub(super) fn is_known(&self, topology: &Topology, port: PortId) -> bool {
        let node = topology.node_of(port);
        !Self::may_have_registers(node)
            || self.by_node.contains_key(&topology.port(port).node)
            || self.models.get(&node.device_id).is_some_and(|(answers, _)| !answers)
    }

    /// Asks those that are due who they are, and gives back the queues of those with registers.
    pub(super) fn keep_able(
        &mut self,
        driver: &Driver,
        survey: &Survey<'_>,
        mut queues: Vec<Queue>,
    ) -> Result<Vec<Queue>, SweepError> {
        let (topology, now) = (survey.topology, driver.elapsed());
        let node = |queue: &Queue| topology.port(queue.agent).node;
        let model = |queue: &Queue| topology.node_of(queue.agent).device_id;
        queues.retain(|queue| Self::may_have_registers(topology.node_of(queue.agent)));
        self.models.retain(|_, (answers, asked_at)| *answers || now < *asked_at + RARELY);

        let mut sampled: FxHashMap<u16, usize> = FxHashMap::default();
        // Under ibsim this class is handed to the OpenSM on that node, which crashes on it. So a node
        // with a manager is asked only once some other has answered.
        for has_manager in [false, true] {
            let is_safe = !has_manager || self.models.values().any(|(answers, _)| *answers);
            let is_sampled = |queue: &&Queue| {
                let mut ports = topology.node_of(queue.agent).ports();
                if ports.any(|port| topology.port(port).runs_manager) != has_manager {
                    return false;
                }
                let count = sampled.entry(model(queue)).or_default();
                *count += 1;
                is_safe && *count <= SAMPLE && !self.models.contains_key(&model(queue))
            };
            let sample = queues.iter().filter(is_sampled).cloned().collect();
            self.identify(driver, survey, sample)?;
        }
        let mut due = queues.clone();
        due.retain(|queue| {
            self.models.get(&model(queue)).is_some_and(|(answers, _)| *answers)
                && self.by_node.get(&node(queue)).is_none_or(|it| now >= it.asked_at + RARELY)
        });
        due.dedup_by_key(|queue| node(queue));
        self.identify(driver, survey, due)?;
        queues.retain(|queue| {
            let identity = self.by_node.get(&node(queue)).and_then(|it| it.identity.as_ref());
            identity.is_some_and(|it| it.has_registers)
        });
        Ok(queues)
    }

    fn identify(
        &mut self,
        driver: &Driver,
        survey: &Survey<'_>,
        mut queues: Vec<Queue>,
    ) -> Result<(), SweepError> {
        queue::run(driver, survey, &mut queues, |_, queue, reply| {
            let Some(Reply { result, .. }) = reply else {
                return queue.questions.push_back(Question::GeneralInfo);
            };
            let (id, asked_at) = (survey.topology.port(queue.agent).node, driver.elapsed());
            let model =
                self.models.entry(survey.topology.node(id).device_id).or_insert((false, asked_at));
            model.0 |= result != Err(Refusal::Silence);
            // Where its like answer, one silence is more likely a lost packet.
            if result == Err(Refusal::Silence) && model.0 && !queue.is_given_up() {
                return queue.questions.push_back(Question::GeneralInfo);
            }
            let info = result.ok().and_then(|bytes| GeneralInfo::parse(&bytes[DATA_OFFSET..]).ok());
            let identity = info.map(|info| {
                let version = [info.firmware_major(), info.firmware_minor(), info.firmware_build()];
                let [major, minor, build] = version;
                let firmware = if version == [0; 3] {
                    String::new()
                } else {
                    format!("{major}.{minor}.{build:04}")
                };
                Identity {
                    has_registers: info.capabilities() & GeneralInfo::CAP_REGISTERS != 0,
                    firmware: self.texts.shared(firmware.as_bytes()),
                    psid: self.texts.shared(info.psid()),
                    uptime: Duration::from_secs(info.uptime().into()),
                }
            });
            self.by_node.insert(id, Device { asked_at, identity, avoided: Vec::new() });
        })
    }

    /// What GeneralInfo gave, if `port` is that of an agent.
    pub(super) fn inventory(
        &self,
        topology: &Topology,
        port: PortId,
        survey: &Survey<'_>,
    ) -> Measurement {
        let mut measurement = Measurement::default();
        if let Some(Device { asked_at, identity: Some(identity), .. }) =
            self.by_node.get(&topology.port(port).node)
            && survey.wants_chassis
            && topology.agent_of(port) == port
        {
            measurement.time = survey.epoch + survey.began.max(*asked_at);
            measurement.set_text(Item::Firmware, Arc::clone(&identity.firmware));
            measurement.set_text(Item::Psid, Arc::clone(&identity.psid));
            if topology.node_of(port).is_switch() {
                let uptime = identity.uptime + survey.began.saturating_sub(*asked_at);
                measurement.set(Gauge::Uptime, uptime.as_secs() as f64);
            }
        }
        measurement
    }

    pub(super) fn note(
        &mut self,
        driver: &Driver,
        topology: &Topology,
        queue: &Queue,
        reply: &Reply<'_>,
    ) {
        let (Question::Register(register), Some(device)) =
            (reply.question, self.by_node.get_mut(&topology.port(queue.agent).node))
        else {
            return;
        };
        let (kind, now) = (discriminant(&register), driver.elapsed());
        let has_failed_before = device.avoided.iter().any(|(avoided, _)| *avoided == kind);
        device.avoided.retain(|(avoided, _)| *avoided != kind);
        match reply.result {
            Ok(_) | Err(Refusal::BadIndex) => {}
            Err(Refusal::Silence) if !has_failed_before => device.avoided.push((kind, now)),
            Err(_) => device.avoided.push((kind, now + RARELY)),
        }
    }

    pub(super) fn drop_avoided(&self, driver: &Driver, topology: &Topology, queue: &mut Queue) {
        if queue.is_given_up() {
            return queue.questions.clear();
        }
        let Some(device) = self.by_node.get(&topology.port(queue.agent).node) else { return };
        for (kind, _) in device.avoided.iter().filter(|(_, until)| driver.elapsed() < *until) {
            queue
                .questions
                .retain(|it| !matches!(it, Question::Register(it) if discriminant(it) == *kind));
        }
    }
}
