//! The floor: a sweep's MADs at a sweep's window, straight to the device, with nothing decoded,
//! matched, timed or stored. It shares no code with the engine or the transport.
#![allow(unsafe_code)]

use fabwatch_mad::wire::ib::perf::{PerfMad, PortCounters, PortCountersExtended};

const WINDOW: usize = 128;
const REGISTER_AGENT: libc::Ioctl = 0xC01C_1B01;
const ENABLE_PKEY: libc::Ioctl = 0x1B03;

pub fn sweep(hosts: usize, count: usize) {
    let topology = fabwatch_sim::fat_tree(hosts).unwrap();
    let ports = topology.sorted_linked_ports().into_iter();
    let targets: Vec<(u16, u8)> = ports
        .map(|port| {
            (topology.lid_of(port).unwrap().0.try_into().unwrap(), topology.port(port).number)
        })
        .collect();
    let mads = || {
        targets.iter().flat_map(|(lid, port)| {
            [PerfMad::get::<PortCounters>(*port), PerfMad::get::<PortCountersExtended>(*port)]
                .map(|mad| (*lid, mad))
        })
    };
    exchange(1, None, std::iter::repeat_with(mads).take(count));
}

/// Sends each round's performance MADs to their LIDs, and reads every reply. Without a
/// `pkey_index` it uses the short header, which is all that ibsim has.
pub fn exchange<M: AsRef<[u8]>>(
    class_version: u8,
    pkey_index: Option<u16>,
    rounds: impl Iterator<Item = impl Iterator<Item = (u16, M)>>,
) {
    let mut registration = [0_u8; 28];
    registration[20..23].copy_from_slice(&[1, 4, class_version]);
    // SAFETY: the path is terminated, and the registration has the size that the request encodes.
    let device = unsafe {
        let device = libc::open(c"/dev/infiniband/umad0".as_ptr(), libc::O_RDWR | libc::O_NONBLOCK);
        assert!(device >= 0 && (pkey_index.is_none() || libc::ioctl(device, ENABLE_PKEY) == 0));
        assert_eq!(libc::ioctl(device, REGISTER_AGENT, registration.as_mut_ptr()), 0);
        device
    };
    let (header, longest) = if pkey_index.is_some() { (64, 2048) } else { (56, 256) };
    let (mut request, mut reply) = (vec![0_u8; header + longest], vec![0_u8; header + longest]);
    request[..4].copy_from_slice(&registration[..4]);
    request[8..12].copy_from_slice(&750_u32.to_ne_bytes());
    request[20..28].copy_from_slice(&[0, 0, 0, 1, 0x80, 1, 0, 0]);
    request[56..58].copy_from_slice(&pkey_index.unwrap_or(0).to_ne_bytes());

    for mads in rounds {
        let (mut mads, mut in_flight) = (mads.zip(1_u64..), 0);
        loop {
            for ((lid, mad), id) in mads.by_ref().take(WINDOW - in_flight) {
                let request = &mut request[..header + mad.as_ref().len()];
                request[28..30].copy_from_slice(&lid.to_be_bytes());
                request[header..].copy_from_slice(mad.as_ref());
                request[header + 8..][..8].copy_from_slice(&id.to_be_bytes());
                // SAFETY: the pointer and the length are those of one slice.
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
                    assert_eq!(reply[4..8], [0; 4], "a request was lost");
                    assert_eq!(reply[header + 4..][..2], [0; 2], "a request was refused");
                    in_flight -= 1;
                }
            }
        }
    }
}
