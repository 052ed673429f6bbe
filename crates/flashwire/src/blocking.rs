//! The client for code that has no async runtime.
//!
//! It runs the async client on the calling thread, and has no logic of its own. Like any blocking
//! call on tokio, its methods panic inside an async task; use the async client there.
//!
//! ```no_run
//! # use flashwire::{MINIMAX_M3_1_FLASH, Request};
//! let client = flashwire::blocking::Client::from_env()?;
//! println!("{}", client.send(&Request::new(MINIMAX_M3_1_FLASH).user("Hello!"))?.answer()?);
//! # Ok::<_, flashwire::Error>(())
//! ```

use std::future::poll_fn;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use tokio::runtime::{self, Runtime};

use crate::{
    Compacted, Compaction, Conversation, Credits, Error, ErrorKind, Event, Message, Model, Options,
    Outcome, Reply, Request, Run, Tools, Upload,
};

/// A [`Client`](crate::Client) whose calls block. Clones are cheap, and can be used from many threads.
///
/// Each method behaves, and fails, as the async one of the same name does.
///
/// ```no_run
/// use flashwire::{MINIMAX_M3_1_FLASH, Request, blocking};
///
/// let client = blocking::Client::new(flashwire::Client::from_env()?)?;
/// println!("{}", client.send(&Request::new(MINIMAX_M3_1_FLASH).user("Hello!"))?.answer()?);
/// # Ok::<_, flashwire::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Client {
    client: crate::Client,
    runtime: Arc<Runtime>,
}

impl Client {
    /// Wraps an async client.
    ///
    /// # Errors
    ///
    /// Fails with `io` if the system cannot start a runtime.
    pub fn new(client: crate::Client) -> Result<Self, Error> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|why| {
            Error::new(ErrorKind::Io, format!("cannot start a runtime: {why}")).with_source(why)
        })?;
        Ok(Self { client, runtime: Arc::new(runtime) })
    }

    /// A client of EvoLink, with the key in `EVOLINK_API_KEY`.
    pub fn from_env() -> Result<Self, Error> {
        Self::new(crate::Client::from_env()?)
    }

    /// A clone with other options.
    #[must_use]
    pub fn with(&self, change: impl FnOnce(Options) -> Options) -> Self {
        Self { client: self.client.with(change), runtime: self.runtime.clone() }
    }

    /// Sends a request, and waits for the whole reply.
    pub fn send(&self, request: &Request) -> Result<Reply, Error> {
        self.runtime.block_on(self.client.send(request))
    }

    /// Sends a request, and gives its reply event by event.
    pub fn stream(&self, request: &Request) -> Result<MessageStream, Error> {
        let stream = self.runtime.block_on(self.client.stream(request))?;
        Ok(MessageStream { stream, runtime: self.runtime.clone() })
    }

    /// Asks for replies and runs their calls until the model has finished.
    pub fn run(&self, conversation: &mut Conversation, tools: &Tools) -> Result<Outcome, Error> {
        self.run_with(conversation, tools, |run| run)
    }

    /// As [`run`](Self::run), with the bounds and hooks that `set_up` gives the [`Run`].
    pub fn run_with<'a>(
        &'a self,
        conversation: &'a mut Conversation,
        tools: &'a Tools,
        set_up: impl FnOnce(Run<'a>) -> Run<'a>,
    ) -> Result<Outcome, Error> {
        self.runtime.block_on(set_up(self.client.run(conversation, tools)).into_future())
    }

    /// Asks for the answer to `request` as a `T`.
    #[cfg(feature = "schemars")]
    pub fn extract<T>(&self, request: &Request) -> Result<T, Error>
    where
        T: serde::de::DeserializeOwned + schemars::JsonSchema,
    {
        self.runtime.block_on(self.client.extract(request).into_future())
    }

    /// Makes a conversation shorter now.
    pub fn compact(
        &self,
        conversation: &mut Conversation,
        compaction: &Compaction,
    ) -> Result<Option<Compacted>, Error> {
        self.runtime.block_on(self.client.compact(conversation, compaction))
    }

    /// Counts the tokens of a request's prompt.
    pub fn count_tokens(&self, request: &Request) -> Result<u64, Error> {
        self.runtime.block_on(self.client.count_tokens(request))
    }

    /// Lists the models that the key may use.
    pub fn models(&self) -> Result<Vec<Model>, Error> {
        self.runtime.block_on(self.client.models())
    }

    /// Asks EvoLink what is left to spend.
    pub fn credits(&self) -> Result<Credits, Error> {
        self.runtime.block_on(self.client.credits())
    }

    /// Puts bytes in the provider's store.
    pub fn upload(&self, name: &str, content: impl Into<Bytes>) -> Result<Upload, Error> {
        self.runtime.block_on(self.client.upload(name, content))
    }

    /// Puts a file in the provider's store.
    pub fn upload_path(&self, path: impl AsRef<Path>) -> Result<Upload, Error> {
        self.runtime.block_on(self.client.upload_path(path))
    }
}

/// A [`MessageStream`](crate::MessageStream) whose calls block.
#[derive(Debug)]
pub struct MessageStream {
    stream: crate::MessageStream,
    runtime: Arc<Runtime>,
}

impl MessageStream {
    /// Waits for the next event, or returns `None` once the reply is complete.
    #[expect(clippy::should_implement_trait, reason = "an iterator's items cannot borrow from it")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<Event<'_>>, Error> {
        // Entering the runtime costs more than decoding an event that has already arrived.
        let arrived = self.stream.has_event()?
            || self.runtime.block_on(poll_fn(|cx| self.stream.poll_event(cx)))?;
        Ok(arrived.then(|| self.stream.take_event()))
    }

    /// Reads the rest, and gives the whole reply.
    pub fn finish(self) -> Result<Reply, Error> {
        self.runtime.block_on(self.stream.finish())
    }

    /// As [`crate::MessageStream::end_early`].
    pub fn end_early(self) -> Message {
        let _context = self.runtime.enter();
        self.stream.end_early()
    }
}
