//! The device beside what Linux's was seen to do. Each test runs itself again under `sim run`.
#![allow(unsafe_code)]

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use libc::{EAGAIN, EINVAL, EIO, ENOMEM, ENOSPC};

use super::*;

const HEADER: usize = 64;
const GET: u8 = 1;
const GET_TABLE: u8 = 0x12;

/// True in the run that has the fabric. The other only checks that this one passes.
fn is_under(spec: &str) -> bool {
    let is_inner = std::env::var_os("FABWATCH_SIM_DIR").is_some();
    if !is_inner {
        let mut command = Command::new(FABWATCH);
        command
            .args(["sim", "run", spec, "--", "timeout", "60"])
            .arg(std::env::current_exe().unwrap());
        let output = printed(command.args([
            "--exact",
            std::thread::current().name().unwrap(),
            "--nocapture",
        ]));
        assert!(output.contains("1 passed"), "{output}");
    }
    is_inner
}

fn errno(error: std::io::Error) -> i32 {
    error.raw_os_error().unwrap()
}

struct Device(File);

impl Device {
    fn open(flags: i32) -> Self {
        Self(
            OpenOptions::new()
                .read(true)
                .write(true)
                .custom_flags(flags)
                .open("/dev/infiniband/umad0")
                .unwrap(),
        )
    }

    fn control(&self, request: libc::Ioctl, argument: &mut [u8; 40]) -> Result<u8, i32> {
        // SAFETY: no request encodes more than the 40 bytes of `argument`.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, argument.as_mut_ptr()) } {
            0 => Ok(argument[0]),
            _ => Err(errno(std::io::Error::last_os_error())),
        }
    }

    fn register(&self, class: u8, methods: u64) -> Result<u8, i32> {
        let mut argument = [0; 40];
        argument[4..10].copy_from_slice(&[1, 0, 0, 0, class, version(class)]);
        argument[16..24].copy_from_slice(&methods.to_ne_bytes());
        argument[36] = (class == 3).into();
        self.control(libc::_IOWR::<[u8; 40]>(0x1B, 4), &mut argument)
    }

    fn write(&self, record: &[u8]) -> Result<usize, i32> {
        (&self.0).write(record).map_err(errno)
    }

    /// After an error the buffer is given all the same.
    fn read(&self, room: usize) -> (Result<usize, i32>, Vec<u8>) {
        let mut buffer = vec![0; room];
        let result = (&self.0).read(&mut buffer).map_err(errno);
        buffer.truncate(result.unwrap_or(room));
        (result, buffer)
    }
}

fn version(class: u8) -> u8 {
    if class == 3 { 2 } else { 1 }
}

/// For agent 0.
fn request(lid: u8, class: u8, method: u8, attribute: u8, timeout_ms: u32) -> Vec<u8> {
    let mut record = vec![0; HEADER + 256];
    record[8..12].copy_from_slice(&timeout_ms.to_ne_bytes());
    record[23] = 1;
    record[29] = lid;
    record[HEADER..][..4].copy_from_slice(&[1, class, version(class), method]);
    record[HEADER + 8..][..10].copy_from_slice(&[0xDE, 0xAD, 0xBE, 0xEF, 0, 0, 0, 7, 0, attribute]);
    record
}

fn word(record: &[u8], at: usize) -> usize {
    u32::from_ne_bytes(record[at..][..4].try_into().unwrap()) as usize
}

#[test]
fn registration_has_the_kernels_limits() {
    if !is_under("ib:2") {
        return;
    }
    let (device, rival) = (Device::open(libc::O_NONBLOCK), Device::open(0));
    assert_eq!((device.register(9, 1 << GET), rival.register(9, 1 << GET)), (Ok(0), Err(EINVAL)));
    assert!((1..32).all(|id| device.register(4, 0) == Ok(id)));
    assert_eq!((device.register(4, 0), rival.register(0x32, 0)), (Err(ENOMEM), Err(EINVAL)));

    let record = request(2, 4, GET, 1, 1000);
    assert_eq!(device.write(&record[..HEADER + 35]), Err(EINVAL));
    assert_eq!(device.write(&[&record[..], &[0]].concat()), Err(EINVAL));
    let unregister = || device.control(libc::_IOW::<u32>(0x1B, 2), &mut [0; 40]);
    assert_eq!((unregister(), unregister(), device.write(&record)), (Ok(0), Err(EINVAL), Err(EIO)));
    assert_eq!((device.read(400).0, rival.register(9, 1 << GET)), (Err(EAGAIN), Ok(0)));

    drop(rival);
    let ordinary = tempfile::tempfile().unwrap();
    assert_eq!(((&ordinary).write(b"x").unwrap(), device.register(9, 1 << GET)), (1, Ok(0)));
}

#[test]
fn a_reply_stays_until_it_fits_and_silence_comes_back_as_a_timeout() {
    if !is_under("ib:2") {
        return;
    }
    let device = Device::open(0);
    device.register(4, 0).unwrap();
    // Nobody waits for the answer to the first.
    device.write(&request(2, 4, GET, 0x12, 0)).unwrap();
    let mut second = request(2, 4, GET, 1, 60_000);
    second[HEADER + 15] = 8;
    device.write(&second).unwrap();
    assert_eq!(device.read(HEADER + 255).0, Err(EINVAL));
    let (_, reply) = device.read(HEADER + 256);
    assert_eq!((reply[29], reply[HEADER + 3], reply[HEADER + 15]), (2, 0x81, 8));
    assert_ne!(reply[HEADER + 8..][..4], second[HEADER + 8..][..4]);

    device.write(&request(200, 4, GET, 1, 1)).unwrap();
    let (len, notice) = device.read(400);
    assert_eq!((len, word(&notice, 4), notice[HEADER + 15]), (Ok(88), 110, 7));

    device.write(&request(1, 9, GET, 1, 60_000)).unwrap();
    assert_eq!(device.read(400).1[HEADER + 4..][..2], [0, 0x0C], "no agent has this class");
}

#[test]
fn one_program_serves_another_with_retries_and_long_tables() {
    if !is_under("ib:2") {
        return;
    }
    let [server, client] = [0, 0].map(Device::open);
    assert_eq!((server.register(3, 1 << GET_TABLE), client.register(3, 0)), (Ok(0), Ok(0)));
    let mut asking = request(1, 3, GET_TABLE, 0x11, 200);
    asking[12] = 200;
    client.write(&asking).unwrap();
    let [first, again] = [400, 400].map(|room| server.read(room).1);
    assert_eq!(first, again);

    let mut table = first[..HEADER + 56].to_vec();
    table[HEADER + 3] |= 0x80;
    table[HEADER + 24..][..3].copy_from_slice(&[1, 1, 1]);
    table.extend((0..251).cycle().take(400_008));
    assert_eq!(server.write(&table), Ok(table.len()));
    let (refusal, head) = client.read(400);
    assert_eq!(
        (refusal, word(&head, 16), client.read(400).0),
        (Err(ENOSPC), table.len(), Err(ENOSPC))
    );
    assert!(client.read(table.len()).1[HEADER + 36..] == table[HEADER + 36..]);
}

#[test]
fn a_burst_that_no_socket_holds_is_answered_in_full() {
    if !is_under("ib:2") {
        return;
    }
    let (device, mut record) = (Device::open(0), request(2, 4, GET, 1, 60_000));
    device.register(4, 0).unwrap();
    for id in 0..5000_u32 {
        record[HEADER + 12..][..4].copy_from_slice(&id.to_be_bytes());
        device.write(&record).unwrap();
    }
    assert!((0..5000_u32).all(|id| device.read(400).1[HEADER + 12..][..4] == id.to_be_bytes()));
}
