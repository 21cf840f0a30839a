//! What the provider's threads sleep on.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use crate::link::Interest;
use crate::slab::Key;

/// How often the helper thread checks that the program is still polling.
pub(crate) const TICK: Duration = Duration::from_millis(4);

const KICK_TOKEN: u64 = 1 << 32;
const TICK_TOKEN: u64 = 2 << 32;

/// A flag that can be slept on together with sockets.
#[derive(Debug)]
pub(crate) struct Event(OwnedFd);

impl Event {
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn set(&self) {
        // It fails only if it is set already.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    pub fn clear(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[derive(Debug)]
pub(crate) struct Poller {
    epoll: OwnedFd,
    timer: OwnedFd,
    pub kick: Event,
    /// Set by a tick, and cleared by whichever thread then sweeps the connections.
    pub sweep_due: AtomicBool,
}

/// Why the helper thread woke.
#[derive(Debug, Default)]
pub(crate) struct Wakeup {
    pub links: Vec<Key>,
    pub kicked: bool,
    /// A whole tick has passed with no thread of the program taking on the sweep.
    pub neglected: bool,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        let kick = Event::new()?;
        epoll::add(&epoll, &timer, EventData::new_u64(TICK_TOKEN), EventFlags::IN)?;
        epoll::add(&epoll, &kick, EventData::new_u64(KICK_TOKEN), EventFlags::IN)?;
        Ok(Self { epoll, timer, kick, sweep_due: AtomicBool::new(false) })
    }

    pub fn set_ticking(&self, ticking: bool) {
        let tv_nsec = if ticking { TICK.subsec_nanos().into() } else { 0 };
        let period = Timespec { tv_sec: 0, tv_nsec };
        let setting = Itimerspec { it_interval: period, it_value: period };
        time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)
            .expect("the timer and the period are valid");
    }

    /// Changes what a link's descriptor is watched for.
    pub fn watch(
        &self,
        fd: BorrowedFd<'_>,
        vi: Key,
        old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        let mut flags = EventFlags::empty();
        flags.set(EventFlags::IN, new.data);
        flags.set(EventFlags::OUT, new.room);
        let token = EventData::new_u64(vi.into());
        match (old == Interest::default(), flags.is_empty()) {
            _ if old == new => {}
            (_, true) => epoll::delete(&self.epoll, fd)?,
            (true, false) => epoll::add(&self.epoll, fd, token, flags)?,
            (false, false) => epoll::modify(&self.epoll, fd, token, flags)?,
        }
        Ok(())
    }

    pub fn wait(&self, wakeup: &mut Wakeup) -> io::Result<()> {
        wakeup.links.clear();
        wakeup.kicked = false;
        wakeup.neglected = false;
        let mut events = [MaybeUninit::uninit(); 64];
        let events = match epoll::wait(&self.epoll, &mut events, None) {
            Err(Errno::INTR) => return Ok(()),
            result => result?.0,
        };
        for event in events {
            match event.data.u64() {
                KICK_TOKEN => {
                    self.kick.clear();
                    wakeup.kicked = true;
                }
                TICK_TOKEN => {
                    let ticked = rustix::io::read(&self.timer, &mut [0; 8]).is_ok();
                    wakeup.neglected = ticked && self.sweep_due.swap(true, Relaxed);
                }
                token => wakeup.links.extend(Key::try_from(token).ok()),
            }
        }
        Ok(())
    }
}
