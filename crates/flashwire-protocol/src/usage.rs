use std::ops::AddAssign;

use crate::json::Peek;
use crate::wire::lenient::{counter, counters, flag};
use crate::wire::{json_text, record};

record! {
    /// The tokens that a reply used. A counter that the server did not give, or that is negative or
    /// unreadable, is `None`.
    ///
    /// The fields are as the server gave them. For a price or a summary use [`totals`](Self::totals),
    /// and ask whether the usage [is final](Self::is_final).
    ///
    /// ```
    /// # use flashwire_protocol::Usage;
    /// let mut cut = Usage::new(0, 0);
    /// cut.set_final(false);
    /// let mut sum = Usage::new(5, 7);
    /// sum += &cut;
    /// assert_eq!(sum.to_json(), r#"{"input_tokens":5,"output_tokens":7,"final":false}"#);
    /// ```
    pub struct Usage {
        /// Prompt tokens that were neither read from the cache nor written to it.
        pub input_tokens: Option<u64> = Optional("input_tokens") by counter,
        /// Generated tokens, reasoning included.
        pub output_tokens: Option<u64> = Optional("output_tokens") by counter,
        /// Prompt tokens that were written to the cache.
        pub cache_creation_input_tokens: Option<u64> = Optional("cache_creation_input_tokens") by counter,
        /// Prompt tokens that were read from the cache.
        pub cache_read_input_tokens: Option<u64> = Optional("cache_read_input_tokens") by counter,
        /// What the generated tokens were spent on.
        pub output_tokens_details: Option<OutputTokensDetails> = Optional("output_tokens_details") by counters,
        is_final: Option<bool> = Optional("final") by flag,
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

    /// The usage of a request that may have been billed, and of which no count came.
    pub fn unknown() -> Self {
        Self { is_final: Some(false), ..Self::default() }
    }

    /// Whether these are the server's closing counts.
    ///
    /// They are not while a reply streams, or if it broke off. More may then be billed than they
    /// show: MiniMax reports zeros until its last event. Such a usage is written with
    /// `"final":false`, and makes any sum that includes it not final.
    #[inline]
    pub fn is_final(&self) -> bool {
        self.is_final != Some(false)
    }

    /// Sets [`is_final`](Self::is_final).
    #[inline]
    pub fn set_final(&mut self, is_final: bool) {
        self.is_final = (!is_final).then_some(false);
    }

    /// The counters alone, summed over every pass in `iterations` if the server listed any.
    ///
    /// A server that compacts the history, or asks a second model, counts those passes only there.
    pub fn totals(&self) -> Self {
        const COUNTERS: [&str; 4] = [
            "input_tokens",
            "output_tokens",
            "cache_creation_input_tokens",
            "cache_read_input_tokens",
        ];

        let mut totals = Self { is_final: self.is_final, ..Self::default() };
        self.extra.peek("iterations").for_each_child(|_, pass| {
            let counts = pass.get(COUNTERS).map(Peek::counter);
            totals.combine_counters(counts, u64::saturating_add);
        });
        // The reply's own counters are some of the passes, so they are more only if one is unlisted.
        totals.combine(self, u64::max);
        totals
    }

    /// All tokens of the prompt, cached or not, in all passes.
    pub fn prompt_tokens(&self) -> u64 {
        let [input, _, written, read] = self.totals().counters();
        [input, written, read].into_iter().flatten().fold(0, u64::saturating_add)
    }

    /// All tokens of the prompt and the reply, in all passes.
    pub fn total_tokens(&self) -> u64 {
        self.totals().counters().into_iter().flatten().fold(0, u64::saturating_add)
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
        self.is_final = newer.is_final;
    }

    fn counters(&self) -> [Option<u64>; 4] {
        [
            self.input_tokens,
            self.output_tokens,
            self.cache_creation_input_tokens,
            self.cache_read_input_tokens,
        ]
    }

    fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        self.combine_counters(other.counters(), with);
        if let Some(theirs) = other.thinking_tokens() {
            let ours = &mut self.output_tokens_details.get_or_insert_default().thinking_tokens;
            *ours = Some(with(ours.unwrap_or(0), theirs));
        }
    }

    fn combine_counters(&mut self, theirs: [Option<u64>; 4], with: fn(u64, u64) -> u64) {
        let ours = [
            &mut self.input_tokens,
            &mut self.output_tokens,
            &mut self.cache_creation_input_tokens,
            &mut self.cache_read_input_tokens,
        ];
        for (ours, theirs) in ours.into_iter().zip(theirs) {
            if let Some(theirs) = theirs {
                *ours = Some(with(ours.unwrap_or(0), theirs));
            }
        }
    }
}

/// Adds the [totals](Usage::totals) of another reply. Members without a field are not added.
impl AddAssign<&Self> for Usage {
    fn add_assign(&mut self, other: &Self) {
        // The passes move into the counters, so that they are not counted again.
        self.combine(&self.totals(), u64::max);
        self.extra.remove("iterations");
        self.combine(&other.totals(), u64::saturating_add);
        self.set_final(self.is_final() && other.is_final());
    }
}

json_text!(Usage);

record! {
    /// What a reply's generated tokens were spent on.
    pub struct OutputTokensDetails {
        /// The part of `output_tokens` that was reasoning.
        pub thinking_tokens: Option<u64> = Optional("thinking_tokens") by counter,
    }
}
