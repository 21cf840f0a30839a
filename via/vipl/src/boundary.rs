//! Crossing from C: return codes, pointers, timeouts and panics.

use std::ffi::{c_ulong, c_void};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use via::ErrorKind;

/// `VIP_RETURN`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) enum Return {
    Success,
    NotDone,
    InvalidParameter,
    Resource,
    Timeout,
    Reject,
    InvalidReliability,
    InvalidMtu,
    InvalidQos,
    InvalidTag,
    InvalidRdmaRead,
    DescriptorError,
    InvalidState,
    NameService,
    NoMatch,
    NotReachable,
}

pub(crate) type Outcome<T = ()> = Result<T, Return>;

impl From<via::Error> for Return {
    #[cold]
    fn from(error: via::Error) -> Self {
        match error.kind() {
            ErrorKind::InvalidParameter => Self::InvalidParameter,
            ErrorKind::Timeout => Self::Timeout,
            ErrorKind::Rejected | ErrorKind::WrongKey => Self::Reject,
            ErrorKind::NoMatch => Self::NoMatch,
            ErrorKind::Unreachable => Self::NotReachable,
            ErrorKind::Reliability => Self::InvalidReliability,
            ErrorKind::TransferSize => Self::InvalidMtu,
            ErrorKind::QualityOfService => Self::InvalidQos,
            ErrorKind::Tag => Self::InvalidTag,
            ErrorKind::RdmaRead => Self::InvalidRdmaRead,
            ErrorKind::State => Self::InvalidState,
            ErrorKind::EmptyQueue => Self::DescriptorError,
            ErrorKind::NameService => Self::NameService,
            _ => Self::Resource,
        }
    }
}

pub(crate) fn log(message: impl std::fmt::Display) {
    // One write, so that the lines of a job's processes do not mix. There is nowhere else to say
    // that it failed.
    let _ = std::io::stderr().write_all(format!("vipl: {message}\n").as_bytes());
}

/// Also logs the errors whose code alone would not tell the user what to change.
pub(crate) fn explained(error: via::Error) -> Return {
    if matches!(error.kind(), ErrorKind::Resource | ErrorKind::WrongKey | ErrorKind::Unreachable) {
        log(&error);
    }
    error.into()
}

/// Stops a panic from reaching C.
#[inline(always)]
pub(crate) fn guard<T>(work: impl FnOnce() -> T) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| Return::Resource)
}

/// Runs the body of a C function.
#[inline(always)]
pub(crate) fn enter(body: impl FnOnce() -> Outcome) -> Return {
    guard(body).flatten().err().unwrap_or(Return::Success)
}

pub(crate) fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A pointer that C passed. Only C can make one, so it is null or valid for a `T` during the call.
#[repr(transparent)]
pub(crate) struct Pointer<T>(Option<NonNull<T>>);

/// One that is not null. Old programs keep structures in `char` arrays, so it may be unaligned.
pub(crate) struct Valid<T>(NonNull<T>);

impl<T: Copy> Pointer<T> {
    #[inline]
    pub fn required(&self) -> Outcome<Valid<T>> {
        self.0.map(Valid).ok_or(Return::InvalidParameter)
    }

    pub fn read(&self) -> Outcome<T> {
        self.required().map(|valid| valid.read())
    }

    /// For an output that the caller need not want.
    pub fn write_if_given(&self, value: T) {
        if let Ok(valid) = self.required() {
            valid.write(value);
        }
    }
}

impl<T: Copy> Valid<T> {
    pub fn read(&self) -> T {
        // SAFETY: C vouches for the pointer.
        unsafe { self.0.read_unaligned() }
    }

    #[inline]
    pub fn write(&self, value: T) {
        // SAFETY: C vouches for the pointer.
        unsafe { self.0.write_unaligned(value) }
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }
}

/// The program's own pointer, which is only ever handed back to it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Context(*mut c_void);

// SAFETY: it is never dereferenced here, and the header says that handlers run on another thread.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

/// `None` is for ever, in either of its spellings.
pub(crate) fn timeout(milliseconds: c_ulong) -> Option<Duration> {
    let infinite = milliseconds == 0xFFFF_FFFF || milliseconds == c_ulong::MAX;
    (!infinite).then(|| Duration::from_millis(milliseconds))
}
