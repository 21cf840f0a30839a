use fabwatch_model::{Event, Guid};

use super::{History, Query};
use crate::directory::Folder;
use crate::error::Error;
use crate::events;
use crate::samples::Key;

impl History {
    /// The newest `limit` events of a period, oldest first. With targets, those about their ports.
    pub fn events(&mut self, query: &Query, limit: usize) -> Result<Vec<Event>, Error> {
        let chosen = self.select(query)?;
        let is_wanted = |event: &Event| {
            query.overlaps(event.time, event.time)
                && chosen.as_ref().is_none_or(|chosen| {
                    event.ports.iter().any(|port| is_among(chosen, port.guid, port.port))
                })
        };
        let mut found = Vec::new();
        for (_, path) in self.directory.numbered(Folder::Events)?.into_iter().rev() {
            if found.len() >= limit {
                break;
            }
            match events::read(&path) {
                Ok((events, is_whole)) => {
                    found.extend(
                        events.into_iter().rev().filter(is_wanted).take(limit - found.len()),
                    );
                    if !is_whole {
                        self.warn(format!(
                            "{} has kinds of events that only a newer fabwatch knows",
                            path.display()
                        ));
                    }
                }
                Err(error) => self.skip(error)?,
            }
        }
        if found.len() < limit {
            for name in self.directory.set_aside_names(Folder::Events)? {
                self.skip_set_aside(Folder::Events, &name)?;
            }
        }
        found.reverse();
        Ok(found)
    }
}

/// `chosen` is sorted. Port 0 stands for any port of its switch.
pub(super) fn is_among(chosen: &[Key], guid: Guid, port: u8) -> bool {
    let node = &chosen[chosen.partition_point(|key| key.guid < guid.0)..];
    let mut node = node.iter().take_while(|key| key.guid == guid.0);
    node.any(|key| port == 0 || key.port == i64::from(port))
}
