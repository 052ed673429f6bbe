//! What a conversation has used, and what that costs.

use std::collections::BTreeMap;

use flashwire_protocol::{ErrorKind, Usage};
use serde::{Deserialize, Serialize};

use crate::{Delivery, Error, Prices};

/// Every request that was made for a conversation, by the model that was asked. No change to the
/// history takes anything out of it.
///
/// ```
/// # use flashwire::{Conversation, MINIMAX_M3_1_FLASH, PriceList, Prices, Request};
/// # let conversation = Conversation::new(Request::new(MINIMAX_M3_1_FLASH))?;
/// let prices = PriceList::new().model(MINIMAX_M3_1_FLASH, Prices::per_million(0.30, 1.20));
/// for (model, tally) in conversation.ledger().models() {
///     println!("{model}: {} tokens, {} failures", tally.usage.total_tokens(), tally.failed);
/// }
/// println!("${:.2}", conversation.ledger().cost(&prices)?);
/// # Ok::<_, flashwire::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    models: BTreeMap<String, Tally>,
    total: Tally,
}

/// A count of requests, and their tokens. A retry is a request of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
// The next save would lose an unknown member.
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Tally {
    /// The tokens that were reported. It is not [final](Usage::is_final) if more may be billed.
    pub usage: Usage,
    /// Requests that brought a complete reply, other than a summary.
    pub replies: u64,
    /// Requests for a summary that brought a complete reply.
    pub summaries: u64,
    /// Requests that left and then failed, whether they were refused or broke off.
    pub failed: u64,
    /// Requests that were interrupted or dropped while under way.
    pub interrupted: u64,
    /// How many of all those may be billed, and had no closing count of their tokens.
    pub unknown: u64,
}

impl Ledger {
    /// Each model's tally, in the order of their names.
    pub fn models(&self) -> impl Iterator<Item = (&str, &Tally)> {
        self.models.iter().map(|(model, tally)| (model.as_str(), tally))
    }

    /// The tally of all models together.
    pub fn total(&self) -> &Tally {
        &self.total
    }

    /// What the reported tokens cost. Requests of [unknown](Tally::unknown) usage may add to it.
    ///
    /// # Errors
    ///
    /// Fails with `config` if `prices` has none for a model that used tokens.
    pub fn cost(&self, prices: &PriceList) -> Result<f64, Error> {
        self.sum(prices, |_| 1.0)
    }

    /// The cost, with each request of unknown usage taken to be as dear as its model's others.
    pub(crate) fn likely_cost(&self, prices: &PriceList) -> Result<f64, Error> {
        let is_silent = |tally: &Tally| tally.replies > 0 && tally.usage.total_tokens() == 0;
        if let Some((model, _)) = self.models().find(|(_, tally)| is_silent(tally)) {
            let problem =
                format!("the server reports no usage for {model:?}, so no cost limit can be kept");
            return Err(Error::new(ErrorKind::Config, problem));
        }
        self.sum(prices, |tally| {
            1.0 + tally.unknown as f64 / tally.replies.saturating_add(tally.summaries).max(1) as f64
        })
    }

    pub(crate) fn add(&mut self, model: &str, tally: &Tally) {
        if *tally != Tally::default() {
            self.models.entry(model.to_owned()).or_default().add(tally);
            self.total.add(tally);
        }
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        for (model, tally) in other.models() {
            self.add(model, tally);
        }
    }

    fn sum(&self, prices: &PriceList, factor: impl Fn(&Tally) -> f64) -> Result<f64, Error> {
        let mut used = self.models().filter(|(_, tally)| tally.usage.total_tokens() > 0);
        used.try_fold(0.0, |sum, (model, tally)| {
            Ok(sum + prices.of(model)?.cost(&tally.usage) * factor(tally))
        })
    }
}

impl Tally {
    pub(crate) fn of_reply(usage: &Usage) -> Self {
        Self { replies: 1, ..Self::of_work(usage) }
    }

    pub(crate) fn of_summary(usage: &Usage) -> Self {
        Self { summaries: 1, ..Self::of_work(usage) }
    }

    pub(crate) fn of_partial(usage: &Usage) -> Self {
        Self { failed: 1, ..Self::of_work(usage) }
    }

    pub(crate) fn of_failure(error: &Error) -> Self {
        let work = match (error.delivery(), error.partial()) {
            (Delivery::NotSent, _) => return Self::default(),
            (Delivery::Refused, _) => Self::default(),
            (_, Some(partial)) => Self::of_work(&partial.usage),
            (_, None) => Self::of_work(&Usage::unknown()),
        };
        match error.kind() {
            ErrorKind::Cancelled => Self { interrupted: 1, ..work },
            _ => Self { failed: 1, ..work },
        }
    }

    fn of_work(usage: &Usage) -> Self {
        let is_known = usage.is_final() && usage.output_tokens.is_some();
        Self { usage: usage.clone(), unknown: u64::from(!is_known), ..Self::default() }
    }

    fn add(&mut self, other: &Self) {
        self.usage += &other.usage;
        for (count, more) in [
            (&mut self.replies, other.replies),
            (&mut self.summaries, other.summaries),
            (&mut self.failed, other.failed),
            (&mut self.interrupted, other.interrupted),
            (&mut self.unknown, other.unknown),
        ] {
            *count = count.saturating_add(more);
        }
    }
}

/// [`Prices`] by model. One made [from](From) a single `Prices` has them for every model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriceList {
    models: Vec<(String, Prices)>,
    others: Option<Prices>,
}

impl PriceList {
    /// No prices.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the prices of the model `name`, in any letter case.
    #[must_use]
    pub fn model(mut self, name: &str, prices: Prices) -> Self {
        self.models.push((name.to_owned(), prices));
        self
    }

    pub(crate) fn of(&self, model: &str) -> Result<Prices, Error> {
        let named = self.models.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(model));
        named.map(|(_, prices)| *prices).or(self.others).ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("the price list has no prices for {model:?}"))
        })
    }
}

impl From<Prices> for PriceList {
    fn from(prices: Prices) -> Self {
        Self { models: Vec::new(), others: Some(prices) }
    }
}
