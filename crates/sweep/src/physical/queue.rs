//! Asks many nodes at once, and each of them one thing at a time.

use std::collections::VecDeque;

use fabwatch_mad::{Address, Binding, Failure, Request};
use fabwatch_model::{Lid, PortId};
use fabwatch_wire::Status;
use fabwatch_wire::ib::MAD_LEN;
use fabwatch_wire::ib::vendor::{self, Register, VendorRequest};

use super::Survey;
use crate::dispatch::is_silence;
use crate::{Driver, SweepError};

const PHASE: &str = "registers";
/// The modifier, which is the register's number.
const ECHOED: std::ops::Range<usize> = 20..24;
/// A node that ignores so many questions in a row is asked no more in this round.
const STRIKES: u8 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Question {
    GeneralInfo,
    Register(Register),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    Silence,
    /// The device has no such register.
    Unsupported,
    /// It has nothing for that index.
    BadIndex,
}

#[derive(Debug)]
pub(super) struct Reply<'a> {
    pub(super) question: Question,
    pub(super) result: Result<&'a [u8], Refusal>,
}

#[derive(Debug, Clone)]
pub(super) struct Queue {
    pub(super) agent: PortId,
    lid: Lid,
    pub(super) questions: VecDeque<Question>,
    /// The port that the questions are about, and those whose turn is to come.
    pub(super) current: Option<PortId>,
    pub(super) waiting: VecDeque<PortId>,
    strikes: u8,
}

impl Queue {
    pub(super) fn new(agent: PortId, lid: Lid) -> Self {
        let (questions, waiting) = Default::default();
        Self { agent, lid, questions, current: None, waiting, strikes: 0 }
    }

    pub(super) fn ask(&mut self, register: Register) {
        if !self.questions.contains(&Question::Register(register)) {
            self.questions.push_back(Question::Register(register));
        }
    }

    pub(super) fn is_given_up(&self) -> bool {
        self.strikes >= STRIKES
    }
}

/// Calls `step` when a queue's turn begins, and with each reply. It may add questions. The queues
/// that are unfinished at the survey's deadline keep theirs.
pub(super) fn run(
    driver: &Driver,
    survey: &Survey<'_>,
    queues: &mut [Queue],
    mut step: impl FnMut(usize, &mut Queue, Option<Reply<'_>>),
) -> Result<(), SweepError> {
    if queues.is_empty() || !driver.may_speak(Binding::new(vendor::CLASS, vendor::VERSION)) {
        return Ok(());
    }
    let (mut session, mut started) = (driver.port.session(), 0);
    loop {
        let may_start = started < queues.len() && driver.elapsed() < survey.deadline;
        let place = if may_start && session.has_room(vendor::CLASS) {
            step(started, &mut queues[started], None);
            started += 1;
            started - 1
        } else {
            let done =
                if may_start { session.wait_unless_room(vendor::CLASS) } else { session.wait() };
            let done = match done {
                Some(done) => done,
                None if may_start => continue,
                None => return Ok(()),
            };
            driver.account(PHASE, &done)?;
            let place = usize::try_from(done.token).unwrap_or_default();
            let queue = &mut queues[place];
            let Some(question) = queue.questions.pop_front() else { continue };
            let result = done.result.as_ref().map(|reply| &reply[..]).map_err(refusal);
            queue.strikes = if result == Err(Refusal::Silence) { queue.strikes + 1 } else { 0 };
            step(place, queue, Some(Reply { question, result }));
            place
        };
        let queue = &queues[place];
        if let Some(question) = queue.questions.front()
            && driver.elapsed() < survey.deadline
        {
            let mad = match *question {
                Question::GeneralInfo => VendorRequest::general_info(),
                Question::Register(register) => VendorRequest::register(register),
            };
            let request = Request::new(Address::general(queue.lid), mad);
            session.submit(&request.expect_len(MAD_LEN).expect_echo(ECHOED), place as u64)?;
        }
    }
}

fn refusal(failure: &Failure) -> Refusal {
    match failure {
        _ if is_silence(failure) => Refusal::Silence,
        Failure::Status(status) if status.code() == Status::BAD_VALUE => Refusal::BadIndex,
        _ => Refusal::Unsupported,
    }
}
