//! The system calls, made through exactly the libc functions that ibsim replaces.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

/// An open file. `OwnedFd` would abort a debug build on closing one of ibsim's descriptors.
#[derive(Debug)]
pub(super) struct Descriptor(libc::c_int);

/// The ioctls of `ib_user_mad.h`, each with the size of its argument.
#[derive(Debug)]
pub(super) enum Control<'a> {
    RegisterAgent(&'a mut [u8; 28]),
    RegisterAgent2(&'a mut [u8; 40]),
}

impl Descriptor {
    pub(super) fn open_for_reading(path: &Path) -> io::Result<Self> {
        Self::open(path, libc::O_RDONLY)
    }

    /// Without blocking: a thread blocked in `read` is not woken when the adapter is removed.
    pub(super) fn open_device(path: &Path) -> io::Result<Self> {
        Self::open(path, libc::O_RDWR | libc::O_NONBLOCK)
    }

    fn open(path: &Path, flags: libc::c_int) -> io::Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: `path` is a terminated string that outlives the call.
        let descriptor = unsafe { libc::open(path.as_ptr(), flags | libc::O_CLOEXEC, 0) };
        if descriptor < 0 { Err(io::Error::last_os_error()) } else { Ok(Self(descriptor)) }
    }

    pub(super) fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the pointer and the length are those of one writable slice.
        transfer(|| unsafe { libc::read(self.0, buffer.as_mut_ptr().cast(), buffer.len()) })
    }

    pub(super) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: the pointer and the length are those of one slice.
        transfer(|| unsafe { libc::write(self.0, bytes.as_ptr().cast(), bytes.len()) })
    }

    pub(super) fn control(&self, control: Control<'_>) -> io::Result<()> {
        let (request, argument): (libc::Ioctl, &mut [u8]) = match control {
            Control::RegisterAgent(argument) => (libc::_IOWR::<[u8; 28]>(0x1B, 1), argument),
            Control::RegisterAgent2(argument) => (libc::_IOWR::<[u8; 40]>(0x1B, 4), argument),
        };
        // SAFETY: `argument` is writable and has the size that `request` encodes.
        let result = unsafe { libc::ioctl(self.0, request, argument.as_mut_ptr()) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours, and is not used again.
        unsafe { libc::close(self.0) };
    }
}

fn transfer(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        let result = call();
        let error = match usize::try_from(result) {
            Ok(len) => return Ok(len),
            Err(_) if result == -1 => io::Error::last_os_error(),
            // ibsim returns the negated code and leaves errno alone.
            Err(_) => io::Error::from_raw_os_error(i32::try_from(-result).unwrap_or(libc::EIO)),
        };
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}

/// Waits on up to two descriptors. Errors are left for the next read to find: ibsim reports a
/// spurious wake-up as one.
pub(super) fn wait_readable<'a>(
    descriptors: impl Iterator<Item = &'a Descriptor>,
    timeout: Duration,
) {
    let mut polled = [libc::pollfd { fd: -1, events: libc::POLLIN, revents: 0 }; 2];
    for (entry, descriptor) in polled.iter_mut().zip(descriptors) {
        entry.fd = descriptor.0;
    }
    // ibsim converts the time to microseconds in 32 bits.
    let milliseconds =
        i32::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(i32::MAX).min(60_000);
    // SAFETY: `polled` is a writable array of two entries; negative descriptors are ignored.
    unsafe { libc::poll(polled.as_mut_ptr(), 2, milliseconds) };
}
