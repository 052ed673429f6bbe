//! What a run has cost, where not every reply says.

use super::Halt;
use crate::{Prices, Usage};

/// A limit on cost, and what has been spent of it.
#[derive(Clone, Debug)]
pub(super) struct CostLimit {
    prices: Prices,
    limit: f64,
    usage: Usage,
    /// The cost of the dearest request whose counts were final.
    dearest: Option<f64>,
    /// How many requests may have been billed for more than they reported.
    uncounted: u64,
    /// One of those was a whole reply, so the server may never count.
    has_uncounted_reply: bool,
}

impl CostLimit {
    pub(super) fn new(prices: Prices, limit: f64) -> Self {
        let (usage, dearest, uncounted, has_uncounted_reply) = Default::default();
        Self { prices, limit, usage, dearest, uncounted, has_uncounted_reply }
    }

    /// The same limit, with nothing spent.
    pub(super) fn unspent(&self) -> Self {
        Self::new(self.prices, self.limit)
    }

    pub(super) fn add(&mut self, usage: &Usage, is_whole_reply: bool) {
        self.usage += usage;
        if !usage.is_final() {
            self.uncounted += 1;
            self.has_uncounted_reply |= is_whole_reply && lacks_counts(usage);
        } else if !lacks_counts(usage) {
            self.dearest = Some(self.prices.cost(usage).max(self.dearest.unwrap_or(0.0)));
        }
    }

    /// Why nothing more may be sent, if that is so.
    pub(super) fn halt(&self) -> Option<Halt> {
        let estimate = self.uncounted as f64 * self.dearest.unwrap_or(0.0);
        if self.prices.cost(&self.usage) + estimate >= self.limit {
            return Some(Halt::CostLimit(self.limit));
        }
        (self.has_uncounted_reply && self.dearest.is_none()).then_some(Halt::CostUnknown)
    }
}

/// The usage of a request that may have been billed. Without counts it is unknown, and not free.
pub(super) fn billed(reported: Option<&Usage>) -> Usage {
    let mut usage = reported.cloned().unwrap_or_default();
    if lacks_counts(&usage) {
        usage.set_final(false);
    }
    usage
}

fn lacks_counts(usage: &Usage) -> bool {
    usage.totals().output_tokens.is_none() || usage.total_tokens() == 0
}
