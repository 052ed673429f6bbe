//! Seeded inputs, in the shapes and sizes that recorded traffic has.

mod history;
mod stream;
mod text;

pub use history::history;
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
