//! Omni-Path's agents, asked directly. In `opa:48` hosts have LIDs 1 to 48, and leaf001 has 49.

mod faults;
mod performance;
mod subnet;

use std::time::Duration;

use fabwatch_mad::{Address, Received, Transport};
use fabwatch_sim::{Scenario, Sim, opa_fat_tree};
use fabwatch_wire::ib::DirectedPath;
use fabwatch_wire::opa::PortMask;
use fabwatch_wire::opa::perf::*;
use fabwatch_wire::opa::smp::{self, PortInfo, SmpAttribute, SmpRequest};
use fabwatch_wire::{Layout, Lid, MadHeader, Status};

const LEAF: u32 = 49;
const ALL_COUNTERS: u32 = 0xFFFF_FFE0;

struct Fabric(Sim);

fn scenario(settings: &str, faults: &[&str]) -> Scenario {
    let faults: Vec<String> = faults.iter().map(|fault| format!("{{ {fault} }}")).collect();
    Scenario::parse(&format!("clock = 'virtual'\n{settings}\nfault = [{}]", faults.join(",")))
        .unwrap()
}

fn ports(numbers: impl IntoIterator<Item = u8>) -> PortMask {
    numbers.into_iter().collect()
}

fn status(reply: &[u8]) -> Status {
    MadHeader::parse(reply).unwrap().status()
}

impl Fabric {
    fn new(settings: &str, faults: &[&str]) -> Self {
        Self(Sim::new(opa_fat_tree(48).unwrap(), &scenario(settings, faults)).unwrap())
    }

    fn inject(&self, fault: &str) {
        self.0.inject(&scenario("", &[fault])).unwrap();
    }

    fn pass(&self, seconds: u64) {
        self.0.wait(Duration::from_secs(seconds)).unwrap();
    }

    fn exchange(&self, to: Address, mad: impl AsRef<[u8]>) -> Option<(Address, Vec<u8>)> {
        self.0.send(&to, mad.as_ref(), Duration::from_secs(1)).unwrap();
        let mut reply = Vec::new();
        let Received::From(source) = self.0.receive(&mut reply).unwrap()? else { return None };
        Some((source, reply))
    }

    fn try_ask(&self, lid: u32, request: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        self.exchange(Address::general(Lid(lid)), request).map(|(_, reply)| reply)
    }

    fn ask(&self, lid: u32, request: impl AsRef<[u8]>) -> Vec<u8> {
        self.try_ask(lid, request).unwrap()
    }

    fn direct(&self, request: impl AsRef<[u8]>) -> Option<Vec<u8>> {
        self.exchange(Address::smp(Lid::PERMISSIVE), request).map(|(_, reply)| reply)
    }

    fn port_status(&self, lid: u32, port: u8) -> PortStatus {
        PortStatus::parse(&self.ask(lid, PerfRequest::port_status(port, 0))[24..]).unwrap().clone()
    }

    fn error_info(&self, lid: u32, port: u8) -> ErrorInfo {
        let reply = self.ask(lid, PerfRequest::get::<ErrorInfo>(ports([port]), 0));
        ErrorInfo::parse(&reply[64..]).unwrap().clone()
    }

    fn port_info(&self, exits: &[u8], port: u32) -> PortInfo {
        let reply = self.direct(get::<PortInfo>(exits, smp::blocks(port, 1))).unwrap();
        smp::attribute::<PortInfo>(&reply, 0).unwrap().clone()
    }
}

fn get<A: SmpAttribute>(exits: &[u8], modifier: u32) -> Vec<u8> {
    SmpRequest::get_directed::<A>(&DirectedPath::new(exits).unwrap(), modifier).as_ref().to_vec()
}

/// `request` with some bytes changed.
fn with(request: impl AsRef<[u8]>, at: usize, bytes: &[u8]) -> Vec<u8> {
    let mut changed = request.as_ref().to_vec();
    changed[at..][..bytes.len()].copy_from_slice(bytes);
    changed
}

#[test]
fn no_request_panics_an_agent_or_gets_more_than_a_mad() {
    let mut random = fastrand::Rng::with_seed(1);
    let attributes = [
        1, 0x10, 0x11, 0x12, 0x15, 0x16, 0x18, 0x19, 0x32, 0x40, 0x41, 0x42, 0x43, 0x44, 0x80,
        0x81, 0x87, 0x8A,
    ];
    let (mut fabric, mut answered) = (Fabric::new("", &[]), 0);
    for round in 0..20_000 {
        // Random Sets soon take a fabric apart.
        if round % 200 == 0 {
            fabric = Fabric::new("", &[]);
        }
        let (len, density) =
            (random.usize(36..=if round % 4 == 0 { 2048 } else { 300 }), random.f32());
        let mut mad: Vec<u8> =
            (0..len).map(|_| if random.f32() < density { random.u8(..) } else { 0 }).collect();
        let class = random.choice([1, 4, 0x81]).unwrap();
        mad[..8].copy_from_slice(&[0x80, class, 0x80, random.u8(1..=2), 0, 0, 0, 0]);
        mad[16..21].copy_from_slice(&[0, random.choice(attributes).unwrap(), 0, 0, random.u8(..3)]);
        let reply = fabric.try_ask(random.choice([2, LEAF]).unwrap(), mad);
        answered += usize::from(reply.is_some_and(|reply| {
            assert!(reply.len() <= 2048);
            status(&reply) == Status::OK
        }));
    }
    assert!(answered > 500, "{answered}");
}
