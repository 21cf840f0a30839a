//! Client/server and peer connections.

use std::collections::BTreeMap;
use std::ffi::c_ulong;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use via::raw::{Key, RawNic, Request};
use via::{Address, Attributes};

use crate::boundary::{Outcome, Pointer, Return, enter, explained, hold, timeout};
use crate::handle::{Handle, Kind};
use crate::layout::{NetAddress, ViAttributes};
use crate::names;

/// Requests that have been given to the program and not yet answered.
static REQUESTS: Mutex<BTreeMap<Handle, Request>> = Mutex::new(BTreeMap::new());
static REQUEST_COUNT: AtomicU32 = AtomicU32::new(0);

pub(crate) fn forget_requests(nic: RawNic) {
    hold(&REQUESTS).retain(|request, _| request.open(Kind::Request).is_ok_and(|(of, _)| of != nic));
}

fn take_request(request: Handle) -> Outcome<Request> {
    hold(&REQUESTS).remove(&request).ok_or(Return::InvalidParameter)
}

/// The program's own address. A host part that is missing or all zeros means this NIC.
fn local_address(nic: RawNic, address: &Pointer<NetAddress>) -> Outcome<Address> {
    let (host, discriminator) = names::read_address(address)?;
    let own = nic.address()?;
    let host = match host.filter(|host| *host != [0; 6]).map(names::decode) {
        Some(Ok(host)) if host.port() == own.port() => host,
        Some(_) if !nic.is_compatible()? => return Err(Return::InvalidParameter),
        _ => own,
    };
    Ok(Address::new(host, discriminator)?)
}

fn remote_address(address: &Pointer<NetAddress>) -> Outcome<Address> {
    let (host, discriminator) = names::read_address(address)?;
    Ok(Address::new(names::decode(host.ok_or(Return::InvalidParameter)?)?, discriminator)?)
}

/// What is left of the 40 bytes that some programs give a whole address.
const OLD_DISCRIMINATOR_ROOM: usize = 30;

#[unsafe(no_mangle)]
extern "C" fn VipConnectWait(
    nic: Handle,
    local: Pointer<NetAddress>,
    time: c_ulong,
    remote: Pointer<NetAddress>,
    attributes: Pointer<ViAttributes>,
    given: Pointer<Handle>,
) -> Return {
    enter(|| {
        let (nic, remote, given) = (nic.nic()?, remote.required()?, given.required()?);
        let local = local_address(nic, &local)?;
        let listener = nic.listen(local.discriminator()).map_err(explained)?;
        let request = listener.wait(timeout(time));
        listener.release_soon();
        let request = request?;
        let mut theirs = request.address().discriminator();
        if nic.is_compatible()? {
            let room = OLD_DISCRIMINATOR_ROOM.max(local.discriminator().len());
            theirs = theirs.get(..room).unwrap_or(theirs);
        }
        names::write_address(&remote, request.address().host(), Some(theirs))?;
        attributes.write_if_given(ViAttributes::of_peer(request.attributes()));
        let handle = Handle::new(Kind::Request, nic, REQUEST_COUNT.fetch_add(1, Relaxed));
        hold(&REQUESTS).insert(handle, request);
        given.write(handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipConnectAccept(handle: Handle, vi: Handle) -> Return {
    enter(|| {
        let (nic, vi) = vi.open(Kind::Vi)?;
        let mut request = Some(take_request(handle)?);
        let accepted = nic.accept(vi, &mut request);
        hold(&REQUESTS).extend(request.map(|request| (handle, request)));
        accepted.map_err(explained)
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipConnectReject(request: Handle) -> Return {
    enter(|| take_request(request).map(Request::reject))
}

#[unsafe(no_mangle)]
extern "C" fn VipConnectRequest(
    vi: Handle,
    local: Pointer<NetAddress>,
    remote: Pointer<NetAddress>,
    time: c_ulong,
    attributes: Pointer<ViAttributes>,
) -> Return {
    connected(vi, &attributes, |nic, vi| {
        let (local, remote) = (local_address(nic, &local)?, remote_address(&remote)?);
        nic.request(vi, local, &remote, timeout(time)).map_err(explained)
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipConnectPeerRequest(
    vi: Handle,
    local: Pointer<NetAddress>,
    remote: Pointer<NetAddress>,
    time: c_ulong,
) -> Return {
    enter(|| {
        let (nic, vi) = vi.open(Kind::Vi)?;
        let (local, remote) = (local_address(nic, &local)?, remote_address(&remote)?);
        nic.pair(vi, local, remote, timeout(time)).map_err(explained)
    })
}

fn connected(
    vi: Handle,
    attributes: &Pointer<ViAttributes>,
    connect: impl FnOnce(RawNic, Key) -> Outcome<Attributes>,
) -> Return {
    enter(|| {
        let (nic, vi) = vi.open(Kind::Vi)?;
        attributes.write_if_given(ViAttributes::of_peer(connect(nic, vi)?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipConnectPeerDone(vi: Handle, attributes: Pointer<ViAttributes>) -> Return {
    connected(vi, &attributes, |nic, vi| nic.pairing(vi).map_err(explained)?.ok_or(Return::NotDone))
}

#[unsafe(no_mangle)]
extern "C" fn VipConnectPeerWait(vi: Handle, attributes: Pointer<ViAttributes>) -> Return {
    connected(vi, &attributes, |nic, vi| nic.wait_pairing(vi).map_err(explained))
}

#[unsafe(no_mangle)]
extern "C" fn VipDisconnect(vi: Handle) -> Return {
    enter(|| vi.open(Kind::Vi).and_then(|(nic, vi)| nic.disconnect(vi).map_err(explained)))
}
