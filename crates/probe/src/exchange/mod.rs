//! One test between two agents, on one connection: latency, then each direction's bandwidth and
//! integrity. The caller goes first.

mod channel;
mod latency;
mod pattern;
mod stream;

use std::net::SocketAddr;

use fabwatch_model::Span;
use via::Nic;

use self::channel::Channel;
use crate::Load;
use crate::control::Observed;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Broken {
    #[error("no connection was made in {0}")]
    NeverMet(Span),
    #[error("nothing came for {0}")]
    Silent(Span),
    #[error("the test did not end in {0}")]
    Overdue(Span),
    #[error("the test was called off")]
    Unwanted,
    #[error("the peer sent something out of turn")]
    OutOfTurn,
    #[error("no thread could be started: {0}")]
    NoThread(std::io::Error),
    #[error("the connection broke: {0}")]
    Failed(#[from] via::Failure),
    #[error(transparent)]
    Provider(#[from] via::Error),
}

impl From<via::PostError> for Broken {
    fn from(refused: via::PostError) -> Self {
        Self::Provider(refused.error)
    }
}

/// Calls the peer, or with none to `call`, waits for it. `is_wanted` is asked ten times a second.
pub(crate) fn run(
    nic: &Nic,
    load: &Load,
    token: u64,
    call: Option<SocketAddr>,
    is_wanted: &mut dyn FnMut() -> bool,
) -> Result<Observed, Broken> {
    let mut channel = Channel::new(nic, load, is_wanted)?;
    let discriminator = format!("fabwatch-probe/{token:016x}");
    if let Some(peer) = call {
        channel.call(&via::Address::new(peer, discriminator)?)?;
        let latency = latency::ping(&mut channel)?;
        stream::send(&mut channel)?;
        let received = stream::receive(&mut channel)?;
        channel.finish()?;
        Ok(Observed { latency, received })
    } else {
        channel.answer(&nic.listen(discriminator)?)?;
        latency::echo(&mut channel)?;
        let received = stream::receive(&mut channel)?;
        stream::send(&mut channel)?;
        Ok(Observed { latency: None, received })
    }
}

#[cfg(test)]
mod tests;
