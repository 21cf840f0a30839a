//! Attaches to the fabric, as often as the server needs to.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use fabwatch_mad::{MKey, Port};
use fabwatch_model::Source;
use fabwatch_server::{Attached, Fabric};
use fabwatch_sim::Clock;
use fabwatch_sweep::Driver;
use jiff::Timestamp;

use crate::config::{Attachment, Settings};
use crate::fabric;

/// The port that was first chosen for us. While it is away, another may be on another fabric.
pub type Pin = Arc<OnceLock<(String, u8)>>;

#[derive(Debug)]
pub struct Reattachable {
    pub settings: Settings,
    pub pin: Pin,
}

impl Fabric for Reattachable {
    fn attach(&self, stop: Arc<AtomicBool>) -> Result<Attached, String> {
        let pinned = match (&self.settings.attachment, self.pin.get()) {
            (Attachment::Port(options), Some((device, port)))
                if options.port_guid.is_none()
                    && options.device.as_ref().is_none_or(|named| named == device)
                    && options.port.is_none_or(|named| named == *port) =>
            {
                let mut options = options.clone();
                options.device = Some(device.clone());
                options.port = Some(*port);
                Some(Attachment::Port(options))
            }
            _ => None,
        };
        let attachment = pinned.as_ref().unwrap_or(&self.settings.attachment);
        let fabric::Opened { source, transport, clock, panel_labels, .. } =
            fabric::open(attachment, self.settings.key_dir.as_deref())
                .map_err(|error| format!("{error:#}"))?;
        let driver = Driver::new(Port::new(transport, self.settings.engine.clone()), stop)
            .map_err(|error| error.to_string())?;
        let virtual_start = (clock == Clock::Virtual).then(Timestamp::now);
        if let Source::Port { device, port, .. } = &source {
            let _ = self.pin.set((device.clone(), *port));
        }
        Ok(Attached { source, driver, virtual_start, panel_labels })
    }

    fn fingerprint(&self) -> (String, Option<MKey>) {
        let Settings { attachment, engine, key_dir, .. } = &self.settings;
        (format!("{attachment:?} {engine:?} {key_dir:?}"), engine.m_key)
    }
}
