//! The connections to the agents. One that fails or falls silent is dropped, and the rest go on.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use via::{CompletionQueue, Config, ErrorKind, Nic, Side, ViId};

use super::TeamOptions;
use super::dial::{allow_descriptors, dial, in_parallel};
use crate::Error;
use crate::control::{self, ControlConnection, Order, Reply};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How much later than the time that it was given an agent may reply.
const GRACE: Duration = Duration::from_secs(2);

/// A reply, or why there will be none.
type ReplyOrLoss = Result<Reply, String>;

#[derive(Debug)]
struct Member {
    line: Arc<ControlConnection>,
    address: SocketAddr,
}

#[derive(Debug)]
pub(super) struct AgentConnections {
    /// By host; the error says why it is not, or no longer, a member.
    members: Vec<Result<Member, String>>,
    hosts_by_vi: FxHashMap<ViId, usize>,
    replies: CompletionQueue,
    timeout: Duration,
    stop: Arc<AtomicBool>,
    /// The heartbeats end when it is dropped.
    _heartbeat_guard: mpsc::Sender<()>,
}

impl AgentConnections {
    pub fn call(options: &TeamOptions) -> Result<Self, Error> {
        let count = options.hosts.len();
        allow_descriptors(count)?;
        let mut config = Config::default();
        config.port = options.port;
        config.key = options.key.clone();
        config.transport = Some(via::Transport::Tcp);
        let nic = Nic::open(config)?;
        let addresses = in_parallel(count, |host| nic.resolve(&options.hosts[host].1));
        let is_far = |found: &via::Result<Vec<SocketAddr>>| {
            found.iter().flatten().any(|address| !address.ip().to_canonical().is_loopback())
        };
        if let Some(host) = addresses.iter().position(is_far)
            && options.key.is_none()
        {
            return Err(Error::Setup(format!(
                "{} is beyond loopback, so a key is needed; make one with `fabwatch probe key`, and give every host a copy",
                options.hosts[host].0
            )));
        }

        let (tag, replies, start) = (nic.tag()?, nic.completion_queue()?, Instant::now());
        let lines = Arc::new(Mutex::new(Vec::new()));
        let heartbeat_guard = start_heartbeats(Arc::clone(&lines));
        let members = in_parallel(count, |host| {
            let addresses = addresses[host].as_ref().map_err(ToString::to_string)?;
            let line = Arc::new(
                ControlConnection::new(&tag, 1, Some(&replies))
                    .map_err(|error| error.to_string())?,
            );
            let address = for_other_hosts(dial(&line, addresses, options, start)?, addresses);
            lines.lock().expect("nothing panics under it").push(Arc::downgrade(&line));
            Ok(Member { line, address })
        });
        let ids = members
            .iter()
            .enumerate()
            .filter_map(|(host, member)| Some((member.as_ref().ok()?.line.vi.id(), host)));
        Ok(Self {
            hosts_by_vi: ids.collect(),
            members,
            replies,
            timeout: options.load.timeout,
            stop: Arc::clone(&options.stop),
            _heartbeat_guard: heartbeat_guard,
        })
    }

    pub fn has(&self, host: usize) -> bool {
        self.members[host].is_ok()
    }

    pub fn address(&self, host: usize) -> SocketAddr {
        self.members[host]
            .as_ref()
            .map_or((Ipv4Addr::UNSPECIFIED, 0).into(), |member| member.address)
    }

    pub fn losses(&self) -> impl Iterator<Item = (usize, &str)> {
        self.members
            .iter()
            .enumerate()
            .filter_map(|(host, member)| Some((host, member.as_ref().err()?.as_str())))
    }

    /// Drops the members that refuse, or whose reply `read` does not take.
    pub fn ask_all<T>(
        &mut self,
        order: &Order,
        read: impl Fn(Reply) -> Option<T>,
    ) -> Result<FxHashMap<usize, T>, Error> {
        let orders = Vec::from_iter((0..self.members.len()).map(|host| (host, order.clone())));
        let mut answers = FxHashMap::default();
        for (host, reply) in self.ask(orders, &FxHashMap::default(), self.timeout)? {
            let answer = match reply {
                Reply::Failed(reason) => Err(reason),
                reply => read(reply).ok_or_else(|| "its agent answered out of turn".to_owned()),
            };
            match answer {
                Ok(answer) => drop(answers.insert(host, answer)),
                Err(reason) => self.members[host] = Err(reason),
            }
        }
        Ok(answers)
    }

    /// The two sides of a test end together, so once one has replied the other has not long.
    pub fn ask_pairs(
        &mut self,
        orders: Vec<[(usize, Order); 2]>,
        limit: Duration,
    ) -> Result<FxHashMap<usize, Reply>, Error> {
        let partners = orders.iter().flat_map(|[(a, _), (b, _)]| [(*a, *b), (*b, *a)]).collect();
        self.ask(orders.into_iter().flatten().collect(), &partners, limit)
    }

    /// Those that give no reply are no longer members.
    fn ask(
        &mut self,
        orders: Vec<(usize, Order)>,
        partners: &FxHashMap<usize, usize>,
        limit: Duration,
    ) -> Result<FxHashMap<usize, Reply>, Error> {
        let (mut due, mut replies) = (FxHashMap::default(), FxHashMap::default());
        for (host, order) in orders {
            match self.members[host].as_ref().map(|member| member.line.send(&order)) {
                Ok(Ok(())) => _ = due.insert(host, Instant::now() + limit),
                Ok(Err(error)) => self.members[host] = Err(error.to_string()),
                Err(_) => {}
            }
        }
        let given_up_meeting = Instant::now() + self.timeout;
        while !due.is_empty() {
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            let Some((host, reply)) = self.next_reply()? else {
                let now = Instant::now();
                for (host, _) in due.extract_if(|_, due| now > *due + GRACE) {
                    self.members[host] = Err("its agent stopped answering".to_owned());
                }
                continue;
            };
            match (due.remove(&host), reply) {
                (Some(_), Ok(reply)) => {
                    // It may have failed at once, and left its partner waiting for a timeout.
                    if let Some(due) = partners.get(&host).and_then(|partner| due.get_mut(partner))
                    {
                        let has_timed_out =
                            Instant::now() >= given_up_meeting && matches!(reply, Reply::Failed(_));
                        *due = (Instant::now()
                            + if has_timed_out { Duration::ZERO } else { self.timeout })
                        .min(*due);
                    }
                    replies.insert(host, reply);
                }
                (_, reply) => {
                    self.members[host] = Err(reply
                        .err()
                        .unwrap_or_else(|| "its agent spoke out of turn".to_owned()));
                }
            }
        }
        Ok(replies)
    }

    /// `None` if nothing came for a moment.
    fn next_reply(&self) -> Result<Option<(usize, ReplyOrLoss)>, Error> {
        loop {
            let id = match self.replies.wait(Some(POLL_INTERVAL)) {
                Err(error) if error.kind() == ErrorKind::Timeout => return Ok(None),
                entry => entry?.0,
            };
            if let Some(&host) = self.hosts_by_vi.get(&id)
                && let Ok(Member { line, .. }) = &self.members[host]
                && let Ok(Some(received)) = line.vi.poll(Side::Receive)
            {
                return Ok(Some((host, line.read(received))));
            }
        }
    }
}

/// This host's agent is called over loopback, but its partners must use the network of its name.
fn for_other_hosts(called: SocketAddr, of_name: &[SocketAddr]) -> SocketAddr {
    let is_far = |address: &SocketAddr| !address.ip().to_canonical().is_loopback();
    [called].iter().chain(of_name).copied().find(is_far).unwrap_or(called)
}

/// Tells every agent, from a thread, that its controller is still there.
fn start_heartbeats(lines: Arc<Mutex<Vec<Weak<ControlConnection>>>>) -> mpsc::Sender<()> {
    let (heartbeat_guard, stopped) = mpsc::channel();
    thread::spawn(move || {
        while stopped.recv_timeout(control::HEARTBEAT) == Err(mpsc::RecvTimeoutError::Timeout) {
            let lines = lines.lock().expect("nothing panics under it").clone();
            // A failure shows when the agent is next asked something.
            for line in lines.iter().filter_map(Weak::upgrade) {
                drop(line.send(&Order::Heartbeat));
            }
        }
    });
    heartbeat_guard
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_hosts_partners_are_sent_to_the_address_of_the_name_that_was_given() {
        let [local, first, second] =
            ["127.0.0.1:1", "10.1.0.5:1", "10.2.0.5:1"].map(|text| text.parse().unwrap());
        assert_eq!(for_other_hosts(local, &[local, first, second]), first);
        assert_eq!(for_other_hosts(second, &[first, second]), second);
        assert_eq!(for_other_hosts(local, &[local]), local);
    }
}
