//! The data path: work queues and completion queues.

use std::ffi::{c_int, c_ulong};

use via::Side;
use via::raw::{Finished, Key, Notice, RawNic};

use crate::boundary::{Context, Outcome, Pointer, Return, Valid, enter, guard, timeout};
use crate::handle::{Handle, Kind};

/// `VIP_STATUS_ERROR_MASK`.
const ERRORS: u32 = 0x1FE;

const fn side(receives: bool) -> Side {
    if receives { Side::Receive } else { Side::Send }
}

type QueueHandler = Option<extern "C" fn(Context, Handle, Handle, u64)>;

/// Each case is compiled apart from the rarer ones, which would crowd its registers. They have the
/// C calling convention so that one can jump to the next.
///
/// # Safety
/// The program leaves the descriptor and its buffers alone until it is dequeued.
#[inline(always)]
unsafe fn post<const RECEIVES: bool>(vi: Handle, descriptor: u64, memory: Key) -> Return {
    // SAFETY: the caller makes the same promise.
    let by_shortcut = |(nic, vi): (RawNic, Key)| unsafe {
        nic.post_by_shortcut(vi, side(RECEIVES), descriptor, memory)
    };
    match guard(|| vi.open(Kind::Vi).is_ok_and(by_shortcut)) {
        Ok(true) => Return::Success,
        // SAFETY: as above.
        Ok(false) => unsafe { post_quickly::<RECEIVES>(vi, descriptor, memory) },
        Err(code) => code,
    }
}

/// # Safety
/// As for `post`.
#[inline(never)]
unsafe extern "C" fn post_quickly<const RECEIVES: bool>(
    vi: Handle,
    descriptor: u64,
    memory: Key,
) -> Return {
    // SAFETY: the caller makes the same promise.
    let quickly = |(nic, vi): (RawNic, Key)| unsafe {
        nic.post_quickly(vi, side(RECEIVES), descriptor, memory)
    };
    match guard(|| vi.open(Kind::Vi).is_ok_and(quickly)) {
        Ok(true) => Return::Success,
        // SAFETY: as above.
        Ok(false) => unsafe { post_otherwise::<RECEIVES>(vi, descriptor, memory) },
        Err(code) => code,
    }
}

/// # Safety
/// As for `post`.
#[inline(never)]
unsafe extern "C" fn post_otherwise<const RECEIVES: bool>(
    vi: Handle,
    descriptor: u64,
    memory: Key,
) -> Return {
    enter(move || {
        let (nic, vi) = vi.open(Kind::Vi)?;
        if descriptor == 0 {
            return Err(Return::InvalidParameter);
        }
        // SAFETY: the caller makes the same promise.
        Ok(unsafe { nic.post(vi, side(RECEIVES), descriptor, memory) }?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn VipPostSend(vi: Handle, descriptor: u64, memory: Key) -> Return {
    // SAFETY: that is what posting means.
    unsafe { post::<false>(vi, descriptor, memory) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn VipPostRecv(vi: Handle, descriptor: u64, memory: Key) -> Return {
    // SAFETY: that is what posting means.
    unsafe { post::<true>(vi, descriptor, memory) }
}

#[inline(always)]
fn dequeue(
    vi: Handle,
    descriptor: &Pointer<u64>,
    take: impl FnOnce(RawNic, Key) -> via::Result<Option<Finished>>,
) -> Return {
    enter(|| {
        let descriptor = descriptor.required()?;
        descriptor.write(0);
        let (nic, vi) = vi.open(Kind::Vi)?;
        let finished = take(nic, vi)?.ok_or(Return::NotDone)?;
        hand_over(finished, &descriptor)
    })
}

#[inline(always)]
fn hand_over(finished: Finished, descriptor: &Valid<u64>) -> Outcome {
    descriptor.write(finished.descriptor);
    if finished.status & ERRORS == 0 { Ok(()) } else { Err(Return::DescriptorError) }
}

/// Tries one way to dequeue, and if that does not serve, the next.
#[inline(always)]
fn try_done(
    vi: Handle,
    descriptor: Pointer<u64>,
    way: impl FnOnce(RawNic, Key) -> Option<Option<Finished>>,
    otherwise: extern "C" fn(Handle, Pointer<u64>) -> Return,
) -> Return {
    let Ok((nic, key)) = vi.open(Kind::Vi) else { return otherwise(vi, descriptor) };
    let Ok(given) = descriptor.required() else { return Return::InvalidParameter };
    match guard(|| way(nic, key)) {
        Ok(Some(Some(finished))) => hand_over(finished, &given).err().unwrap_or(Return::Success),
        Ok(Some(None)) => {
            given.write(0);
            Return::NotDone
        }
        Ok(None) => otherwise(vi, descriptor),
        Err(code) => code,
    }
}

#[inline(always)]
fn done<const RECEIVES: bool>(vi: Handle, descriptor: Pointer<u64>) -> Return {
    let way = |nic: RawNic, key| nic.done_by_shortcut(key, side(RECEIVES));
    try_done(vi, descriptor, way, take_finished::<RECEIVES>)
}

#[inline(never)]
extern "C" fn take_finished<const RECEIVES: bool>(vi: Handle, descriptor: Pointer<u64>) -> Return {
    let way = |nic: RawNic, key| nic.take_finished(key, side(RECEIVES)).map(Some);
    try_done(vi, descriptor, way, if RECEIVES { receive_quickly } else { poll::<false> })
}

#[inline(never)]
extern "C" fn receive_quickly(vi: Handle, descriptor: Pointer<u64>) -> Return {
    let way = |nic: RawNic, key| nic.done_quickly(key, Side::Receive);
    try_done(vi, descriptor, way, poll::<true>)
}

#[inline(never)]
extern "C" fn poll<const RECEIVES: bool>(vi: Handle, descriptor: Pointer<u64>) -> Return {
    dequeue(vi, &descriptor, |nic, vi| nic.done(vi, side(RECEIVES)))
}

#[unsafe(no_mangle)]
extern "C" fn VipSendDone(vi: Handle, descriptor: Pointer<u64>) -> Return {
    done::<false>(vi, descriptor)
}

#[unsafe(no_mangle)]
extern "C" fn VipRecvDone(vi: Handle, descriptor: Pointer<u64>) -> Return {
    done::<true>(vi, descriptor)
}

#[unsafe(no_mangle)]
extern "C" fn VipSendWait(vi: Handle, time: c_ulong, descriptor: Pointer<u64>) -> Return {
    dequeue(vi, &descriptor, |nic, vi| nic.wait(vi, Side::Send, timeout(time)).map(Some))
}

#[unsafe(no_mangle)]
extern "C" fn VipRecvWait(vi: Handle, time: c_ulong, descriptor: Pointer<u64>) -> Return {
    dequeue(vi, &descriptor, |nic, vi| nic.wait(vi, Side::Receive, timeout(time)).map(Some))
}

fn notify(vi: Handle, side: Side, context: Context, handler: QueueHandler) -> Return {
    enter(|| {
        let ((nic, key), handler) = (vi.open(Kind::Vi)?, handler.ok_or(Return::InvalidParameter)?);
        Ok(nic.notify(key, side, move |notice| {
            if let Notice::Descriptor(finished) = notice {
                handler(context, Handle::of_nic(nic), vi, finished.descriptor);
            }
        })?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipSendNotify(vi: Handle, context: Context, handler: QueueHandler) -> Return {
    notify(vi, Side::Send, context, handler)
}

#[unsafe(no_mangle)]
extern "C" fn VipRecvNotify(vi: Handle, context: Context, handler: QueueHandler) -> Return {
    notify(vi, Side::Receive, context, handler)
}

#[unsafe(no_mangle)]
extern "C" fn VipCreateCQ(nic: Handle, entries: usize, created: Pointer<Handle>) -> Return {
    enter(|| {
        let (nic, created) = (nic.nic()?, created.required()?);
        created.write(Handle::new(Kind::Cq, nic, nic.create_cq(entries)?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipDestroyCQ(cq: Handle) -> Return {
    enter(|| cq.open(Kind::Cq).and_then(|(nic, cq)| Ok(nic.destroy_cq(cq)?)))
}

#[unsafe(no_mangle)]
extern "C" fn VipResizeCQ(cq: Handle, entries: usize) -> Return {
    enter(|| cq.open(Kind::Cq).and_then(|(nic, cq)| Ok(nic.resize_cq(cq, entries)?)))
}

#[inline(always)]
fn take_entry(
    cq: Handle,
    vi: &Pointer<Handle>,
    is_receive: &Pointer<c_int>,
    take: impl FnOnce(RawNic, Key) -> Outcome<(Key, Side)>,
) -> Return {
    enter(|| {
        let ((nic, cq), vi, is_receive) =
            (cq.open(Kind::Cq)?, vi.required()?, is_receive.required()?);
        let (key, side) = take(nic, cq)?;
        vi.write(Handle::new(Kind::Vi, nic, key));
        is_receive.write((side == Side::Receive).into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipCQDone(cq: Handle, vi: Pointer<Handle>, is_receive: Pointer<c_int>) -> Return {
    match take_entry(cq, &vi, &is_receive, |nic, cq| nic.take_entry(cq).ok_or(Return::NotDone)) {
        Return::NotDone => poll_cq(cq, vi, is_receive),
        outcome => outcome,
    }
}

#[inline(never)]
extern "C" fn poll_cq(cq: Handle, vi: Pointer<Handle>, is_receive: Pointer<c_int>) -> Return {
    take_entry(cq, &vi, &is_receive, |nic, cq| nic.cq_done(cq)?.ok_or(Return::NotDone))
}

#[unsafe(no_mangle)]
extern "C" fn VipCQWait(
    cq: Handle,
    time: c_ulong,
    vi: Pointer<Handle>,
    is_receive: Pointer<c_int>,
) -> Return {
    take_entry(cq, &vi, &is_receive, |nic, cq| Ok(nic.cq_wait(cq, timeout(time))?))
}

#[unsafe(no_mangle)]
extern "C" fn VipCQNotify(
    cq: Handle,
    context: Context,
    handler: Option<extern "C" fn(Context, Handle, Handle, c_int)>,
) -> Return {
    enter(|| {
        let ((nic, cq), handler) = (cq.open(Kind::Cq)?, handler.ok_or(Return::InvalidParameter)?);
        Ok(nic.cq_notify(cq, move |notice| {
            if let Notice::Entry(vi, side) = notice {
                let vi = Handle::new(Kind::Vi, nic, vi);
                handler(context, Handle::of_nic(nic), vi, (side == Side::Receive).into());
            }
        })?)
    })
}
