//! A capture's replies, filed by question in the order in which they came.

use std::hash::BuildHasher;
use std::ops::Range;
use std::time::Duration;

use fabwatch_mad::wire::{Layout, MadHeader, Status};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::cabling::{Cabling, NODE_INFO};
use super::question::{self, Question, Target};
use crate::pcap::Packet;

/// A request and its reply.
#[derive(Debug)]
pub(super) struct Exchange {
    /// From the start of the capture.
    pub(super) sent: Duration,
    pub(super) answered: Duration,
    pub(super) status: Status,
}

#[derive(Debug, Default)]
pub(super) struct AnswerSeries {
    /// Each with the index of its exchange, and its place in the file.
    pub(super) answers: Vec<(usize, Range<usize>)>,
    /// The last time that it was asked, no answer came.
    pub(super) ends_silent: bool,
}

#[derive(Debug, Default)]
pub(super) struct Answers {
    pub(super) cabling: Cabling,
    pub(super) exchanges: Vec<Exchange>,
    pub(super) series: FxHashMap<Question, AnswerSeries>,
    /// Whether the local port was asked who it is, as every discovery begins.
    pub(super) has_discovery: bool,
    /// The answers in all of the series.
    filed: usize,
}

impl Answers {
    /// `None` if there are more than `most` questions and answers.
    pub(super) fn new(file: &[u8], packets: &[Packet], most: usize) -> Option<Self> {
        let (mut answers, mut waiting) = (Self::default(), FxHashMap::default());
        let start = packets.first().map_or(Duration::ZERO, |packet| packet.time);
        for packet in packets {
            let mad = &file[packet.mad.clone()];
            let Ok(header) = MadHeader::parse(mad) else { continue };
            let id = (header.class(), header.low_transaction_id());
            if !header.method().is_response() {
                waiting.insert(id, packet);
                answers.has_discovery |= header.attribute_id() == NODE_INFO
                    && question::path(header, mad).is_some_and(|path| path.exits().is_empty());
                for (question, _) in answers.questions(packet, header, mad) {
                    answers.series.entry(question).or_default().ends_silent = true;
                }
            } else if let Some(request) = waiting.remove(&id)
                && !header.status().is_busy()
            {
                let [sent, answered] =
                    [request, packet].map(|packet| packet.time.saturating_sub(start));
                answers.add(
                    file,
                    request,
                    packet,
                    Exchange { sent, answered, status: header.status() },
                );
            }
            if answers.series.len() + answers.filed > most {
                return None;
            }
        }
        Some(answers)
    }

    /// The names under which a request's agent may be filed, the most exact first.
    pub(super) fn targets(
        &self,
        lid: u16,
        qp: u32,
        header: &MadHeader,
        request: &[u8],
    ) -> [Option<Target>; 2] {
        match question::path(header, request) {
            Some(path) => [
                Some(Target::Route(FxBuildHasher.hash_one(path.exits()))),
                self.cabling.follow(path.exits()).map(|entry| Target::Agent(entry.agent())),
            ],
            None => [
                Some(Target::Lid { lid, qp }),
                if qp == 0 { self.cabling.owner(lid).map(Target::Agent) } else { None },
            ],
        }
    }

    fn questions(
        &self,
        packet: &Packet,
        header: &MadHeader,
        request: &[u8],
    ) -> Vec<(Question, Range<usize>)> {
        let subjects = question::subjects(header, request);
        // Whoever answers at a LID need not be its owner of old.
        let kept = if question::path(header, request).is_some() { 2 } else { 1 };
        let targets =
            self.targets(packet.lid, packet.qp, header, request).into_iter().take(kept).flatten();
        let questions = targets.flat_map(|target| {
            subjects.iter().map(move |(subject, place)| {
                (Question { target, subject: *subject }, place.clone())
            })
        });
        questions.collect()
    }

    fn add(
        &mut self,
        file: &[u8],
        request: &Packet,
        reply: &Packet,
        exchange: Exchange,
    ) -> Option<()> {
        let (asked, given) = (&file[request.mad.clone()], &file[reply.mad.clone()]);
        let (header, echoed) = (MadHeader::parse(asked).ok()?, MadHeader::parse(given).ok()?);
        let is_directed = question::path(header, asked).is_some();
        if echoed.attribute_id() != header.attribute_id()
            || !(is_directed || reply.lid == request.lid)
        {
            return None;
        }
        if exchange.status == Status::OK
            && let Some(path) = question::path(header, asked)
        {
            self.cabling.learn(path.exits(), header, given);
        }
        for (question, place) in self.questions(request, header, asked) {
            let [from, to] =
                [place.start, place.end].map(|at| reply.mad.start + at.min(given.len()));
            let series = self.series.entry(question).or_default();
            series.ends_silent = false;
            // Two copies of one request were both answered.
            if series.answers.last().is_none_or(|(last, _)| {
                self.exchanges.get(*last).is_some_and(|last| last.answered <= exchange.sent)
            }) {
                series.answers.push((self.exchanges.len(), from..to));
                self.filed += 1;
            }
        }
        self.exchanges.push(exchange);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use fabwatch_mad::wire::opa::smp::{PortStateInfo, SmpAttribute};
    use fabwatch_mad::wire::{Class, Method, opa};

    use super::*;

    #[test]
    fn a_short_request_counts_for_every_port_that_it_names() {
        let mut file = Vec::new();
        for method in [Method::GET, Method::GET_RESPONSE] {
            let mut header = MadHeader::new(Class::SMP, opa::VERSION, method, PortStateInfo::ID);
            header.set_base_version(opa::VERSION).set_modifier(200 << 24);
            file.extend(header.as_bytes());
        }
        let packets = [0, MadHeader::LEN].map(|at| Packet {
            time: Duration::ZERO,
            lid: 1,
            qp: 0,
            mad: at..at + MadHeader::LEN,
        });
        let fits = |count: usize, most| Answers::new(&file, &packets[..count], most).is_some();
        assert_eq!([fits(1, 200), fits(1, 199)], [true, false]);
        assert_eq!([fits(2, 400), fits(2, 399)], [true, false]);
    }
}
