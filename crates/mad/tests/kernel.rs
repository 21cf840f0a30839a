//! The umad transport on Linux's own `ib_umad`, which alone uses the 64-byte header.
//! `tools/in-guest` provides a Soft-RoCE device: it has no SMPs and no LIDs, but the same kernel code.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::net::Ipv6Addr;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fabwatch_mad::umad::{Options, Umad};
use fabwatch_mad::wire::ib::perf::{PerfAttribute, PerfMad, PortCounters, PortCountersExtended};
use fabwatch_mad::wire::{Class, Layout, Lid, Method, Status};
use fabwatch_mad::*;

fn open() -> Umad {
    let mut options = Options::default();
    options.allow_ethernet = true;
    Umad::open(&options).unwrap()
}

fn own_address() -> Address {
    let index =
        std::env::var("RXE_GID_INDEX").expect("run this through tools/in-guest").parse().unwrap();
    let mut address = Address::general(Lid(0));
    address.global = Some(GlobalRoute::new("fd00::1".parse::<Ipv6Addr>().unwrap().octets(), index));
    address
}

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn a_request_is_answered_by_our_agent_and_another_times_out() {
    let agent = Port::new(open(), Config::default());
    agent.bind(Binding::IB_PERF.serving(Method::GET)).unwrap();
    let answer = |context: &mut Context, event| {
        let Event::Incoming(request) = event else { return };
        let mut reply = request.mad.parse::<PerfMad>().unwrap().clone();
        reply.header_mut().make_response(Status::OK);
        reply.attribute_mut::<PortCounters>().set_symbol_errors(4242);
        context.respond(request.from, reply.as_bytes()).unwrap();
    };
    agent.register(Class::PERF, PortCounters::ID, answer).unwrap();

    // An emulated processor can be very slow.
    let mut config = Config::default();
    config.general.budget = Duration::from_secs(4);
    let client = Port::new(open(), config);
    client.bind(Binding::IB_PERF).unwrap();

    let done = AtomicBool::new(false);
    let results = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                agent.run_until(agent.now() + Duration::from_millis(20)).unwrap();
            }
        });
        let mads = [PerfMad::get::<PortCounters>(3), PerfMad::get::<PortCountersExtended>(3)];
        let results =
            client.batch(mads.map(|mad| Request::new(own_address(), mad).expect_len(256)));
        done.store(true, Ordering::Relaxed);
        results.unwrap()
    });

    let reply = results[0].as_ref().unwrap();
    let counters = reply.parse::<PerfMad>().unwrap().attribute::<PortCounters>();
    assert_eq!((reply.len(), counters.port_select(), counters.symbol_errors()), (256, 3, 4242));
    assert_ne!(reply.header().transaction_id() >> 32, 0, "the kernel rewrites the high half");
    assert!(matches!(results[1], Err(Failure::Timeout)));
    assert!(agent.stats().unhandled > 1, "the agent saw the unanswered request and its resends");
}

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn the_kernels_notice_of_a_timeout_is_a_loss() {
    let (class, umad, deaf) = (Class(0x09), open(), open());
    deaf.bind(&Binding::new(class, 1).serving(Method::GET)).unwrap();
    umad.bind(&Binding::new(class, 1)).unwrap();
    let mut request = [0; 256];
    request[..4].copy_from_slice(&[1, class.0, 1, Method::GET.0]);
    request[15] = 99;
    umad.send(&own_address(), &request, Duration::from_millis(50)).unwrap();

    let mut record = Vec::new();
    let received = (0..60).find_map(|_| {
        umad.wait(Duration::from_secs(1)).unwrap();
        umad.receive(&mut record).unwrap()
    });
    assert_eq!((received, record.len(), record[15]), (Some(Received::Lost), 24, 99));
}

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn an_ethernet_port_is_refused_with_its_reason() {
    let message = Umad::open(&Options::default()).unwrap_err().to_string();
    assert!(message.contains("rxe0 port 1: it is in Ethernet mode"), "{message}");
    let message = open().bind(&Binding::IB_SMP_DIRECTED).unwrap_err().to_string();
    assert!(message.contains("this port carries no SMPs"), "{message}");
}

/// Answers on a device of its own, below the engine, so that a test decides each request's fate.
/// `fate` gets the number of the arrival and says how many replies it is to have.
fn with_agent<T: Send>(
    mut fate: impl FnMut(usize, &PerfMad) -> usize + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (agent, done) = (open(), AtomicBool::new(false));
    agent.bind(&Binding::IB_PERF.serving(Method::GET)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let (mut record, mut arrivals) = (Vec::new(), 0..);
            while !done.load(Ordering::Relaxed) {
                agent.wait(Duration::from_millis(20)).unwrap();
                while let Ok(Some(Received::From(from))) = agent.receive(&mut record) {
                    let mut reply = PerfMad::parse(&record).unwrap().clone();
                    let copies = fate(arrivals.next().unwrap(), &reply);
                    let mark = reply.header().modifier();
                    reply.header_mut().make_response(Status::OK);
                    reply.attribute_mut::<PortCounters>().set_xmit_data(mark);
                    // The kernel may refuse a reply that equals one still on its way out.
                    for _ in 0..copies {
                        _ = agent.send(&from, reply.as_bytes(), Duration::ZERO);
                    }
                }
            }
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, Ordering::Relaxed);
        result.unwrap()
    })
}

/// Every request goes to one agent, so its window is made the whole one.
fn client(resend_after: Duration) -> Port {
    let mut config = Config::default();
    config.general.budget = Duration::from_secs(40);
    config.general.min_wait = resend_after;
    config.windows.per_agent = config.windows.general;
    let client = Port::new(open(), config);
    client.bind(Binding::IB_PERF).unwrap();
    client
}

/// Each request carries its mark in the modifier, and its reply gives that back as a counter.
fn marked(marks: Range<u32>) -> impl Iterator<Item = Request<PerfMad>> {
    let to = own_address();
    marks.map(move |mark| {
        let mut mad = PerfMad::get::<PortCounters>(1);
        mad.header_mut().set_modifier(mark);
        Request::new(to, mad).expect_len(256)
    })
}

fn marks_of(results: &[Result<Mad, Failure>]) -> Vec<u32> {
    let mark =
        |reply: &Mad| reply.parse::<PerfMad>().unwrap().attribute::<PortCounters>().xmit_data();
    results.iter().map(|result| mark(result.as_ref().unwrap())).collect()
}

const NEVER: Duration = Duration::from_secs(40);

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn two_programs_with_the_same_transaction_ids_get_their_own_replies() {
    let mut ids = Vec::new();
    let note_id = |_, request: &PerfMad| {
        ids.push(request.header().transaction_id());
        1
    };
    with_agent(note_id, || {
        thread::scope(|scope| {
            for marks in [0..50, 100..150] {
                scope.spawn(move || {
                    assert!(
                        marks_of(&client(NEVER).batch(marked(marks.clone())).unwrap())
                            .into_iter()
                            .eq(marks)
                    )
                });
            }
        })
    });
    let distinct = |part: fn(&u64) -> u64| ids.iter().map(part).collect::<BTreeSet<_>>().len();
    assert_eq!(
        [distinct(|id| id >> 32), distinct(|id| id & 0xFFFF_FFFF), distinct(|id| *id)],
        [2, 50, 100]
    );
}

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn a_resend_has_a_new_id_while_the_kernel_still_holds_the_first_copy() {
    let mut ids = Vec::new();
    let third_copy = |arrival, request: &PerfMad| {
        ids.push(request.header().low_transaction_id());
        usize::from(arrival >= 2)
    };
    let client = client(Duration::from_millis(50));
    let results = with_agent(third_copy, || client.batch(marked(7..8)).unwrap());
    assert_eq!((marks_of(&results), client.stats().send_failures), (vec![7], 0));
    assert!(ids.len() >= 3 && ids.iter().collect::<BTreeSet<_>>().len() == ids.len(), "{ids:?}");
}

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn the_kernel_drops_a_second_reply_and_refuses_an_id_that_is_pending() {
    let client = client(NEVER);
    let results = with_agent(|_, _| 2, || client.batch(marked(0..20)).unwrap());
    assert!(marks_of(&results).into_iter().eq(0..20));
    assert_eq!((client.stats().duplicates, client.stats().late), (0, 0));

    let (umad, request) = (open(), PerfMad::get::<PortCounters>(1));
    umad.bind(&Binding::IB_PERF).unwrap();
    let send =
        || umad.send(&own_address(), request.as_bytes(), NEVER).map_err(|error| error.kind());
    assert_eq!(with_agent(|_, _| 0, || [send(), send()]), [Ok(()), Err(ErrorKind::InvalidInput)]);
}

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn a_full_window_loses_nothing() {
    let client = client(NEVER);
    let mut in_flight = 0;
    let note_peak = |arrival, _: &PerfMad| {
        in_flight = in_flight.max(client.stats().sent - arrival as u64);
        1
    };
    let results = with_agent(note_peak, || client.batch(marked(0..2000)).unwrap());
    assert!(marks_of(&results).into_iter().eq(0..2000));
    assert_eq!((in_flight, client.stats().resent), (128, 0));
}

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn batches_from_four_threads_share_a_port() {
    let client = &client(NEVER);
    let batch = |first| {
        assert!(
            marks_of(&client.batch(marked(first..first + 200)).unwrap())
                .into_iter()
                .eq(first..first + 200)
        )
    };
    with_agent(
        |_, _| 1,
        || {
            thread::scope(|scope| {
                for index in 0..4 {
                    _ = scope.spawn(move || batch(1000 * index));
                }
            })
        },
    );
    assert_eq!(client.stats().sent, 800);
}

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn a_get_that_nobody_serves_is_refused_by_the_kernel_and_a_method_has_one_owner() {
    let refused = client(NEVER).batch(marked(0..1)).unwrap();
    assert!(matches!(refused[0], Err(Failure::Status(Status::UNSUPPORTED))), "{refused:?}");

    let second = with_agent(|_, _| 0, || open().bind(&Binding::IB_PERF.serving(Method::GET)));
    assert!(second.unwrap_err().to_string().contains("another program serves these methods"));
}

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn a_user_without_permission_is_told_the_udev_rule() {
    const NAME: &str = "a_user_without_permission_is_told_the_udev_rule";
    if std::env::var_os("AS_NOBODY").is_none() {
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output = again
            .args(["--ignored", "--exact", NAME])
            .env("AS_NOBODY", "1")
            .uid(65_534)
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        return;
    }
    let mut options = Options::default();
    options.allow_ethernet = true;
    let message = Umad::open(&options).unwrap_err().to_string();
    assert!(
        message.contains("Permission denied") && message.contains("KERNEL==\"umad*\""),
        "{message}"
    );
}

#[test]
#[ignore = "needs a kernel with ib_umad: run it through tools/in-guest"]
fn a_device_that_is_removed_in_mid_batch_ends_every_request_at_once() {
    let rdma = |words: &str| {
        assert!(Command::new("rdma").args(words.split(' ')).status().unwrap().success())
    };
    let client = client(NEVER);
    let answer_some = |arrival, _: &PerfMad| {
        if arrival == 150 {
            rdma("link delete rxe0");
        }
        usize::from(arrival < 100)
    };
    let results = with_agent(answer_some, || client.batch(marked(0..1000)).unwrap());
    let error = client.check().unwrap_err().to_string();
    drop(client);
    rdma("link add rxe0 type rxe netdev dummy0");

    let answered = results.iter().take_while(|result| result.is_ok()).count();
    assert!(
        (23..=100).contains(&answered)
            && marks_of(&results[..answered]).into_iter().eq((0..).take(answered))
    );
    assert!(results[answered..].iter().all(|result| matches!(result, Err(Failure::Transport(_)))));
    assert!(error.contains("the adapter was removed"), "{error}");
    // Its successor is found afresh, whatever number it has.
    assert_eq!(
        with_agent(|_, _| 1, || marks_of(&self::client(NEVER).batch(marked(5..6)).unwrap())),
        [5]
    );
}
