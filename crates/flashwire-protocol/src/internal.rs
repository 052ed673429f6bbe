//! What `flashwire-decode` needs beyond the documented API. Any release may change it.

use crate::json::Peek;
pub use crate::json::replace_lone_surrogates;

/// Whether an event or a body holds content, or counts output tokens outside a `message_start`.
///
/// This is for JSON that has no typed form: it reports a failure, has a wrong field, or breaks off.
pub fn shows_work(json: &str) -> bool {
    let names = ["type", "content", "content_block", "choices", "message", "delta", "usage"];
    let [kind, content, block, choices, message, delta, usage] = Peek::new(json).get(names);
    let [content_in_start] = message.get(["content"]);
    let [delta_type, usage_in_delta] = delta.get(["type", "usage"]);
    let counts_output = |usage: Peek<'_>| {
        let counters = usage.get(["output_tokens", "completion_tokens"]);
        counters.into_iter().any(|tokens| tokens.counter() > Some(0))
    };
    kind.as_str().starts_with("\"content_block_")
        || delta_type.as_str().ends_with("_delta\"")
        || [content, block, choices, content_in_start].iter().any(|it| !it.says_nothing())
        || counts_output(usage)
        || counts_output(usage_in_delta)
}
