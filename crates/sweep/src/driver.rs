//! What every conversation with the fabric shares: the port, the clock, the accounts and Ctrl-C.

use std::cell::{Cell, RefCell};
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fabwatch_mad::{Binding, Completion, Failure, Mad, Port, Stats};
use fabwatch_model::{Moment, NodeKind, PortId, SweepStats, Technology, Topology};
use fabwatch_wire::MadHeader;
use fabwatch_wire::ib::DirectedPath;
use fabwatch_wire::ib::smp::{NodeInfo, Smp};

use crate::identity::{Identity, Submit};
use crate::ignored::IgnoredAttributes;
use crate::owners::LidRouting;
use crate::phases::Phases;
use crate::{Deliveries, Delivery, Route, discovery, opa};

/// How soon a sleep notices Ctrl-C.
const NAP: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum SweepError {
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Port(#[from] fabwatch_mad::Error),
    #[error(
        "the local port does not say who it is: {0}; if the subnet is protected by an M_Key, give it with --m-key, or with --key-dir if each port has its own"
    )]
    LocalPortSilent(Failure),
    #[error("the local port's NodeInfo is not valid; update the adapter's firmware")]
    LocalPortInvalid,
    #[error(
        "the fabric has more than {} nodes or {} ports, which no subnet can; look for a device that answers with ever new GUIDs",
        Topology::MAX_NODES,
        Topology::MAX_PORTS
    )]
    TooLarge,
    #[error(
        "this host is not allowed to manage the Omni-Path fabric: its port is not a full member of the management partition (0xffff); run fabwatch on a management node, such as the fabric manager's, or set MgmtAllowed on this host's switch port and bounce the link"
    )]
    NotAllowedToManage,
    #[error("{technology} has no attribute {attribute}; try {nearest}")]
    ForeignAttribute { attribute: &'static str, technology: &'static str, nearest: &'static str },
    #[error("cannot use --skip: {0}")]
    Skip(fabwatch_model::SelectError),
}

#[derive(Debug)]
pub struct Driver {
    pub port: Port,
    stop: Arc<AtomicBool>,
    epoch: Instant,
    technology: Cell<Option<Technology>>,
    phases: RefCell<Phases>,
    reported: Cell<Stats>,
    send_error: RefCell<Option<String>>,
    /// The time spent on storing counter replies, if any counters were asked for.
    storing: Cell<Option<Duration>>,
    deliveries: RefCell<Deliveries>,
    reported_needless_resends: Cell<u64>,
    pub(crate) lid_routing: Cell<LidRouting>,
    pub(crate) ignored: RefCell<IgnoredAttributes>,
    recorded: Option<Recorded>,
}

struct Recorded(Box<MomentOf>);
type MomentOf = dyn Fn(&MadHeader) -> Option<Moment> + Send;

impl std::fmt::Debug for Recorded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Recorded")
    }
}

impl Driver {
    /// Work ends with [`SweepError::Interrupted`] soon after `stop` is set.
    pub fn new(port: Port, stop: Arc<AtomicBool>) -> Result<Self, SweepError> {
        for binding in [Binding::IB_SMP_DIRECTED, Binding::IB_SMP, Binding::IB_PERF] {
            port.bind(binding)?;
        }
        Ok(Self {
            epoch: port.now(),
            port,
            stop,
            technology: Cell::default(),
            phases: RefCell::default(),
            reported: Cell::default(),
            send_error: RefCell::default(),
            storing: Cell::default(),
            deliveries: RefCell::default(),
            reported_needless_resends: Cell::default(),
            lid_routing: Cell::default(),
            ignored: RefCell::default(),
            recorded: None,
        })
    }

    /// Asks the local port, the first time. Fails on a host that may not manage its fabric.
    pub fn technology(&self) -> Result<Technology, SweepError> {
        if self.technology.get().is_none() {
            self.local_identity()?;
        }
        Ok(self.technology.get().unwrap_or_default())
    }

    /// Both technologies answer InfiniBand's NodeInfo at the local port, and say in it which they are.
    pub(crate) fn local_identity(&self) -> Result<Identity, SweepError> {
        let reply = self.ask_local_port(self.technology.get().unwrap_or_default())?;
        let identity = Identity::of(&reply).ok_or(SweepError::LocalPortInvalid)?;
        let is_omni_path =
            |smp: &Smp| smp.attribute::<NodeInfo>().base_version() == fabwatch_wire::opa::VERSION;
        if self.technology.get().is_some() || !reply.parse().is_ok_and(is_omni_path) {
            self.technology.set(self.technology.get().or(Some(Technology::InfiniBand)));
            return Ok(identity);
        }
        for binding in [Binding::OPA_SMP_DIRECTED, Binding::OPA_SMP, Binding::OPA_PERF] {
            match self.port.bind(binding) {
                Ok(()) | Err(fabwatch_mad::Error::AlreadyBound(..)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        opa::access::check(self, identity.kind != Some(NodeKind::Switch))?;
        self.technology.set(Some(Technology::OmniPath));
        self.local_identity()
    }

    fn ask_local_port(&self, technology: Technology) -> Result<Mad, SweepError> {
        let ask = || {
            let request = Identity::ask(technology, Route::Directed(DirectedPath::LOCAL));
            self.exchange(discovery::PHASE, [request]).map(|mut results| results.remove(0).result)
        };
        match ask()? {
            Ok(reply) => Ok(reply),
            // Linux asks the local port within the write, which fails if the M_Key is wrong.
            Err(Failure::Transport(error)) if error.kind() != ErrorKind::InvalidInput => {
                Err(fabwatch_mad::Error::Transport(error).into())
            }
            Err(_) => ask()?.map_err(SweepError::LocalPortSilent),
        }
    }

    /// Whether this port lets us speak a class that not every transport has.
    pub(crate) fn may_speak(&self, binding: Binding) -> bool {
        matches!(self.port.bind(binding), Ok(()) | Err(fabwatch_mad::Error::AlreadyBound(..)))
    }

    /// The time since this was made: the clock of every `Moment`.
    pub fn elapsed(&self) -> Duration {
        self.port.now() - self.epoch
    }

    pub fn sleep_until(&self, elapsed: Duration) -> Result<(), SweepError> {
        while self.elapsed() < elapsed {
            self.check_stop()?;
            self.port.run_until((self.epoch + elapsed).min(self.port.now() + NAP))?;
        }
        self.check_stop()
    }

    /// The accounts since they were last taken, for work that took `duration`.
    pub fn take_stats(&self, duration: Duration) -> SweepStats {
        let (now, windows) = (self.port.stats(), self.port.config().windows);
        let before = self.reported.replace(now);
        let dropped =
            |stats: Stats| stats.late + stats.duplicates + stats.strays + stats.mismatched;
        SweepStats {
            duration,
            phases: self.phases.take().finish(),
            busy: now.busy - before.busy,
            redirects: now.redirects - before.redirects,
            dropped_replies: dropped(now) - dropped(before),
            send_failures: now.send_failures - before.send_failures,
            send_error: self.send_error.take(),
            smp_window: windows.smp,
            window: windows.general,
            node_window: windows.per_agent,
            storing: self.storing.take(),
            ..SweepStats::default()
        }
    }

    /// How the requests have fared since this was last called.
    pub fn take_deliveries(&self) -> Deliveries {
        let stats = self.port.stats();
        let needless = stats.busy + stats.redirects + stats.late;
        let needless_resends = needless - self.reported_needless_resends.replace(needless);
        Deliveries { needless_resends, ..self.deliveries.take() }
    }

    pub(crate) fn note_delivery(&self, agent: PortId, delivery: Delivery) {
        self.deliveries.borrow_mut().agents.push((agent, delivery));
    }

    pub(crate) fn note_storing(&self, time: Duration) {
        self.storing.set(Some(self.storing.get().unwrap_or_default() + time));
    }

    /// A batch that is accounted to `phase` and can be interrupted. Results are in request order.
    pub(crate) fn exchange(
        &self,
        phase: &'static str,
        requests: impl IntoIterator<Item = impl Submit>,
    ) -> Result<Vec<Completion>, SweepError> {
        let mut session = self.port.session();
        for (index, request) in (0..).zip(requests) {
            request.submit(&mut session, index)?;
        }
        let mut results = Vec::with_capacity(session.outstanding());
        while let Some(done) = session.wait() {
            self.account(phase, &done)?;
            results.push(done);
        }
        results.sort_unstable_by_key(|done| done.token);
        Ok(results)
    }

    /// Books a request's end. Fails if there is no point in going on.
    pub(crate) fn account(&self, phase: &'static str, done: &Completion) -> Result<(), SweepError> {
        self.phases.borrow_mut().record(phase, done);
        if done.class.is_smp() {
            self.deliveries.borrow_mut().smps.record(done);
        }
        if let Err(Failure::Transport(error)) = &done.result {
            self.port.check()?;
            self.send_error.borrow_mut().get_or_insert_with(|| error.to_string());
        }
        self.check_stop()
    }

    /// For a replay, whose replies were given at other times than they arrive.
    pub fn date_replies_by(
        &mut self,
        moment_of: impl Fn(&MadHeader) -> Option<Moment> + Send + 'static,
    ) {
        self.recorded = Some(Recorded(Box::new(moment_of)));
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.recorded.is_some()
    }

    #[inline]
    pub(crate) fn moment_of(&self, done: &Completion) -> Moment {
        if let (Some(Recorded(moment_of)), Ok(reply)) = (&self.recorded, &done.result)
            && let Some(moment) = moment_of(reply.header())
        {
            return moment;
        }
        Moment::within(done.sent_at - self.epoch, done.round_trip)
    }

    fn check_stop(&self) -> Result<(), SweepError> {
        if self.stop.load(Ordering::Relaxed) { Err(SweepError::Interrupted) } else { Ok(()) }
    }
}

/// However the work ended, the agents get to finish what they were asked.
impl Drop for Driver {
    fn drop(&mut self) {
        self.port.drain();
    }
}
