use flashwire_protocol::Usage;

/// What a million tokens cost, in any currency.
///
/// ```
/// # use flashwire::{Prices, protocol::Usage};
/// let prices = Prices::per_million(0.25, 1.0).cache_read(0.025);
/// assert_eq!(prices.cost(&Usage::new(2_000_000, 500_000)), 1.0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl Prices {
    /// The prices of prompt tokens and of generated ones, reasoning included. Tokens that are
    /// read from the cache or written to it cost as much as `input` until you say otherwise.
    pub const fn per_million(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input }
    }

    /// Sets the price of a million prompt tokens that are read from the cache.
    #[must_use]
    pub const fn cache_read(self, cache_read: f64) -> Self {
        Self { cache_read, ..self }
    }

    /// Sets the price of a million prompt tokens that are written to the cache.
    #[must_use]
    pub const fn cache_write(self, cache_write: f64) -> Self {
        Self { cache_write, ..self }
    }

    /// What `usage` costs, in all its passes. Unless it [is final](Usage::is_final), more may be billed.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let usage = usage.totals();
        let items = [
            (usage.input_tokens, self.input),
            (usage.output_tokens, self.output),
            (usage.cache_read_input_tokens, self.cache_read),
            (usage.cache_creation_input_tokens, self.cache_write),
        ];
        items.iter().map(|(tokens, price)| tokens.unwrap_or(0) as f64 * price).sum::<f64>() / 1e6
    }
}
