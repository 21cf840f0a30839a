//! Requests that nobody waits for, and other programs' requests, by class and attribute.

use std::collections::hash_map::Entry;

use fabwatch_wire::{AttributeId, Class};
use rustc_hash::FxHashMap;

use super::{Owner, Port};
use crate::{Address, Engine, Error, Event, Request};

type Handler = Box<dyn FnMut(&mut Context<'_>, Event) + Send>;

#[derive(Default)]
pub(super) struct Handlers(FxHashMap<(Class, AttributeId), Handler>);

/// How an SMP was routed makes no difference to what it means.
fn key(class: Class, attribute: AttributeId) -> (Class, AttributeId) {
    (if class.is_smp() { Class::SMP } else { class }, attribute)
}

impl Handlers {
    /// Says whether the event had a handler.
    pub(super) fn dispatch(&mut self, engine: &mut Engine<Owner>, event: Event) -> bool {
        let key = match &event {
            Event::Completed(done) => key(done.class, done.attribute),
            Event::Incoming(incoming) => {
                key(incoming.mad.header().class(), incoming.mad.header().attribute_id())
            }
        };
        let Some(handler) = self.0.get_mut(&key) else {
            engine.stats.unhandled += 1;
            return false;
        };
        handler(&mut Context { engine }, event);
        true
    }
}

/// What a handler may do. It runs with the port locked, so it must not call the [`Port`] itself.
#[derive(Debug)]
pub struct Context<'a> {
    engine: &'a mut Engine<Owner>,
}

impl Context<'_> {
    /// Like [`Port::send`].
    pub fn send<M: AsRef<[u8]>>(&mut self, request: &Request<M>, token: u64) -> Result<(), Error> {
        self.engine.submit(request, Owner { mailbox: None, token })
    }

    /// Like [`Port::respond`].
    pub fn respond(&mut self, to: Address, mad: &[u8]) -> Result<(), Error> {
        self.engine.respond(to, mad)
    }
}

impl Port {
    /// Gives `handler` the incoming requests for an attribute, and the end of each request for it
    /// that was made with [`Self::send`]. Directed-route SMPs go to the handler of [`Class::SMP`].
    ///
    /// ```no_run
    /// use std::time::Duration;
    /// use fabwatch_mad::wire::ib::perf::{PerfAttribute, PerfMad, PortCounters};
    /// use fabwatch_mad::wire::{Class, Layout, Method, Status};
    /// use fabwatch_mad::{Binding, Error, Event, Port};
    ///
    /// /// For a minute, be an agent whose every port has seven symbol errors.
    /// fn serve(port: &Port) -> Result<(), Error> {
    ///     port.bind(Binding::IB_PERF.serving(Method::GET))?;
    ///     port.register(Class::PERF, PortCounters::ID, |context, event| {
    ///         let Event::Incoming(request) = event else { return };
    ///         let Ok(mut reply) = request.mad.parse::<PerfMad>().cloned() else { return };
    ///         reply.header_mut().make_response(Status::OK);
    ///         reply.attribute_mut::<PortCounters>().set_symbol_errors(7);
    ///         context.respond(request.from, reply.as_bytes()).expect("the class is bound");
    ///     })?;
    ///     port.run_until(port.now() + Duration::from_secs(60))
    /// }
    /// ```
    pub fn register(
        &self,
        class: Class,
        attribute: AttributeId,
        handler: impl FnMut(&mut Context<'_>, Event) + Send + 'static,
    ) -> Result<(), Error> {
        match self.lock().handlers.0.entry(key(class, attribute)) {
            Entry::Occupied(_) => return Err(Error::HandlerExists(class, attribute)),
            Entry::Vacant(free) => free.insert(Box::new(handler)),
        };
        Ok(())
    }

    /// Removes a handler, and says whether there was one.
    pub fn unregister(&self, class: Class, attribute: AttributeId) -> bool {
        let handler = self.lock().handlers.0.remove(&key(class, attribute));
        handler.is_some()
    }

    /// Sends a request without waiting. Its end goes to the handler of its class and attribute,
    /// with `token`, while some thread waits on the port.
    pub fn send<M: AsRef<[u8]>>(&self, request: &Request<M>, token: u64) -> Result<(), Error> {
        self.queue_and_flush(|context| context.send(request, token))
    }

    /// Answers an [`Incoming`](crate::Incoming) request. `mad` is sent once, unchanged.
    pub fn respond(&self, to: Address, mad: &[u8]) -> Result<(), Error> {
        self.queue_and_flush(|context| context.respond(to, mad))
    }

    fn queue_and_flush(
        &self,
        queue: impl FnOnce(&mut Context<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut state = self.lock();
        queue(&mut Context { engine: &mut state.engine })?;
        state.flush(&*self.transport);
        Ok(())
    }
}
