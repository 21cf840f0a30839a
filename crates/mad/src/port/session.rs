//! Requests whose caller waits for them: as a stream, or as a batch.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use fabwatch_wire::Class;

use super::{Owner, Port, State};
use crate::{Completion, Error, Failure, Mad, Request};

/// A stream of requests in which replies decide what is asked next. Dropping it cancels what is
/// left, and replies that come later touch nothing.
///
/// ```no_run
/// use fabwatch_mad::wire::ib::smp::{NodeInfo, Smp};
/// use fabwatch_mad::wire::ib::DirectedPath;
/// use fabwatch_mad::{Port, Request};
///
/// /// Counts the nodes that answer behind the ports of the nearest switch.
/// fn neighbours(port: &Port) -> Result<usize, Box<dyn std::error::Error>> {
///     let switch = DirectedPath::new(&[1])?;
///     let mut session = port.session();
///     session.submit(&Request::ib_directed::<NodeInfo>(&switch, 0), 0)?;
///     let mut answered = 0;
///     while let Some(done) = session.wait() {
///         match (done.token, done.result) {
///             (0, reply) => {
///                 for exit in 1..=reply?.parse::<Smp>()?.attribute::<NodeInfo>().port_count() {
///                     let request = Request::ib_directed::<NodeInfo>(&switch.then(exit)?, 0);
///                     session.submit(&request, exit.into())?;
///                 }
///             }
///             (_, reply) => answered += usize::from(reply.is_ok()),
///         }
///     }
///     Ok(answered)
/// }
/// ```
#[derive(Debug)]
pub struct Session<'a> {
    port: &'a Port,
    mailbox: usize,
    outstanding: usize,
}

impl Port {
    /// Starts a stream of requests.
    pub fn session(&self) -> Session<'_> {
        Session {
            port: self,
            mailbox: self.lock().mailboxes.insert(VecDeque::new()),
            outstanding: 0,
        }
    }

    /// Sends any number of requests, and returns the outcome of each at its index.
    ///
    /// It is an error if a request is malformed or not bound, in which case none is sent, or if the
    /// transport refused them all. The batch ends within [`Config::batch_deadline`](crate::Config).
    pub fn batch<M: AsRef<[u8]>>(
        &self,
        requests: impl IntoIterator<Item = Request<M>>,
    ) -> Result<Vec<Result<Mad, Failure>>, Error> {
        self.batch_within(requests, self.config().batch_deadline)
    }

    /// A [`batch`](Self::batch) with a deadline of its own.
    pub fn batch_within<M: AsRef<[u8]>>(
        &self,
        requests: impl IntoIterator<Item = Request<M>>,
        deadline: Duration,
    ) -> Result<Vec<Result<Mad, Failure>>, Error> {
        Ok(self
            .batch_completions(requests, deadline)?
            .into_iter()
            .map(|done| done.result)
            .collect())
    }

    /// Like [`batch_within`](Self::batch_within), but with all that is known of each request, such
    /// as the [reply that refused it](Completion::refusal). Each token is the request's index.
    pub fn batch_completions<M: AsRef<[u8]>>(
        &self,
        requests: impl IntoIterator<Item = Request<M>>,
        deadline: Duration,
    ) -> Result<Vec<Completion>, Error> {
        let deadline = self.now().checked_add(deadline);
        // The caller's iterator must not run under the lock.
        let requests: Vec<Request<M>> = requests.into_iter().collect();
        let mut session = self.session();
        let mut completions = Vec::with_capacity(requests.len());
        {
            // One hold of the lock, so that no other thread sends the start of a faulty batch.
            let mut state = self.lock();
            let submitted = (0..)
                .zip(requests)
                .try_for_each(|(index, request)| session.submit_to(&mut state, &request, index));
            if submitted.is_err() {
                session.cancel(&mut state);
            }
            submitted?;
        }
        while let Some(done) = session.wait_for(deadline, None) {
            completions.push(done);
        }
        if session.outstanding > 0 {
            let mut state = self.lock();
            session.cancel(&mut state);
            for mut done in state.mailboxes[session.mailbox].drain(..) {
                if matches!(done.result, Err(Failure::Cancelled)) {
                    done.result = Err(Failure::Deadline);
                }
                completions.push(done);
            }
        }
        completions.sort_unstable_by_key(|done| done.token);
        let was_not_sent = |done: &Completion| {
            done.attempts <= 1 && matches!(done.result, Err(Failure::Transport(_)))
        };
        match completions.first().map(|done| &done.result) {
            Some(Err(Failure::Transport(error))) if completions.iter().all(was_not_sent) => {
                Err(Error::Transport(error.clone()))
            }
            _ => Ok(completions),
        }
    }
}

impl Session<'_> {
    /// Queues a request. It leaves when some thread next waits on the port.
    pub fn submit<M: AsRef<[u8]>>(
        &mut self,
        request: &Request<M>,
        token: u64,
    ) -> Result<(), Error> {
        self.submit_to(&mut self.port.lock(), request, token)
    }

    /// The next request to end, or `None` if there is none left.
    pub fn wait(&mut self) -> Option<Completion> {
        self.wait_for(None, None)
    }

    /// Like [`Self::wait`], but `None` as soon as [`Self::has_room`] for `class`.
    pub fn wait_unless_room(&mut self, class: Class) -> Option<Completion> {
        self.wait_for(None, Some(class))
    }

    /// Whether the window of `class` has a free place, and no completion waits that may want it.
    /// A caller that submits only then keeps the window full and the order in its own hands.
    pub fn has_room(&self, class: Class) -> bool {
        let state = self.port.lock();
        state.mailboxes[self.mailbox].is_empty() && state.engine.has_room(class)
    }

    /// How many requests have been submitted and not yet returned by a wait.
    pub fn outstanding(&self) -> usize {
        self.outstanding
    }

    fn submit_to<M: AsRef<[u8]>>(
        &mut self,
        state: &mut State,
        request: &Request<M>,
        token: u64,
    ) -> Result<(), Error> {
        state.engine.submit(request, Owner { mailbox: Some(self.mailbox), token })?;
        self.outstanding += 1;
        Ok(())
    }

    fn wait_for(&mut self, deadline: Option<Instant>, room: Option<Class>) -> Option<Completion> {
        let done = self.port.drive(deadline, |state| {
            match state.mailboxes[self.mailbox].pop_front() {
                Some(done) => Some(Some(done)),
                None => room
                    .map_or(self.outstanding == 0, |class| state.engine.has_room(class))
                    .then_some(None),
            }
        })??;
        self.outstanding -= 1;
        Some(done)
    }

    fn cancel(&self, state: &mut State) {
        state.engine.cancel(self.port.now(), |owner| owner.mailbox == Some(self.mailbox));
        state.deliver();
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let mut state = self.port.lock();
        if self.outstanding > 0 {
            self.cancel(&mut state);
        }
        state.mailboxes.remove(self.mailbox);
    }
}
