//! The engine, driven by hand in virtual time.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use fabwatch_mad::wire::ib::ClassPortInfo;
use fabwatch_mad::wire::ib::DirectedPath;
use fabwatch_mad::wire::ib::perf::{PerfMad, PortCounters};
use fabwatch_mad::wire::ib::smp::{PortInfo, Smp};
use fabwatch_mad::wire::{AttributeId, Class, Layout, Lid, MadHeader, Status};
use fabwatch_mad::*;
use proptest::prelude::*;

const MS: Duration = Duration::from_millis(1);

struct Bench {
    engine: Engine,
    start: Instant,
    now: Instant,
}

#[derive(Clone)]
struct Sent {
    to: Address,
    mad: Vec<u8>,
    at: Duration,
    timeout: Duration,
}

impl Sent {
    fn reply(&self, status: Status) -> Vec<u8> {
        let mut reply = self.mad.clone();
        MadHeader::parse_mut(&mut reply).unwrap().make_response(status);
        // As the kernel does.
        reply[8..12].copy_from_slice(&[0, 0, 0, 2]);
        reply
    }
}

impl Bench {
    fn new() -> Self {
        Self::with(|_| {})
    }

    fn with(change: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        change(&mut config);
        let mut engine = Engine::new(config);
        for binding in [Binding::IB_PERF, Binding::IB_SMP, Binding::IB_SMP_DIRECTED] {
            engine.bind(binding).unwrap();
        }
        let start = Instant::now();
        Self { engine, start, now: start }
    }

    fn ask(&mut self, lid: u32, token: u64) {
        self.engine
            .submit(&Request::ib_perf(Lid(lid), PerfMad::get::<PortCounters>(1)), token)
            .unwrap();
    }

    fn ask_directed(&mut self, exit: u8) {
        let path = DirectedPath::new(&[1, exit]).unwrap();
        self.engine.submit(&Request::ib_directed::<PortInfo>(&path, 3), exit.into()).unwrap();
    }

    fn sent(&mut self) -> Vec<Sent> {
        let at = self.now - self.start;
        let copy = |sent: Transmit| Sent {
            to: sent.to,
            mad: sent.mad.to_vec(),
            at,
            timeout: sent.timeout,
        };
        std::iter::from_fn(|| self.engine.poll_transmit(self.now).map(copy)).collect()
    }

    /// Jumps from deadline to deadline, and returns what was sent on the way.
    fn pass(&mut self, time: Duration) -> Vec<Sent> {
        let (end, mut sent) = (self.now + time, self.sent());
        while self.now < end {
            self.now = self.engine.poll_timeout().map_or(end, |at| at.min(end));
            self.engine.handle_timeout(self.now);
            sent.extend(self.sent());
        }
        sent
    }

    fn answer(&mut self, sent: &Sent, status: Status) {
        self.engine.handle_datagram(self.now, sent.to, &sent.reply(status));
    }

    fn redirect(&mut self, sent: &Sent, lid: u16) {
        let mut reply = sent.reply(Status::REDIRECT);
        let info = PerfMad::parse_mut(&mut reply).unwrap().attribute_mut::<ClassPortInfo>();
        info.set_redirect_lid(lid)
            .set_redirect_qp(9)
            .set_redirect_qkey(77)
            .set_redirect_sl(3)
            .set_redirect_pkey(0x8002);
        self.engine.handle_datagram(self.now, sent.to, &reply);
    }

    fn ended(&mut self) -> Vec<Completion> {
        let completion = |event| if let Event::Completed(done) = event { Some(done) } else { None };
        std::iter::from_fn(|| self.engine.poll_event()).filter_map(completion).collect()
    }
}

#[test]
fn binding_twice_and_not_at_all_are_errors() {
    let mut engine = Engine::new(Config::default());
    let request = Request::ib_perf(Lid(1), PerfMad::get::<PortCounters>(1));
    assert!(matches!(engine.submit(&request, 0), Err(Error::NotBound(Class::PERF, 1))));
    engine.bind(Binding::IB_PERF).unwrap();
    assert!(matches!(engine.bind(Binding::IB_PERF), Err(Error::AlreadyBound(Class::PERF, 1))));
    engine.bind(Binding::new(Class::PERF, 0x80)).unwrap();
    assert!(matches!(
        engine.submit(&Request::new(Address::general(Lid(1)), [1; 23]), 0),
        Err(Error::BadLength(23))
    ));
}

#[test]
fn silence_is_resent_with_growing_waits_and_ends_with_the_budget() {
    let mut bench = Bench::new();
    bench.ask(1, 0);
    let sent = bench.pass(2000 * MS);
    let waits: Vec<Duration> = sent.windows(2).map(|pair| pair[1].at - pair[0].at).collect();
    assert!(waits.len() >= 5 && waits[0] >= 35 * MS && waits.is_sorted(), "{waits:?}");
    for (copy, id) in sent.iter().zip(1..) {
        assert_eq!(MadHeader::parse(&copy.mad).unwrap().low_transaction_id(), id);
        assert_eq!(copy.at + copy.timeout, 750 * MS, "the kernel gets the rest of the budget");
    }
    let [done] = &bench.ended()[..] else { panic!() };
    assert!(matches!(done.result, Err(Failure::Timeout)));
    assert_eq!((done.ended_at - bench.start, done.attempts as usize), (750 * MS, sent.len()));
    assert!(bench.engine.is_idle());
}

#[test]
fn smps_wait_longer_and_keep_their_window_while_resent() {
    let mut bench = Bench::new();
    for exit in 1..=5 {
        bench.ask_directed(exit);
    }
    assert_eq!(bench.pass(199 * MS).len(), 4);
    let resent = bench.pass(600 * MS);
    assert_eq!(resent.len(), 8);
    assert!(
        resent.iter().all(|copy| Smp::parse(&copy.mad).unwrap().path().unwrap().exits() != [1, 5])
    );
    assert_eq!(bench.pass(MS).len(), 1);
    assert_eq!(bench.ended().len(), 4);
}

#[test]
fn a_reported_loss_frees_the_window_but_hastens_no_resend() {
    let mut bench = Bench::new();
    for exit in 1..=5 {
        bench.ask_directed(exit);
    }
    let first = bench.sent();
    bench.engine.handle_lost(&first[0].mad[..24]);
    let [next] = &bench.pass(199 * MS)[..] else { panic!() };
    assert_eq!(Smp::parse(&next.mad).unwrap().path().unwrap().exits(), [1, 5]);
}

#[test]
fn the_first_answer_counts_and_a_spare_copy_holds_the_agents_window() {
    let mut bench = Bench::with(|config| config.windows.per_agent = 1);
    bench.ask(1, 0);
    bench.ask(1, 1);
    let copies = bench.pass(50 * MS);
    assert_eq!(copies.len(), 2);
    bench.answer(&copies[0], Status::OK);
    let [done] = &bench.ended()[..] else { panic!() };
    assert_eq!((done.token, done.sent_at), (0, bench.start));
    assert!(bench.pass(30 * MS).is_empty(), "the agent still has our second copy");

    bench.answer(&copies[1], Status::OK);
    assert_eq!((bench.sent().len(), bench.ended().len()), (1, 0));
    bench.answer(&copies[0], Status::OK);
    let stats = bench.engine.stats();
    assert_eq!((stats.late, stats.duplicates), (1, 1));
}

#[test]
fn a_slow_agent_gets_longer_and_a_fast_one_does_not() {
    let mut bench = Bench::new();
    for (lid, delay) in [(1, 100 * MS), (2, MS)] {
        bench.ask(lid, 0);
        let copies = bench.pass(delay);
        for copy in copies.iter() {
            bench.answer(copy, Status::OK);
        }
    }
    bench.ask(1, 1);
    bench.ask(2, 2);
    let lids: Vec<u32> = bench.pass(80 * MS).iter().map(|copy| copy.to.lid.0).collect();
    assert_eq!(lids, [1, 2, 2]);
}

#[test]
fn replies_that_do_not_fit_are_counted_and_dropped() {
    let mut bench = Bench::new();
    bench.ask(1, 0);
    bench.ask_directed(2);
    let [smp, perf] = &bench.sent()[..] else { panic!() };
    let changed = |sent: &Sent, at: usize| {
        let mut reply = sent.reply(Status::OK);
        reply[at] ^= 2;
        (sent.to, reply)
    };
    let (class, method, attribute, modifier, port_select, second_hop) = (1, 3, 17, 23, 65, 130);
    for (from, reply) in [
        changed(perf, class),
        changed(perf, method),
        changed(perf, attribute),
        changed(perf, port_select),
        changed(smp, modifier),
        changed(smp, second_hop),
        (perf.to, perf.reply(Status::OK)[..255].to_vec()),
        (Address::general(Lid(2)), perf.reply(Status::OK)),
        changed(perf, 12),
        (perf.to, vec![1, 4, 1]),
    ] {
        bench.engine.handle_datagram(bench.now, from, &reply);
    }
    assert!(bench.ended().is_empty());
    assert_eq!((bench.engine.stats().mismatched, bench.engine.stats().strays), (8, 2));

    bench.answer(smp, Status::OK);
    bench.answer(perf, Status::BAD_VALUE);
    let [first, second] = &bench.ended()[..] else { panic!() };
    assert_eq!(first.result.as_ref().unwrap().header().attribute_id(), AttributeId(0x15));
    assert!(matches!(second.result, Err(Failure::Status(Status::BAD_VALUE))));
}

#[test]
fn busy_is_retried_and_reported_only_if_it_lasts() {
    let mut bench = Bench::new();
    bench.ask(1, 1);
    bench.ask(2, 2);
    for _ in 0..800 {
        for copy in bench.pass(MS) {
            let has_time = copy.to.lid == Lid(1) && copy.at > 50 * MS;
            bench.answer(&copy, if has_time { Status::OK } else { Status::BUSY });
        }
    }
    let [freed, swamped] = &bench.ended()[..] else { panic!() };
    assert_eq!((freed.token, freed.attempts, freed.result.is_ok()), (1, 3, true));
    assert!(matches!(swamped.result, Err(Failure::Status(Status::BUSY))));
}

#[test]
fn a_redirection_is_followed_remembered_and_forgotten() {
    let mut bench = Bench::new();
    bench.ask(1, 0);
    let first = bench.sent().remove(0);
    bench.redirect(&first, 50);
    let second = bench.sent().remove(0);
    let to = second.to;
    assert_eq!((to.lid, to.qp, to.qkey, to.sl, to.pkey), (Lid(50), 9, 77, Some(3), Some(0x8002)));
    bench.answer(&second, Status::OK);
    assert!(bench.ended()[0].result.is_ok());

    bench.ask(1, 1);
    assert_eq!(bench.sent()[0].to, to);
    bench.engine.forget(Lid(1));
    bench.ask(1, 2);
    assert_eq!(bench.sent()[0].to.lid, Lid(1));
}

#[test]
fn redirections_in_a_circle_or_to_nowhere_end() {
    for (target, copies) in [(1, 5), (0, 1)] {
        let mut bench = Bench::new();
        bench.ask(1, 0);
        while let Some(copy) = bench.sent().pop() {
            bench.redirect(&copy, target);
        }
        let [done] = &bench.ended()[..] else { panic!() };
        assert!(matches!(done.result, Err(Failure::Status(Status::REDIRECT))));
        assert_eq!(done.attempts, copies);
    }
}

#[test]
fn an_overtaken_request_gives_up_its_place_but_a_stall_opens_no_window() {
    let mut bench = Bench::with(|config| config.windows.general = 2);
    for lid in 1..=5 {
        bench.ask(lid, 0);
    }
    let first = bench.pass(MS / 10);
    bench.answer(&first[1], Status::OK);
    let lids = |sent: Vec<Sent>| sent.iter().map(|copy| copy.to.lid.0).collect::<Vec<_>>();
    assert_eq!(lids(bench.pass(2 * MS)), [3, 4], "LID 2 overtook LID 1");
    assert!(bench.pass(30 * MS).is_empty(), "nothing has overtaken LIDs 3 and 4");
}

#[test]
fn the_rate_limit_spaces_requests() {
    let mut bench = Bench::with(|config| config.max_rate = NonZeroU32::new(1000));
    for lid in 1..=100 {
        bench.ask(lid, 0);
    }
    let times: Vec<Duration> = bench.pass(20 * MS).iter().map(|copy| copy.at).collect();
    assert_eq!(times, (0..=20).map(|index| index * MS).collect::<Vec<_>>());
}

#[test]
fn the_management_key_is_sent_in_smps_alone_and_never_printed() {
    let key = 0x1122_3344_5566_7788_u64;
    let mut bench = Bench::with(|config| config.m_key = Some(MKey::new(key)));
    bench.ask_directed(1);
    bench.ask(1, 0);
    let sent = bench.sent();
    assert_eq!((&sent[0].mad[24..32], &sent[1].mad[24..32]), (&key.to_be_bytes()[..], &[0; 8][..]));
    let printed = format!("{:?}", bench.engine);
    assert!(!printed.contains(&key.to_string()) && !printed.contains("17, 34, 51"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_happens_each_request_ends_once(steps in prop::collection::vec((0..10_u8, any::<u8>()), 1..300)) {
        let mut bench = Bench::with(|config| config.windows.general = 5);
        let (mut sent, mut submitted) = (Vec::<Sent>::new(), 0);
        for (action, choice) in steps {
            let copy = sent.iter().rev().nth(usize::from(choice % 8)).cloned();
            match (action, copy) {
                (0, _) => {
                    let request = Request::ib_smp(Lid(1), Smp::get::<PortInfo>(0));
                    bench.engine.submit(&request, submitted).unwrap();
                    submitted += 1;
                }
                (1 | 2, _) | (_, None) => {
                    bench.ask(u32::from(choice % 4) + 1, submitted);
                    submitted += 1;
                }
                (3, Some(copy)) => bench.answer(&copy, Status::OK),
                (4, Some(copy)) => bench.answer(&copy, Status(choice.into())),
                (5, Some(copy)) => bench.redirect(&copy, (choice % 3).into()),
                (6, Some(copy)) => bench.engine.handle_lost(&copy.mad),
                (7, Some(copy)) => {
                    let id = MadHeader::parse(&copy.mad).unwrap().low_transaction_id();
                    bench.engine.handle_send_error(bench.now, id, std::io::ErrorKind::Other.into());
                }
                (8, _) => bench.engine.cancel(bench.now, |token| token % 16 == u64::from(choice % 16)),
                _ => sent.extend(bench.pass(u32::from(choice) * MS)),
            }
            sent.extend(bench.sent());
        }
        bench.pass(Duration::from_secs(600));
        let mut ends = HashMap::new();
        for done in bench.ended().iter() { *ends.entry(done.token).or_insert(0) += 1; }
        prop_assert_eq!(ends, (0..submitted).map(|token| (token, 1)).collect());
        prop_assert!(bench.engine.is_idle() && bench.engine.poll_timeout().is_none());

        // No place in a window has leaked.
        for lid in 1..=4 { bench.ask(lid, 0); bench.ask(lid, 0) }
        for exit in 1..=9 { bench.ask_directed(exit); }
        prop_assert_eq!(bench.sent().len(), 5 + 4);
    }
}
