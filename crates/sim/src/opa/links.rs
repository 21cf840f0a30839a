//! What happens when a link drops or comes up, and when a manager moves it along.

use fabwatch_model::Counter::*;
use fabwatch_model::{ActiveLanes, CounterSet, DownReason, Lid, LinkState, PortId};
use fabwatch_wire::Status;
use fabwatch_wire::opa::perf::ErrorInfo;

use crate::counters::Time;
use crate::fabric::Fabric;

const UNKNOWN: DownReason = DownReason(33);
pub(crate) const REBOOT: DownReason = DownReason(35);
const NEIGHBOUR: DownReason = DownReason(36);
const BOUNCED: DownReason = DownReason(39);

const RESET_BY_LINK_UP: CounterSet = CounterSet::of(&[
    RcvErrors,
    LinkErrorRecoveries,
    LocalLinkIntegrityErrors,
    ExcessiveBufferOverruns,
]);

impl Fabric {
    pub(crate) fn active_lanes(&self, id: PortId) -> Option<ActiveLanes> {
        let port = self.topology.port(id);
        let (width, near) = (port.rate?.width, self.impairments[id.index()].lost_lanes);
        let far = self.impairments[port.peer?.index()].lost_lanes;
        let [xmit, rcv] =
            [0, 1].map(|way| width.saturating_sub(near[way].max(far[1 - way])).max(1));
        Some(ActiveLanes { xmit, rcv })
    }

    /// To be called for an end whose link has just dropped, come up, or done both to change rate.
    pub(crate) fn note_retraining(&mut self, now: Time, end: PortId, was_up: bool) {
        let port = *self.topology.port(end);
        self.opa.changed.insert(port.node);
        if was_up {
            let ends = [Some(end), port.peer].map(|end| self.impairments[end?.index()].reason);
            let [own, peers] = match ends {
                [None, None] => [UNKNOWN; 2],
                ends => ends.map(|reason| reason.unwrap_or(NEIGHBOUR)),
            };
            let port = self.topology.port_mut(end);
            port.down_reason = Some(own);
            port.peer_down_reason = Some(peers);
        }
        if port.rate.is_some() {
            self.note_link_up(now, end);
        }
    }

    fn note_link_up(&mut self, now: Time, end: PortId) {
        self.counters[end.index()].zero(now, RESET_BY_LINK_UP, RESET_BY_LINK_UP);
        self.clear_records(now, end, ErrorInfo::SELECT_RCV | ErrorInfo::SELECT_XMIT_CONSTRAINT);
    }

    /// The node has lost power, so whatever it held is gone.
    pub(crate) fn forget_after_reboot(&mut self, now: Time, port: PortId) {
        if !self.is_omni_path() {
            return;
        }
        self.clear_records(now, port, u32::MAX);
        // The simulated manager would set it up again at once.
        if !self.is_configured {
            self.opa.settings.ports.remove(&port);
            self.impairments[port.index()].stage = None;
            self.set_lid(port, None);
            self.retrain(now, port);
        }
    }

    /// Forgets what any manager has set, and swaps every port's LID for that in `lids`, if any.
    pub(crate) fn replace_configuration(&mut self, lids: &[Option<Lid>]) -> Vec<Option<Lid>> {
        self.opa.settings = Default::default();
        self.opa.changed.extend(self.topology.nodes().map(|(id, _)| id));
        let count = self.topology.port_slots();
        let replace = |id: PortId| {
            self.impairments[id.index()].stage = None;
            let lid = lids.get(id.index()).copied().flatten();
            std::mem::replace(&mut self.topology.port_mut(id).lid, lid)
        };
        (0..).map(PortId).take(count).map(replace).collect()
    }

    pub(super) fn state_of(&self, port: PortId) -> LinkState {
        self.topology.port(port).state.unwrap_or(LinkState::Down)
    }

    /// Whether the other end is Armed or Active, which an end must see before it is made Active.
    pub(super) fn has_normal_neighbour(&self, id: PortId) -> bool {
        let port = self.topology.port(id);
        port.number == 0 || port.peer.is_some_and(|peer| self.state_of(peer) >= LinkState::Armed)
    }

    /// Carries out a manager's order. `code` is the state on the wire, where 0 changes nothing.
    pub(super) fn order_state(&mut self, now: Time, port: PortId, code: u8) -> Result<(), Status> {
        use LinkState::*;
        let peer = self.topology.port(port).peer;
        match (self.state_of(port), code) {
            (_, 0) | (Down, 1) | (Armed, 3) | (Active, 4) => {}
            (_, 1) => self.bounce(now, port),
            (Initialize, 3) => self.set_stage(now, port, Armed),
            (Armed, 4) if self.has_normal_neighbour(port) => {
                self.set_stage(now, port, Active);
                if let Some(peer) = peer.filter(|peer| self.follows_into_active(*peer)) {
                    self.set_stage(now, peer, Active);
                }
            }
            _ => return Err(Status::BAD_VALUE),
        }
        Ok(())
    }

    fn bounce(&mut self, now: Time, port: PortId) {
        for step in [1, -1] {
            let end = &mut self.impairments[port.index()];
            end.down = end.down.saturating_add_signed(step);
            end.reason = (step > 0).then_some(BOUNCED);
            self.retrain(now, port);
        }
        for end in [Some(port), self.topology.port(port).peer].into_iter().flatten() {
            self.set_stage(now, end, LinkState::Initialize);
        }
    }

    fn set_stage(&mut self, now: Time, port: PortId, stage: LinkState) {
        self.impairments[port.index()].stage = Some(stage);
        // No cable has changed, and a manager does this to every port in turn.
        let linked = self.linked_lids.take();
        self.retrain(now, port);
        self.linked_lids = linked;
        self.reflow(now);
    }

    /// `agent` has just been reached by an SMP, so there is no need to look for it again.
    pub(super) fn order_lid(&mut self, agent: PortId, lid: Option<Lid>) {
        let old = self.topology.port(agent).lid;
        if old != lid {
            let linked = self.linked_lids.take().filter(|_| old.is_none());
            self.set_lid(agent, lid);
            self.linked_lids = linked;
            if let Some((linked, lid)) = self.linked_lids.as_mut().zip(lid) {
                linked.entry(lid).or_insert(agent);
            }
        }
    }
}
