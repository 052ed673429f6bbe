use std::ops::AddAssign;

use crate::wire::{json_text, record};

record! {
    /// The tokens that a reply used. A counter that the server did not give is `None`.
    pub struct Usage {
        /// Prompt tokens that were neither read from the cache nor written to it.
        pub input_tokens: Option<u64> = Optional("input_tokens"),
        /// Generated tokens, reasoning included.
        pub output_tokens: Option<u64> = Optional("output_tokens"),
        /// Prompt tokens that were written to the cache.
        pub cache_creation_input_tokens: Option<u64> = Optional("cache_creation_input_tokens"),
        /// Prompt tokens that were read from the cache.
        pub cache_read_input_tokens: Option<u64> = Optional("cache_read_input_tokens"),
        /// What the generated tokens were spent on.
        pub output_tokens_details: Option<OutputTokensDetails> = Optional("output_tokens_details"),
    }
}

impl Usage {
    /// A usage with the two main counters.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens: Some(input_tokens),
            output_tokens: Some(output_tokens),
            ..Self::default()
        }
    }

    /// All tokens of the prompt, cached or not.
    pub fn prompt_tokens(&self) -> u64 {
        [self.input_tokens, self.cache_creation_input_tokens, self.cache_read_input_tokens]
            .into_iter()
            .flatten()
            .fold(0, u64::saturating_add)
    }

    /// All tokens of the prompt and the reply.
    pub fn total_tokens(&self) -> u64 {
        self.prompt_tokens().saturating_add(self.output_tokens.unwrap_or(0))
    }

    /// The generated tokens that were reasoning.
    pub fn thinking_tokens(&self) -> Option<u64> {
        self.output_tokens_details.as_ref()?.thinking_tokens
    }

    /// Lays a later report on the same reply over this one, field by field. `null` erases nothing.
    pub fn overlay(&mut self, newer: &Self) {
        self.combine(newer, |_, newer| newer);
        if let Some(details) = &newer.output_tokens_details {
            self.output_tokens_details.get_or_insert_default().extra.overlay(&details.extra);
        }
        self.extra.overlay(&newer.extra);
    }

    fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        let combine = |ours: &mut Option<u64>, theirs: Option<u64>| {
            if let Some(theirs) = theirs {
                *ours = Some(with(ours.unwrap_or(0), theirs));
            }
        };
        combine(&mut self.input_tokens, other.input_tokens);
        combine(&mut self.output_tokens, other.output_tokens);
        combine(&mut self.cache_creation_input_tokens, other.cache_creation_input_tokens);
        combine(&mut self.cache_read_input_tokens, other.cache_read_input_tokens);
        if let Some(theirs) = other.thinking_tokens() {
            let details = self.output_tokens_details.get_or_insert_default();
            combine(&mut details.thinking_tokens, Some(theirs));
        }
    }
}

/// Adds the counters of another reply. Members without a field of their own are not added.
impl AddAssign<&Self> for Usage {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }
}

json_text!(Usage);

record! {
    /// What a reply's generated tokens were spent on.
    pub struct OutputTokensDetails {
        /// The part of `output_tokens` that was reasoning.
        pub thinking_tokens: Option<u64> = Optional("thinking_tokens"),
    }
}
