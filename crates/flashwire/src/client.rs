use std::fmt;
use std::sync::Arc;

use flashwire_protocol::Request;
use http::HeaderMap;

use crate::address::{BaseUrl, MESSAGES};
use crate::call::{Call, Payload};
use crate::key::Key;
use crate::retry::Budget;
use crate::service::Http;
use crate::stream::Opening;
use crate::trace::Trace;
use crate::{ClientBuilder, Error, MessageStream, Options, Provider, Reply};

/// A client of one provider.
///
/// Clones are cheap, and share their connections and their retry budget. Calls need a tokio
/// runtime with I/O and time enabled.
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    pub(crate) options: Arc<Options>,
}

impl Client {
    /// A client of EvoLink, with the key in `EVOLINK_API_KEY`.
    ///
    /// # Errors
    ///
    /// Fails with `config` if there is no key, or if a proxy variable is not valid.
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
        Self { shared: self.shared.clone(), options: Arc::new(change(self.options().clone())) }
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
        let trace = Trace::start(&self.shared, request);
        let added = request.extra.get("stream").or(self.options.body_fields.get("stream"));
        let streamed = request.stream.unwrap_or(added.is_none_or(|json| json.as_str() != "false"));
        let opened = async {
            let body = self.provider().encode(request, &self.options)?;
            let call = Call { streamed, ..Call::new(self, MESSAGES, Payload::Json(body)) };
            call.run(&trace, |exchange| MessageStream::open(exchange, streamed, opening, &trace))
                .await
        };
        opened.await.inspect_err(|error| trace.failed(error))
    }

    /// The provider that it talks to.
    pub fn provider(&self) -> &Provider {
        &self.shared.provider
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
            .field("host", &self.shared.base.host())
            .field("options", &self.options)
            .finish()
    }
}

/// What all clones of a client have in common, whatever their options.
pub(crate) struct Shared {
    pub(crate) provider: Provider,
    pub(crate) base: BaseUrl,
    pub(crate) fallback: Option<BaseUrl>,
    pub(crate) uploads: Option<BaseUrl>,
    pub(crate) key: Key,
    /// Sent with every request.
    pub(crate) headers: HeaderMap,
    pub(crate) http: Http,
    pub(crate) budget: Budget,
}
