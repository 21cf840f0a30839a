//! The floor: a sweep's MADs at a sweep's window, straight to ibsim's device, with nothing decoded,
//! matched, timed or stored. It shares no code with the engine or the transport.
#![allow(unsafe_code)]

use fabwatch_mad::wire::Layout;
use fabwatch_mad::wire::ib::perf::{PerfMad, PortCounters, PortCountersExtended};

const WINDOW: usize = 128;
const HEADER: usize = 56;
const REGISTER_AGENT: libc::Ioctl = 0xC01C_1B01;

pub fn sweep(hosts: usize, count: usize) {
    let topology = fabwatch_sim::fat_tree(hosts).unwrap();
    let ports = topology.sorted_linked_ports().into_iter();
    let targets: Vec<(u16, u8)> = ports
        .map(|port| {
            (topology.lid_of(port).unwrap().0.try_into().unwrap(), topology.port(port).number)
        })
        .collect();

    let mut registration = [0_u8; 28];
    registration[20..23].copy_from_slice(&[1, 4, 1]);
    // SAFETY: the path is terminated, and the registration has the size that the request encodes.
    let device = unsafe {
        let device = libc::open(c"/dev/infiniband/umad0".as_ptr(), libc::O_RDWR);
        assert!(device >= 0 && libc::ioctl(device, REGISTER_AGENT, registration.as_mut_ptr()) == 0);
        device
    };
    let (mut request, mut reply) = ([0_u8; HEADER + 256], [0_u8; HEADER + 256]);
    request[..4].copy_from_slice(&registration[..4]);
    request[8..12].copy_from_slice(&750_u32.to_ne_bytes());
    request[20..28].copy_from_slice(&[0, 0, 0, 1, 0x80, 1, 0, 0]);

    for _ in 0..count {
        let mut mads = targets
            .iter()
            .flat_map(|(lid, port)| {
                [PerfMad::get::<PortCounters>(*port), PerfMad::get::<PortCountersExtended>(*port)]
                    .map(|mad| (lid, mad))
            })
            .zip(1..);
        let mut in_flight = 0;
        loop {
            for ((lid, mut mad), id) in mads.by_ref().take(WINDOW - in_flight) {
                mad.header_mut().set_transaction_id(id);
                request[28..30].copy_from_slice(&lid.to_be_bytes());
                request[HEADER..].copy_from_slice(mad.as_bytes());
                // SAFETY: the pointer and the length are those of one array.
                assert!(unsafe { libc::write(device, request.as_ptr().cast(), request.len()) } > 0);
                in_flight += 1;
            }
            if in_flight == 0 {
                break;
            }
            // SAFETY: each pointer is to one object of the size that is given with it.
            unsafe {
                libc::poll(
                    &mut libc::pollfd { fd: device, events: libc::POLLIN, revents: 0 },
                    1,
                    1000,
                );
                while libc::read(device, reply.as_mut_ptr().cast(), reply.len()) > 0 {
                    assert_eq!(reply[4..8], [0; 4], "ibsim lost a request");
                    in_flight -= 1;
                }
            }
        }
    }
}
