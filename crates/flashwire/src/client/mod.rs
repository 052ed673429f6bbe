//! The client, and what it takes and gives.

mod attachment;
mod builder;
mod endpoints;
mod key;
mod options;
mod prices;
mod provider;
mod receipt;
mod reply;
mod stream;

use std::fmt;
use std::sync::Arc;

use flashwire_protocol::Request;

pub use self::attachment::Attachment;
pub use self::builder::ClientBuilder;
pub use self::endpoints::{Balance, Credits, Model, Upload};
pub use self::options::Options;
pub use self::prices::Prices;
pub use self::provider::{Auth, Provider};
pub use self::receipt::Receipt;
pub use self::reply::Reply;
use self::stream::Opening;
pub use self::stream::{EventStream, MessageStream, RawStream, TextStream};
use crate::call::{BaseUrl, Call, MESSAGES, Payload, Server, Trace};
use crate::error::Error;

/// A client of one provider.
///
/// Clones are cheap, and share their connections and their retry budget. Calls need a tokio
/// runtime with I/O and time enabled.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    options: Options,
}

impl Client {
    /// A client of EvoLink, with the key in `EVOLINK_API_KEY`.
    ///
    /// # Errors
    ///
    /// Fails with `config` if there is no key.
    pub fn from_env() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Starts on a client with another provider, address, key or transport.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// A clone with other options, to keep or to use for one call.
    ///
    /// ```no_run
    /// # async fn f(client: flashwire::Client, request: flashwire::Request) -> Result<(), flashwire::Error> {
    /// # use std::time::Duration;
    /// let patient = client.with(|options| options.retries(5));
    /// let reply = patient.with(|options| options.deadline(Duration::from_secs(60))).send(&request).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with(&self, change: impl FnOnce(Options) -> Options) -> Self {
        let options = change(self.options.clone()).keeping_secrets_of(&self.options);
        Self { shared: self.shared.clone(), options }
    }

    /// Sends a request, and waits for the whole reply.
    ///
    /// The reply is streamed underneath, unless the request says `stream: false`. Dropping the
    /// future ends the request.
    ///
    /// # Errors
    ///
    /// Fails unless the reply arrived complete. [`Error::partial`] has what came of it.
    pub async fn send(&self, request: &Request) -> Result<Reply, Error> {
        let stream = Box::pin(self.open(request, Opening::Skipped)).await?;
        stream.finish().await
    }

    /// Sends a request, and gives its reply event by event.
    ///
    /// Resolves when the first content block begins, or the reply ends. All retries are over by
    /// then, so no event is ever seen twice.
    ///
    /// # Errors
    ///
    /// Fails if the request fails before any content.
    pub async fn stream(&self, request: &Request) -> Result<MessageStream, Error> {
        // Boxed, or the caller's future would hold this one's size for the whole stream.
        Box::pin(self.open(request, Opening::Replayed)).await
    }

    async fn open(&self, request: &Request, opening: Opening) -> Result<MessageStream, Error> {
        let added = request.extra.get("stream").or(self.options.body_fields.get("stream"));
        let streamed = request.stream.unwrap_or(added.is_none_or(|json| json.as_str() != "false"));
        let trace = Trace::start(self.provider().name(), &request.model, streamed);
        trace.asking(request);
        let opened = async {
            let body = Payload::Json(self.provider().encode(request, &self.options)?);
            let call = Call { model: Some(&request.model), streamed, ..self.call(MESSAGES, body) };
            call.run(&trace, |response| MessageStream::open(response, streamed, opening)).await
        };
        match opened.await {
            Ok(accepted) => Ok(MessageStream::accept(accepted, trace)),
            Err(error) => {
                trace.failed(&error);
                Err(error)
            }
        }
    }

    fn call<'a>(&'a self, path: &'a str, payload: Payload) -> Call<'a> {
        let (server, settings) = (&self.shared.server, &self.options.settings);
        Call { server, settings, host: None, path, payload, model: None, streamed: true }
    }

    /// The provider that it talks to.
    pub fn provider(&self) -> &Provider {
        &self.shared.provider
    }

    /// The host of its base URL.
    pub fn host(&self) -> &str {
        self.shared.server.base.host()
    }

    /// How long it waits before a retry, after so many earlier `waits`.
    pub(crate) fn backoff(&self, waits: u32) -> std::time::Duration {
        self.options.settings.retry.backoff(None, waits, fastrand::f64())
    }

    /// How it makes calls.
    pub fn options(&self) -> &Options {
        &self.options
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("provider", self.provider())
            .field("host", &self.host())
            .field("options", &self.options)
            .finish()
    }
}

/// What all clones of a client have in common, whatever their options.
struct Shared {
    provider: Provider,
    server: Arc<Server>,
    uploads: Option<BaseUrl>,
}
