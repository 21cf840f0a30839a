//! A test's connection, its buffers, and the limits on its waits.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use fabwatch_model::Span;
use via::{Address, Buffer, Completion, ErrorKind, Listener, Nic, Side, Vi, Work};

use super::{Broken, pattern};
use crate::{Load, control};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const POLLS_PER_CLOCK_READ: usize = 256;

/// What a message is, in its immediate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Data,
    /// The last data of a part.
    Last,
    /// All receives are posted.
    Ready,
    /// A quarter of them are posted again.
    Credit,
    /// The last data has come.
    Done,
}

pub(super) struct Channel<'a> {
    pub load: &'a Load,
    vi: Arc<Vi>,
    /// For sending. The one used last is used next, since it is still in the cache.
    spare: Vec<Buffer>,
    unfinished_sends: usize,
    is_wanted: &'a mut dyn FnMut() -> bool,
    start: Instant,
    next_glance: Instant,
}

impl<'a> Channel<'a> {
    pub fn new(
        nic: &Nic,
        load: &'a Load,
        is_wanted: &'a mut dyn FnMut() -> bool,
    ) -> Result<Self, Broken> {
        let (start, tag) = (Instant::now(), nic.tag()?);
        let vi = Arc::new(tag.vi(control::attributes())?);
        let mut spare: Vec<Buffer> = Vec::new();
        for _ in 0..Load::DEPTH {
            vi.post_receive(tag.buffer(load.size)?)?;
            let mut buffer = tag.buffer(load.size)?;
            match spare.first() {
                Some(first) => buffer.copy_from_slice(first),
                None => pattern::fill(&mut buffer, u64::MAX),
            }
            spare.push(buffer);
        }
        Ok(Self { load, vi, spare, unfinished_sends: 0, is_wanted, start, next_glance: start })
    }

    pub fn call(&mut self, peer: &Address) -> Result<(), Broken> {
        let mut pause = Duration::from_millis(1);
        loop {
            let left = self.time_to_meet()?;
            match self.connect(peer, left)? {
                // The peer may not have had its order yet.
                Err(error) if matches!(error.kind(), ErrorKind::NoMatch | ErrorKind::Timeout) => {}
                outcome => return Ok(outcome?),
            }
            thread::sleep(pause);
            pause = POLL_INTERVAL.min(2 * pause);
        }
    }

    /// A peer that hangs holds the call for all of `time`, so it is made from another thread.
    fn connect(&mut self, peer: &Address, time: Duration) -> Result<via::Result<()>, Broken> {
        let (vi, (answer, answered)) = (Arc::clone(&self.vi), mpsc::channel());
        thread::scope(|scope| {
            let call = move || answer.send(vi.connect(peer, Some(time)));
            thread::Builder::new().spawn_scoped(scope, call).map_err(Broken::NoThread)?;
            let mut still_wanted = Ok(());
            loop {
                match answered.recv_timeout(POLL_INTERVAL) {
                    Ok(outcome) => return still_wanted.map(|()| outcome),
                    Err(mpsc::RecvTimeoutError::Disconnected) => return Err(Broken::Unwanted),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                }
                still_wanted = still_wanted.and_then(|()| self.glance(Instant::now()));
                if still_wanted.is_err() {
                    self.vi.disconnect()?;
                }
            }
        })
    }

    pub fn answer(&mut self, listener: &Listener) -> Result<(), Broken> {
        loop {
            match listener.wait(Some(self.time_to_meet()?.min(POLL_INTERVAL))) {
                Err(error) if error.kind() == ErrorKind::Timeout => {}
                request => return Ok(self.vi.accept(request?).map_err(via::Error::from)?),
            }
        }
    }

    fn time_to_meet(&mut self) -> Result<Duration, Broken> {
        self.glance(Instant::now())?;
        let left = self.load.timeout.saturating_sub(self.start.elapsed());
        if left.is_zero() { Err(Broken::NeverMet(Span(self.load.timeout))) } else { Ok(left) }
    }

    /// Fails once the test should end. Every loop calls it, and it is cheap most of the time.
    #[inline]
    pub fn glance(&mut self, now: Instant) -> Result<(), Broken> {
        if now < self.next_glance {
            return Ok(());
        }
        self.next_glance = now + POLL_INTERVAL;
        if now > self.start + self.load.limit() {
            return Err(Broken::Overdue(Span(self.load.limit())));
        }
        if (self.is_wanted)() { Ok(()) } else { Err(Broken::Unwanted) }
    }

    fn take(&mut self, side: Side) -> Result<Completion, Broken> {
        let mut since = None;
        loop {
            if self.load.spins {
                for _ in 0..POLLS_PER_CLOCK_READ {
                    if let Some(finished) = self.vi.poll(side)? {
                        return Ok(finished);
                    }
                }
            } else {
                match self.vi.wait(side, Some(POLL_INTERVAL)) {
                    Err(error) if error.kind() == ErrorKind::Timeout => {}
                    finished => return Ok(finished?),
                }
            }
            let now = Instant::now();
            self.glance(now)?;
            if now - *since.get_or_insert(now) >= self.load.timeout {
                return Err(Broken::Silent(Span(self.load.timeout)));
            }
        }
    }

    /// The next message. Its buffers must go back by [`Self::repost`].
    pub fn receive(&mut self) -> Result<(Kind, Vec<Buffer>), Broken> {
        let received = self.take(Side::Receive)?;
        received.result?;
        let kinds = [Kind::Data, Kind::Last, Kind::Ready, Kind::Credit, Kind::Done];
        let kind = kinds.into_iter().find(|kind| received.immediate == Some(*kind as u32));
        Ok((kind.ok_or(Broken::OutOfTurn)?, received.buffers))
    }

    /// The next data, and whether it is the last.
    pub fn receive_data(&mut self) -> Result<(Vec<Buffer>, bool), Broken> {
        match self.receive()? {
            (kind @ (Kind::Data | Kind::Last), buffers) => Ok((buffers, kind == Kind::Last)),
            _ => Err(Broken::OutOfTurn),
        }
    }

    pub fn repost(&mut self, buffers: Vec<Buffer>) -> Result<(), Broken> {
        Ok(self.vi.post_receive(buffers)?)
    }

    pub fn receive_signal(&mut self) -> Result<Kind, Broken> {
        let (kind, buffers) = self.receive()?;
        self.repost(buffers)?;
        Ok(kind)
    }

    /// A buffer of `length` bytes to send.
    pub fn buffer(&mut self, length: usize) -> Result<Buffer, Broken> {
        self.retire_sends()?;
        loop {
            if let Some(mut buffer) = self.spare.pop() {
                buffer.set_len(length);
                return Ok(buffer);
            }
            let sent = self.take(Side::Send)?;
            self.retire(sent)?;
        }
    }

    pub fn send_data(&mut self, buffer: Buffer, is_last: bool) -> Result<(), Broken> {
        self.post(vec![buffer], if is_last { Kind::Last } else { Kind::Data })
    }

    pub fn signal(&mut self, kind: Kind) -> Result<(), Broken> {
        self.post(Vec::new(), kind)?;
        self.retire_sends()
    }

    fn post(&mut self, buffers: Vec<Buffer>, kind: Kind) -> Result<(), Broken> {
        self.unfinished_sends += 1;
        Ok(self.vi.post_send(Work::send(buffers).with_immediate(kind as u32))?)
    }

    fn retire_sends(&mut self) -> Result<(), Broken> {
        while self.unfinished_sends > 0
            && let Some(sent) = self.vi.poll(Side::Send)?
        {
            self.retire(sent)?;
        }
        Ok(())
    }

    fn retire(&mut self, sent: Completion) -> Result<(), Broken> {
        sent.result?;
        self.unfinished_sends -= 1;
        self.spare.extend(sent.buffers);
        Ok(())
    }

    /// For the side that sends last: waits until the peer has read it and hung up.
    pub fn finish(&mut self) -> Result<(), Broken> {
        self.take(Side::Receive).map(drop)
    }
}
