//! The providers that a run may ask, in order.

use flashwire_protocol::Request;

use crate::Client;
use crate::agent::Conversation;
use crate::agent::conversation::Detour;

pub(crate) struct Routes<'a> {
    home: &'a Client,
    /// Other clients, each with its model.
    pub(crate) fallbacks: Vec<(Client, String)>,
}

/// The index of a fallback, or `None` for the run's own client.
type Place = Option<usize>;

impl<'a> Routes<'a> {
    pub(super) fn new(home: &'a Client) -> Self {
        Self { home, fallbacks: Vec::new() }
    }

    /// The client and the model that the conversation has moved to, or else the run's own.
    pub(crate) fn current<'b>(&'b self, conversation: &'b Conversation) -> (&'b Client, &'b str) {
        let place = self.place_of(conversation);
        (self.client(place), self.model(place, conversation))
    }

    /// Each client, with the model that it would be asked for.
    pub(crate) fn all<'b>(
        &'b self,
        conversation: &'b Conversation,
    ) -> impl Iterator<Item = (&'b Client, &'b str)> {
        let fallbacks = self.fallbacks.iter().map(|(client, model)| (client, model.as_str()));
        [(self.home, conversation.request().model.as_str())].into_iter().chain(fallbacks)
    }

    /// A conversation goes home if its fallback is not in this run's list.
    pub(super) fn place_of(&self, conversation: &Conversation) -> Place {
        let Detour { fallback, model } = conversation.detour.as_ref()?;
        (self.fallbacks.get(*fallback)?.1 == *model).then_some(*fallback)
    }

    /// After the last fallback comes the run's own client again, which may have recovered.
    pub(super) fn after(&self, place: Place) -> Place {
        Some(place.map_or(0, |place| place + 1)).filter(|next| *next < self.fallbacks.len())
    }

    pub(super) fn client(&self, place: Place) -> &Client {
        place.map_or(self.home, |place| &self.fallbacks[place].0)
    }

    pub(super) fn model<'b>(&'b self, place: Place, conversation: &'b Conversation) -> &'b str {
        place.map_or(&conversation.request().model, |place| &self.fallbacks[place].1)
    }

    pub(super) fn detour(&self, place: Place) -> Option<Detour> {
        place.map(|fallback| Detour { fallback, model: self.fallbacks[fallback].1.clone() })
    }

    /// Gives the conversation the model and the settings that `place` takes, for a while.
    pub(super) fn visit<'b>(&self, place: Place, conversation: &'b mut Conversation) -> Visit<'b> {
        let own = conversation.history.settings();
        if let Some((client, model)) = place.map(|place| &self.fallbacks[place]) {
            conversation.history.change_settings(|it| client.provider().adapt(it, model));
        }
        Visit { conversation, own }
    }
}

/// A conversation that gets its `own` settings back when this is dropped.
pub(super) struct Visit<'a> {
    pub(super) conversation: &'a mut Conversation,
    pub(super) own: Request,
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.conversation.history.change_settings(|_| std::mem::take(&mut self.own));
    }
}
