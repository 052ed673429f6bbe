//! Seeded inputs, in the shapes and sizes that recorded traffic has.

mod history;
mod shapes;
mod stream;
mod text;

pub use history::{history, image_request, with_model_last};
pub use shapes::{SHAPES, Sample, agent_replies};
pub use stream::{Chunking, Layout, ReplySummary, Script, StreamBody};
pub use text::{fragments, tool_array, tool_string};

/// The deltas of the small input.
pub const SMALL_DELTAS: usize = 100_000;
/// The deltas of the large input.
pub const LARGE_DELTAS: usize = 40_000;
/// The bytes of a tool's input.
pub const TOOL_BYTES: usize = 256_000;
/// The bytes of each fragment of it.
pub const FRAGMENT_BYTES: usize = 16;
/// The bytes of an agent's history.
pub const HISTORY_BYTES: usize = 4_000_000;
/// The bytes of one that is earlier in its task.
pub const SMALL_HISTORY_BYTES: usize = 200_000;

/// A reply with the members, the order and the lengths of the one on EvoLink's page.
pub const PAGE_REPLY: &str = concat!(
    r#"{"id":"3f1c07be52a94d6e8b0a7c915de2f648","type":"message","role":"assistant","model":"MiniMax-M3.1-Flash","#,
    r#""content":[{"thinking":"Call the width w. Then 6w + 4 = 19.6, and so the width is w = 2.6.","#,
    r#""signature":"5b9e0d71c3a84f26b7e1905ac4d3862f0e7a1b59c8d246f3a0917be5d4c3826a","type":"thinking"},"#,
    r#"{"text":"2.60","type":"text"}],"usage":{"input_tokens":48,"output_tokens":71,"#,
    r#""cache_creation_input_tokens":0,"cache_read_input_tokens":160,"#,
    r#""output_tokens_details":{"thinking_tokens":67}},"stop_reason":"end_turn","#,
    r#""base_resp":{"status_code":0,"status_msg":""}}"#
);
