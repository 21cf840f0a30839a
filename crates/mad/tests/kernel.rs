//! The umad transport on Linux's own `ib_umad`, which alone uses the 64-byte header.
//! `tools/in-guest` provides a Soft-RoCE device: it has no SMPs and no LIDs, but the same kernel code.

use std::net::Ipv6Addr;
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
