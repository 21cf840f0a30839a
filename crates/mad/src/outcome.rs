//! What the engine tells its user.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabwatch_wire::{AttributeId, Class, Status};

use crate::{Address, Mad};

/// Something that happened on the port.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<T = u64> {
    /// One of our requests ended. This comes exactly once for each.
    Completed(Completion<T>),
    /// Another program sent a request.
    Incoming(Incoming),
}

/// The end of a request.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion<T = u64> {
    /// What the caller gave with the request.
    pub token: T,
    /// The request's class.
    pub class: Class,
    /// The request's attribute.
    pub attribute: AttributeId,
    /// The reply, or why there is none.
    pub result: Result<Mad, Failure>,
    /// The reply that ended the request in [`Failure::Status`], whose data may say more than its
    /// status. It is as long as the agent made it. An agent that only stayed busy leaves none.
    pub refusal: Option<Mad>,
    /// How many times it was sent.
    pub attempts: u32,
    /// When the copy that was answered left; without an answer, when the last one did, or else
    /// `ended_at`. The agent made its reply between this and `ended_at`.
    pub sent_at: Instant,
    /// When it ended.
    pub ended_at: Instant,
    /// The time from `sent_at` to `ended_at`.
    pub round_trip: Duration,
}

impl<T> Completion<T> {
    pub(crate) fn with_token<U>(self, token: U) -> Completion<U> {
        Completion {
            token,
            class: self.class,
            attribute: self.attribute,
            result: self.result,
            refusal: self.refusal,
            attempts: self.attempts,
            sent_at: self.sent_at,
            ended_at: self.ended_at,
            round_trip: self.round_trip,
        }
    }
}

/// Another program's request.
#[derive(Debug)]
#[non_exhaustive]
pub struct Incoming {
    /// Where to send the answer.
    pub from: Address,
    /// The request.
    pub mad: Mad,
}

/// Why a request has no reply.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The agent refused; or it stayed busy for the whole budget; or its redirection led nowhere.
    /// The reply itself is in [`Completion::refusal`].
    #[error("{0}")]
    Status(Status),
    /// Nothing that fitted came within the budget.
    #[error("no response")]
    Timeout,
    /// The transport could not send it, or stopped working.
    #[error("{0}")]
    Transport(Arc<io::Error>),
    /// The caller cancelled it.
    #[error("cancelled")]
    Cancelled,
    /// Its batch ran out of time.
    #[error("no response before the batch's deadline")]
    Deadline,
}

/// Counts since the engine was made.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Requests given to the transport, resends included.
    pub sent: u64,
    /// Those that were a second or later copy.
    pub resent: u64,
    /// Requests that ended in [`Failure::Timeout`].
    pub timeouts: u64,
    /// Datagrams that the transport refused.
    pub send_failures: u64,
    /// BUSY replies.
    pub busy: u64,
    /// Redirections followed.
    pub redirects: u64,
    /// Dropped: second replies to one copy of a request.
    pub duplicates: u64,
    /// Dropped: replies to a request that had ended.
    pub late: u64,
    /// Dropped: replies to nothing that we sent lately, and datagrams shorter than a header.
    pub strays: u64,
    /// Dropped: replies with a live transaction id that did not fit the request.
    pub mismatched: u64,
    /// Dropped: requests and completions for which no handler was registered.
    pub unhandled: u64,
}
