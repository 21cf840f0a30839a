//! Host addresses and the name service.
//!
//! Old programs leave 6 bytes for a host. An IPv4 address and a port fill them. An IPv6 host gets
//! a token in the reserved range 240/4, which means something only to a process that has met it.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::sync::Mutex;

use via::limits;

use crate::boundary::{Context, Outcome, Pointer, Return, Valid, enter, hold};
use crate::handle::Handle;
use crate::layout::NetAddress;

pub(crate) type Host = [u8; 6];
pub(crate) const HOST_LENGTH: u16 = 6;

const TOKEN_MARK: u8 = 0xF0;
const MOST_TOKENS: usize = 1 << 20;
static TOKENS: Mutex<BTreeMap<Host, SocketAddr>> = Mutex::new(BTreeMap::new());

pub(crate) fn encode(address: SocketAddr) -> Outcome<Host> {
    if let SocketAddr::V4(address) = address {
        let ([a, b, c, d], [high, low]) = (address.ip().octets(), address.port().to_be_bytes());
        return Ok([a, b, c, d, high, low]);
    }
    let (mut tokens, mut hasher) = (hold(&TOKENS), DefaultHasher::new());
    loop {
        address.hash(&mut hasher);
        let [a, b, c, d, e, f, ..] = hasher.finish().to_be_bytes();
        let token = [a | TOKEN_MARK, b, c, d, e, f];
        if tokens.len() >= MOST_TOKENS && !tokens.contains_key(&token) {
            return Err(Return::Resource);
        }
        if *tokens.entry(token).or_insert(address) == address {
            return Ok(token);
        }
    }
}

pub(crate) fn decode(host: Host) -> Outcome<SocketAddr> {
    match host {
        [TOKEN_MARK..=u8::MAX, ..] => hold(&TOKENS).get(&host).copied().ok_or(Return::NotReachable),
        [a, b, c, d, high, low] => Ok(([a, b, c, d], u16::from_be_bytes([high, low])).into()),
    }
}

fn bytes_of(address: &Valid<NetAddress>) -> *mut u8 {
    address.as_ptr().wrapping_add(1).cast()
}

/// The host part, if there is one. The discriminator's length may be unset.
fn read_host(address: &Valid<NetAddress>) -> Outcome<Option<Host>> {
    match address.read().host_length {
        0 => Ok(None),
        // SAFETY: an address is followed by as many bytes as it says.
        HOST_LENGTH => Ok(Some(unsafe { bytes_of(address).cast::<Host>().read() })),
        _ => Err(Return::InvalidParameter),
    }
}

pub(crate) fn read_address(address: &Pointer<NetAddress>) -> Outcome<(Option<Host>, Vec<u8>)> {
    let address = address.required()?;
    let (host, lengths) = (read_host(&address)?, address.read());
    let length = usize::from(lengths.discriminator_length);
    if length > limits::DISCRIMINATOR {
        return Err(Return::InvalidParameter);
    }
    let start = bytes_of(&address).wrapping_add(lengths.host_length.into());
    // SAFETY: an address is followed by as many bytes as it says.
    Ok((host, unsafe { std::slice::from_raw_parts(start, length) }.to_vec()))
}

/// With no discriminator, the caller's own is left as it is.
pub(crate) fn write_address(
    address: &Valid<NetAddress>,
    host: SocketAddr,
    discriminator: Option<&[u8]>,
) -> Outcome {
    let bytes = [&encode(host)?[..], discriminator.unwrap_or_default()].concat();
    let given = discriminator.and_then(|bytes| u16::try_from(bytes.len()).ok());
    let discriminator_length = given.unwrap_or_else(|| address.read().discriminator_length);
    address.write(NetAddress { host_length: HOST_LENGTH, discriminator_length });
    // SAFETY: the header has the caller leave room for a host and a discriminator.
    unsafe { bytes_of(address).copy_from(bytes.as_ptr(), bytes.len()) };
    Ok(())
}

/// The system's resolver needs no starting, so this and `VipNSShutdown` only check the handle.
#[unsafe(no_mangle)]
extern "C" fn VipNSInit(nic: Handle, _: Context) -> Return {
    enter(|| nic.nic().map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn VipNSShutdown(nic: Handle) -> Return {
    enter(|| nic.nic().map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn VipNSGetHostByName(
    nic: Handle,
    name: Pointer<c_char>,
    address: Pointer<NetAddress>,
    index: usize,
) -> Return {
    enter(|| {
        let (nic, name, address) = (nic.nic()?, name.required()?, address.required()?);
        // Programs that leave the room unsaid pass 0.
        if (1..HOST_LENGTH).contains(&address.read().host_length) && !nic.is_compatible()? {
            return Err(Return::InvalidParameter);
        }
        // SAFETY: a name is a C string.
        let name = unsafe { CStr::from_ptr(name.as_ptr()) }.to_string_lossy();
        write_address(&address, *nic.resolve(&name)?.get(index).ok_or(Return::NameService)?, None)
    })
}

/// The host's name, or its number if it has none.
fn name_of(host: SocketAddr) -> Outcome<String> {
    let mut name = [0_u8; libc::NI_MAXHOST as usize];
    let number = format!("{}\0", host.ip());
    // SAFETY: the strings end in a zero, the list is read only if it was made and is then freed,
    // and the name's room is given truly.
    let named = unsafe {
        let hints = libc::addrinfo { ai_flags: libc::AI_NUMERICHOST, ..std::mem::zeroed() };
        let (mut list, none) = (std::ptr::null_mut(), std::ptr::null_mut());
        if libc::getaddrinfo(number.as_ptr().cast(), none, &raw const hints, &raw mut list) != 0 {
            return Err(Return::NameService);
        }
        let (address, length, room) = ((*list).ai_addr, (*list).ai_addrlen, libc::NI_MAXHOST);
        let status = libc::getnameinfo(address, length, name.as_mut_ptr().cast(), room, none, 0, 0);
        libc::freeaddrinfo(list);
        status == 0
    };
    let name = if named { CStr::from_bytes_until_nul(&name).ok() } else { None };
    Ok(name.map_or_else(|| host.ip().to_string(), |name| name.to_string_lossy().into_owned()))
}

#[unsafe(no_mangle)]
extern "C" fn VipNSGetHostByAddr(
    nic: Handle,
    address: Pointer<NetAddress>,
    name: Pointer<u8>,
    length: Pointer<usize>,
) -> Return {
    enter(|| {
        let (nic, name, length) = (nic.nic()?, name.required()?, length.required()?);
        let host = read_host(&address.required()?)?.ok_or(Return::InvalidParameter)?;
        let host = decode(host).map_err(|_| Return::NameService)?;
        let text = match (name_of(host)?, host.port()) {
            (text, port) if port == nic.address()?.port() => text,
            (text, port) if text.contains(':') => format!("[{text}]:{port}"),
            (text, port) => format!("{text}:{port}"),
        };
        let room = length.read();
        length.write(text.len());
        if room <= text.len() {
            return Err(Return::InvalidParameter);
        }
        // SAFETY: the caller has room for the name and its final zero.
        unsafe { name.as_ptr().copy_from(format!("{text}\0").as_ptr(), text.len() + 1) };
        Ok(())
    })
}
