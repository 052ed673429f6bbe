//! The providers that a run may ask, in order.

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

    /// The client that the conversation has moved to, or else the run's own.
    pub(crate) fn client_of(&self, conversation: &Conversation) -> &Client {
        self.client(self.place_of(conversation))
    }

    /// Each client, with the model that it would be asked for.
    pub(crate) fn all<'b>(
        &'b self,
        conversation: &'b Conversation,
    ) -> impl Iterator<Item = (&'b Client, &'b str)> {
        let fallbacks = self.fallbacks.iter().map(|(client, model)| (client, model.as_str()));
        [(self.home, conversation.home_model())].into_iter().chain(fallbacks)
    }

    /// A conversation goes home if its fallback is not in this run's list.
    pub(super) fn place_of(&self, conversation: &Conversation) -> Place {
        let place = conversation.detour.as_ref()?.fallback;
        (self.fallbacks.get(place)?.1 == conversation.request().model).then_some(place)
    }

    /// After the last fallback comes the run's own client again, which may have recovered.
    pub(super) fn after(&self, place: Place) -> Place {
        Some(place.map_or(0, |place| place + 1)).filter(|next| *next < self.fallbacks.len())
    }

    pub(super) fn client(&self, place: Place) -> &Client {
        place.map_or(self.home, |place| &self.fallbacks[place].0)
    }

    pub(super) fn model<'b>(&'b self, place: Place, home_model: &'b str) -> &'b str {
        place.map_or(home_model, |place| &self.fallbacks[place].1)
    }

    /// Moves the conversation to `place`, unless it is there.
    pub(super) fn take(&self, place: Place, conversation: &mut Conversation) {
        let home_model = conversation.home_model().to_owned();
        let model = self.model(place, &home_model).to_owned();
        let detour = place.map(|fallback| Detour { fallback, home_model });
        if conversation.detour != detour || conversation.request().model != model {
            conversation.move_to(self.client(place).provider(), &model);
            conversation.detour = detour;
        }
    }
}
