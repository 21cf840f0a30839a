//! Finding and calling many agents at once, so that those that are down share one timeout.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fabwatch_model::Span;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use via::{Address, ErrorKind};

use super::TeamOptions;
use crate::Error;
use crate::control::{self, ControlConnection};

const THREADS: usize = 256;
/// Beyond one for each host: what the threads need while they connect, and the rest of the program.
const SPARE_DESCRIPTORS: usize = 64;
/// An agent's port refuses for an instant when one of its adapters closes.
const LEAST_PERSISTENCE: Duration = Duration::from_millis(100);

pub(super) fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (next, done) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let worker = || {
        while let at = next.fetch_add(1, Ordering::Relaxed)
            && at < count
        {
            let result = work(at);
            done.lock().expect("nothing panics under it").push((at, result));
        }
    };
    thread::scope(|scope| {
        // With fewer threads it only takes longer.
        for _ in 1..THREADS.min(count) {
            drop(thread::Builder::new().spawn_scoped(scope, worker));
        }
        worker();
    });
    let mut done = done.into_inner().expect("nothing panics under it");
    done.sort_unstable_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}

/// The usual soft limit is 1,024.
pub(super) fn allow_descriptors(hosts: usize) -> Result<(), Error> {
    let needed = (hosts + 2 * THREADS.min(hosts) + SPARE_DESCRIPTORS) as u64;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_none_or(|current| current >= needed) {
        return Ok(());
    }
    setrlimit(Resource::Nofile, Rlimit { current: Some(needed), ..limit }).map_err(|_| {
        Error::Setup(format!(
            "{hosts} hosts need {needed} open files; raise the limit that `ulimit -Hn` shows"
        ))
    })
}

/// Calls each of a host's addresses in turn. The error is the first one's.
pub(super) fn dial(
    line: &ControlConnection,
    addresses: &[SocketAddr],
    options: &TeamOptions,
    start: Instant,
) -> Result<SocketAddr, String> {
    let give_up = (start + options.start_time).max(Instant::now() + LEAST_PERSISTENCE);
    loop {
        let mut first_error = None;
        for address in addresses {
            let agent = Address::new(*address, control::DISCRIMINATOR);
            match agent.and_then(|agent| line.vi.connect(&agent, Some(options.load.timeout))) {
                Ok(()) => return Ok(*address),
                Err(error) => _ = first_error.get_or_insert((error, address)),
            }
        }
        let (error, address) = first_error.ok_or("it has no address")?;
        if error.kind() == ErrorKind::NoMatch
            && Instant::now() < give_up
            && !options.stop.load(Ordering::Relaxed)
        {
            thread::sleep(LEAST_PERSISTENCE / 2);
            continue;
        }
        return Err(match error.kind() {
            ErrorKind::NoMatch => format!("no `fabwatch probe agent` listens on {address}"),
            ErrorKind::Timeout => {
                format!("{address} did not answer in {}", Span(options.load.timeout))
            }
            ErrorKind::WrongKey => {
                "its agent has another key; give every host a copy of one key file".to_owned()
            }
            ErrorKind::Rejected => {
                "its agent is busy with another probe, or is listed under two names".to_owned()
            }
            _ => error.to_string(),
        });
    }
}
