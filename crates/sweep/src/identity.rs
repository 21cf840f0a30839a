//! NodeInfo, which says the same on both technologies.

use fabwatch_mad::{Mad, Request, Session};
use fabwatch_model::{Guid, NodeKind, Technology};
use fabwatch_wire::ib::smp::{NodeInfo, Smp, SmpAttribute};
use fabwatch_wire::opa::{self, smp::SmpRequest};

use crate::Route;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Identity {
    pub(crate) guid: Guid,
    /// `None` if the node's type, or the port that it says we came in by, cannot be.
    pub(crate) kind: Option<NodeKind>,
    pub(crate) port_count: u8,
    pub(crate) local_port: u8,
    pub(crate) port_guid: Guid,
    pub(crate) system_guid: Guid,
    pub(crate) vendor_id: u32,
    pub(crate) device_id: u16,
}

impl Identity {
    pub(crate) fn ask(technology: Technology, route: Route) -> SmpGet {
        match technology {
            Technology::InfiniBand => SmpGet::ib::<NodeInfo>(route, 0),
            Technology::OmniPath => SmpGet::opa::<opa::smp::NodeInfo>(route, 0),
        }
    }

    pub(crate) fn of(reply: &Mad) -> Option<Self> {
        macro_rules! read {
            ($info:expr) => {{
                let info = $info;
                Self {
                    guid: Guid(info.node_guid()),
                    kind: node_kind(info.node_type(), info.local_port(), info.port_count()),
                    port_count: info.port_count(),
                    local_port: info.local_port(),
                    port_guid: Guid(info.port_guid()),
                    system_guid: Guid(info.system_guid()),
                    vendor_id: info.vendor_id(),
                    device_id: info.device_id(),
                }
            }};
        }
        Some(if reply.header().base_version() == opa::VERSION {
            read!(opa::smp::attribute::<opa::smp::NodeInfo>(reply, 0).ok()?)
        } else {
            read!(reply.parse::<Smp>().ok()?.attribute::<NodeInfo>())
        })
    }
}

fn node_kind(code: u8, local_port: u8, port_count: u8) -> Option<NodeKind> {
    let kind = match code {
        NodeInfo::HOST => NodeKind::Host,
        NodeInfo::SWITCH => NodeKind::Switch,
        NodeInfo::ROUTER => NodeKind::Router,
        _ => return None,
    };
    (u8::from(kind != NodeKind::Switch)..=port_count).contains(&local_port).then_some(kind)
}

/// A request of either technology, and whatever else the engine takes.
pub(crate) trait Submit {
    fn submit(&self, session: &mut Session<'_>, token: u64) -> Result<(), fabwatch_mad::Error>;
}

impl<M: AsRef<[u8]>> Submit for Request<M> {
    fn submit(&self, session: &mut Session<'_>, token: u64) -> Result<(), fabwatch_mad::Error> {
        session.submit(self, token)
    }
}

#[allow(clippy::large_enum_variant)] // It lives only until it is submitted.
pub(crate) enum SmpGet {
    InfiniBand(Request<Smp>),
    OmniPath(Box<Request<SmpRequest>>),
}

impl SmpGet {
    pub(crate) fn ib<A: SmpAttribute>(route: Route, modifier: u32) -> Self {
        Self::InfiniBand(match route {
            Route::Lid(lid) => Request::ib_smp(lid, Smp::get::<A>(modifier)),
            Route::Directed(path) => Request::ib_directed::<A>(&path, modifier),
        })
    }

    pub(crate) fn opa<A: opa::smp::SmpAttribute>(route: Route, modifier: u32) -> Self {
        Self::OmniPath(Box::new(match route {
            Route::Lid(lid) => Request::opa_smp(lid, SmpRequest::get::<A>(modifier)),
            Route::Directed(path) => Request::opa_directed::<A>(&path, modifier),
        }))
    }
}

impl Submit for SmpGet {
    fn submit(&self, session: &mut Session<'_>, token: u64) -> Result<(), fabwatch_mad::Error> {
        match self {
            Self::InfiniBand(request) => session.submit(request, token),
            Self::OmniPath(request) => session.submit(request, token),
        }
    }
}
