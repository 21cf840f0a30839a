//! Whether this host may manage the fabric. One that may not gets no answer to anything, and
//! makes every node that it asks count a violation.

use std::io::ErrorKind;

use fabwatch_mad::{Address, Failure, Request};
use fabwatch_wire::Lid;
use fabwatch_wire::ib::{self, DirectedPath};
use fabwatch_wire::opa::FULL_MANAGEMENT_KEY;
use fabwatch_wire::opa::smp::{self, PortInfo, SmpRequest};

use crate::discovery::PHASE;
use crate::{Driver, SweepError};

pub(crate) fn check(driver: &Driver, is_host: bool) -> Result<(), SweepError> {
    let mut local = Address::smp(Lid::PERMISSIVE);
    local.pkey = Some(FULL_MANAGEMENT_KEY);
    let get = SmpRequest::get_directed::<PortInfo>(&DirectedPath::LOCAL, smp::blocks(0, 1));
    let reply = match driver.exchange(PHASE, [Request::new(local, get)])?.remove(0).result {
        Ok(reply) => reply,
        Err(Failure::Transport(error)) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(SweepError::NotAllowedToManage);
        }
        // Discovery asks again, and knows what to make of that.
        Err(_) => return Ok(()),
    };
    let is_denied = |info: &PortInfo| {
        info.state() > ib::smp::PortInfo::STATE_DOWN
            && info.neighbor_type() == PortInfo::NEIGHBOR_SWITCH
            && info.management_allowed() == 0
    };
    if is_host && smp::attribute(&reply, 0).is_ok_and(is_denied) {
        return Err(SweepError::NotAllowedToManage);
    }
    Ok(())
}
