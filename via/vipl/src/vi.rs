//! Making, describing and destroying VIs.

use std::ffi::c_int;

use crate::boundary::{Pointer, Return, enter};
use crate::handle::{Handle, Kind};
use crate::layout::ViAttributes;

#[unsafe(no_mangle)]
extern "C" fn VipCreateVi(
    nic: Handle,
    attributes: Pointer<ViAttributes>,
    send_cq: Handle,
    receive_cq: Handle,
    created: Pointer<Handle>,
) -> Return {
    enter(|| {
        let (nic, wanted, created) = (nic.nic()?, attributes.read()?, created.required()?);
        let cqs = [send_cq.key_on(Kind::Cq, nic)?, receive_cq.key_on(Kind::Cq, nic)?];
        let attributes = wanted.attributes()?;
        let vi = nic.create_vi(wanted.protection.tag.tag_on(nic)?, attributes, cqs)?;
        created.write(Handle::new(Kind::Vi, nic, vi));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipDestroyVi(vi: Handle) -> Return {
    enter(|| vi.open(Kind::Vi).and_then(|(nic, vi)| Ok(nic.destroy_vi(vi)?)))
}

#[unsafe(no_mangle)]
extern "C" fn VipQueryVi(
    vi: Handle,
    state: Pointer<c_int>,
    attributes: Pointer<ViAttributes>,
    no_sends: Pointer<c_int>,
    no_receives: Pointer<c_int>,
) -> Return {
    enter(|| {
        let (nic, vi) = vi.open(Kind::Vi)?;
        let status = nic.status(vi)?;
        let tag = Handle::or_null(Kind::Tag, nic, status.tag);
        state.required()?.write(status.state as c_int);
        attributes.write_if_given(ViAttributes::new(tag, status.attributes));
        no_sends.write_if_given((status.depths[0] == 0).into());
        no_receives.write_if_given((status.depths[1] == 0).into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn VipSetViAttributes(vi: Handle, attributes: Pointer<ViAttributes>) -> Return {
    enter(|| {
        let ((nic, vi), wanted) = (vi.open(Kind::Vi)?, attributes.read()?);
        // A stale handle is the first thing to report.
        nic.status(vi)?;
        let attributes = wanted.attributes()?;
        Ok(nic.set_attributes(vi, wanted.protection.tag.tag_on(nic)?, attributes)?)
    })
}
