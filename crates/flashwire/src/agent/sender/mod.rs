//! Getting one reply for a conversation, from whichever provider gives it.

mod control;
mod event;
mod notes;
mod remedy;
mod routes;

use std::future::poll_fn;
use std::pin::pin;

use flashwire_protocol::{ErrorKind, Event, Message, Request};

pub use self::control::Control;
pub(super) use self::control::interrupted;
use self::event::Listener;
pub use self::event::RunEvent;
use self::notes::Notes;
pub(super) use self::remedy::Remedy;
use self::routes::Routes;
use super::{Conversation, Ledger, Tools};
use crate::{Client, Error, Reply};

pub(super) struct Sender<'a> {
    pub(super) routes: Routes<'a>,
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
        Self { routes, listener, control: Control::new(), notes }
    }

    /// The attempts that have ended since this was last called.
    pub(super) fn take_ledger(&self) -> Ledger {
        self.notes.take_ledger()
    }

    /// Asks for the next reply, and leaves it to the caller to [`commit`](Self::commit). If any
    /// content is to be kept, so are the `tools` that were offered, and the provider that answered.
    pub(super) async fn ask(
        &mut self,
        conversation: &mut Conversation,
        tools: Option<&Tools>,
        purpose: Purpose,
    ) -> Result<Reply, Error> {
        let mut place = self.routes.place_of(conversation);
        let mut untried = self.routes.fallbacks.len();
        loop {
            let client = self.routes.client(place).with(|it| it.hook(self.notes.hook(purpose)));
            let mut visit = self.routes.visit(place, conversation);
            if let Some(tools) = tools {
                visit.conversation.history.change_settings(|settings| tools.offer(settings));
            }
            let request = visit.conversation.next_request(client.provider())?;
            let asked = self.watch(&client, request, purpose).await;
            let is_stopped =
                |it: &Error| it.kind() == ErrorKind::Cancelled && it.partial().is_some();
            let error = match asked {
                Err(error) if !is_stopped(&error) => error,
                asked => {
                    visit.own.tools.clone_from(&visit.conversation.request().tools);
                    visit.conversation.detour = self.routes.detour(place);
                    return asked;
                }
            };
            drop(visit);
            // A fallback's own limits may refuse a request that is sound elsewhere.
            let is_unfit = place.is_some()
                && error.attempts() == 0
                && matches!(error.kind(), ErrorKind::InvalidRequest | ErrorKind::TooLarge);
            let remedy =
                if is_unfit && untried > 0 { Remedy::FailOver } else { Remedy::of(&error) };
            if remedy == Remedy::Shorten {
                // This provider is up, so it is the one whose window counts.
                conversation.detour = self.routes.detour(place);
            }
            if untried == 0 || remedy != Remedy::FailOver {
                return Err(error);
            }
            untried -= 1;
            place = self.routes.after(place);
            let provider = self.routes.client(place).provider();
            let model = self.routes.model(place, conversation);
            self.listener.emit(RunEvent::FailingOver { error: &error, provider, model });
        }
    }

    /// Adds a reply as the work of the model that was asked. The ledger has it already.
    pub(super) fn commit(&self, conversation: &mut Conversation, reply: &Message) {
        let place = self.routes.place_of(conversation);
        let is_scripted = self.routes.client(place).provider().is_scripted();
        self.routes.visit(place, conversation).conversation.take(reply, is_scripted);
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
                let is_whole = matches!(event, Event::MessageStop(_));
                if purpose == Purpose::Turn {
                    listener.emit(RunEvent::Stream(event));
                }
                if is_whole {
                    break;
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
