//! Getting one reply for a conversation, from whichever provider gives it.

mod control;
mod event;
mod notes;
mod remedy;
mod routes;

use std::future::poll_fn;
use std::pin::pin;

use flashwire_protocol::{ErrorKind, Request};

pub use self::control::Control;
pub(super) use self::control::interrupted;
use self::event::Listener;
pub use self::event::RunEvent;
use self::notes::Notes;
pub(super) use self::remedy::Remedy;
use self::routes::Routes;
use super::conversation::Detour;
use super::{Conversation, Ledger, Tools};
use crate::{Client, Delivery, Error, Reply};

pub(super) struct Sender<'a> {
    pub(super) routes: Routes<'a>,
    /// How often in a row a broken reply is asked for again.
    pub(super) repeats: u32,
    pub(super) listener: Listener<'a>,
    pub(super) control: Control,
    notes: Notes,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Turn,
    Summary,
}

impl<'a> Sender<'a> {
    pub(super) fn new(client: &'a Client) -> Self {
        let (routes, (listener, notes)) = (Routes::new(client), Default::default());
        Self { routes, repeats: 0, listener, control: Control::new(), notes }
    }

    /// The attempts that have ended since this was last called.
    pub(super) fn take_ledger(&self) -> Ledger {
        self.notes.take_ledger()
    }

    /// Asks for the next reply, and leaves it to the caller to commit. If any content is to be
    /// kept, so are the settings that were sent: the `tools`, and the model that answered.
    pub(super) async fn ask(
        &mut self,
        conversation: &mut Conversation,
        tools: Option<&Tools>,
        purpose: Purpose,
    ) -> Result<Reply, Error> {
        let home_model = conversation.home_model().to_owned();
        let mut place = self.routes.place_of(conversation);
        let (mut untried, mut repeats) = (self.routes.fallbacks.len(), self.repeats);
        let mut delivery = Delivery::NotSent;
        loop {
            let client = self.routes.client(place).with(|it| it.hook(self.notes.hook(purpose)));
            let mut offer = Offer::new(conversation);
            self.routes.take(place, offer.conversation);
            if let Some(tools) = tools {
                offer.conversation.history.change_settings(|settings| tools.offer(settings));
            }
            let request = offer.conversation.next_request(client.provider())?;
            let error = match self.watch(&client, request, purpose).await {
                Ok(reply) => {
                    offer.keep();
                    return Ok(reply);
                }
                Err(error) if error.kind() == ErrorKind::Cancelled && error.partial().is_some() => {
                    offer.keep();
                    return Err(error);
                }
                Err(error) => error,
            };
            delivery = delivery.max(error.delivery());
            match Remedy::of(&error) {
                Remedy::FailOver if untried > 0 => {
                    untried -= 1;
                    place = self.routes.after(place);
                    let provider = self.routes.client(place).provider();
                    let model = self.routes.model(place, &home_model);
                    self.listener.emit(RunEvent::FailingOver { error: &error, provider, model });
                }
                Remedy::Repeat if repeats > 0 => {
                    repeats -= 1;
                    self.listener.emit(RunEvent::Repeating(&error));
                }
                _ => return Err(error.with_delivery(delivery)),
            }
        }
    }

    /// Sends one request, and shows the listener its retries and its events.
    async fn watch(
        &mut self,
        client: &Client,
        request: &Request,
        purpose: Purpose,
    ) -> Result<Reply, Error> {
        let Self { listener, control, notes, .. } = self;
        let mut opening = pin!(client.stream(request));
        let opened = poll_fn(|cx| {
            let polled = opening.as_mut().poll(cx);
            for (error, wait) in notes.take_retries() {
                listener.emit(RunEvent::Retrying(&error, wait));
            }
            polled
        });
        let opened = control.unless_interrupted(opened).await?;
        let mut stream = opened.map_err(|error| name_a_large_body(error, client, request))?;

        let shown = control.unless_interrupted(async {
            while let Some(event) = stream.next().await? {
                if purpose == Purpose::Turn {
                    listener.emit(RunEvent::Stream(event));
                }
                // Events that came together are read without a wait, which is where it would show.
                if control.is_interrupted() {
                    return Err(interrupted());
                }
            }
            Ok(())
        });
        match shown.await.flatten() {
            Err(error) if error.kind() == ErrorKind::Cancelled => {
                Err(error.with_partial(Some(stream.end_early())))
            }
            _ => stream.finish().await,
        }
    }
}

/// The local check calls a body that is too large `invalid_request`, and a server `too_large`.
fn name_a_large_body(error: Error, client: &Client, request: &Request) -> Error {
    let limits = client.provider().limits(&request.model);
    if error.attempts() == 0 && limits.check_body(request.encode(&request.extra).length()).is_err()
    {
        return Error::new(ErrorKind::TooLarge, error.to_string());
    }
    error
}

/// A conversation whose settings are put back, unless they are kept.
struct Offer<'a> {
    conversation: &'a mut Conversation,
    undo: Option<(Request, Option<Detour>)>,
}

impl<'a> Offer<'a> {
    fn new(conversation: &'a mut Conversation) -> Self {
        let undo = Some((conversation.history.settings(), conversation.detour.clone()));
        Self { conversation, undo }
    }

    fn keep(&mut self) {
        self.undo = None;
    }
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        if let Some((settings, detour)) = self.undo.take() {
            self.conversation.history.change_settings(|_| settings);
            self.conversation.detour = detour;
        }
    }
}
