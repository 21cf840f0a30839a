//! Protection tags and memory registration.

use via::Access;
use via::raw::{Key, RawNic};

use crate::boundary::{Outcome, Pointer, Return, enter};
use crate::handle::{Handle, Kind};
use crate::layout::MemoryAttributes;

#[unsafe(no_mangle)]
extern "C" fn VipCreatePtag(nic: Handle, created: Pointer<Handle>) -> Return {
    enter(|| {
        let (nic, created) = (nic.nic()?, created.required()?);
        created.write(Handle::new(Kind::Tag, nic, nic.create_tag()?));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipDestroyPtag(nic: Handle, tag: Handle) -> Return {
    enter(|| {
        let nic = nic.nic()?;
        Ok(nic.destroy_tag(tag.key_on(Kind::Tag, nic)?.ok_or(Return::InvalidParameter)?)?)
    })
}

fn protection(nic: RawNic, attributes: &Pointer<MemoryAttributes>) -> Outcome<(Key, Access)> {
    match attributes.read() {
        Ok(attributes) => Ok((attributes.tag.tag_on(nic)?, attributes.access())),
        Err(_) if nic.is_compatible()? => Ok((0, Access::WRITE)),
        Err(missing) => Err(missing),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn VipRegisterMem(
    nic: Handle,
    start: *mut u8,
    length: usize,
    attributes: Pointer<MemoryAttributes>,
    registered: Pointer<Key>,
) -> Return {
    enter(|| {
        let (nic, registered) = (nic.nic()?, registered.required()?);
        let (tag, access) = protection(nic, &attributes)?;
        // SAFETY: the program keeps registered memory mapped.
        registered.write(unsafe { nic.register(start, length, tag, access) }?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipDeregisterMem(nic: Handle, start: u64, memory: Key) -> Return {
    enter(|| Ok(nic.nic()?.deregister(memory, start)?))
}

#[unsafe(no_mangle)]
extern "C" fn VipQueryMem(
    nic: Handle,
    start: u64,
    memory: Key,
    attributes: Pointer<MemoryAttributes>,
) -> Return {
    enter(|| {
        let nic = nic.nic()?;
        let (tag, access) = nic.protection(memory, start)?;
        let tag = Handle::or_null(Kind::Tag, nic, tag);
        attributes.required()?.write(MemoryAttributes::new(tag, access));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn VipSetMemAttributes(
    nic: Handle,
    start: u64,
    memory: Key,
    attributes: Pointer<MemoryAttributes>,
) -> Return {
    enter(|| {
        let nic = nic.nic()?;
        let (tag, access) = protection(nic, &attributes)?;
        // SAFETY: the memory is the C program's, and has no Rust references.
        Ok(unsafe { nic.protect(memory, start, tag, access) }?)
    })
}
