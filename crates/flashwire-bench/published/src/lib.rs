//! The published Messages clients, each with its default settings, behind one trait.
//!
//! Their generic code is slow to compile. In a crate that knows nothing of Flashwire,
//! it is not compiled again when Flashwire changes.

pub mod async_anthropic;
pub mod claudius;
pub mod genai;
pub mod rig;

use anyhow::Result;
use futures_util::future::BoxFuture;

pub const KEY: &str = "sk-bench";
pub const QUESTION: &str = "Hello! How can you help me?";
pub const MODEL: &str = "MiniMax-M3.1-Flash";
pub const MAX_TOKENS: u32 = 4096;

pub type OnText<'a> = &'a mut (dyn FnMut(&[u8]) + Send);

pub trait Client: Send + Sync {
    /// Asks for a stream, and hands over its text as it comes.
    fn stream<'a>(&'a self, on_text: OnText<'a>) -> BoxFuture<'a, Result<()>>;

    /// Asks for a reply that is not streamed, and gives its text.
    fn ask(&self, prompt: String) -> BoxFuture<'_, Result<String>>;

    /// The same with a video. The peers have no block for one, and send its base64 as text.
    fn show(&self, base64: String) -> BoxFuture<'_, Result<String>> {
        self.ask(base64)
    }
}
