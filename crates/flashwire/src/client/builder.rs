use std::fmt;
use std::sync::Arc;

use flashwire_transport::{RequestBody, Transport};
use http::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue, USER_AGENT};
use http_body::Body;
use tower_service::Service;

use super::key::Key;
use super::{Client, Options, Provider, Shared};
use crate::call::{BaseUrl, BoxError, BoxService, Budget, Server};
use crate::error::Error;

/// Says where a [`Client`] connects, and with which key and transport.
///
/// ```
/// use flashwire::{Client, Provider};
///
/// let client = Client::builder().provider(Provider::minimax()).key("sk-...").build()?;
/// # Ok::<_, flashwire::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct ClientBuilder {
    provider: Option<Provider>,
    base_url: Option<String>,
    key: Option<String>,
    allow_key_over_http: bool,
    service: Option<BoxService>,
}

impl ClientBuilder {
    /// Sets the provider. The default is EvoLink.
    pub fn provider(self, provider: Provider) -> Self {
        Self { provider: Some(provider), ..self }
    }

    /// Replaces the provider's addresses. With no provider named, this means [`Provider::custom`],
    /// so that EvoLink's key is not sent to another host by accident.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Sets the key, in place of the one in the provider's variable. It is trimmed.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Lets the key and other credentials go over plain `http` to a host or a proxy other than
    /// loopback, where others can read them.
    pub fn allow_key_over_http(self, allow: bool) -> Self {
        Self { allow_key_over_http: allow, ..self }
    }

    /// Sets the transport: a [`Transport`] with its own proxy, roots or HTTP/2, or any tower service.
    ///
    /// A service's failure counts as possibly sent, unless a
    /// [`transport::Error`](crate::transport::Error) among its sources says otherwise.
    pub fn transport<S, B>(self, service: S) -> Self
    where
        S: Service<http::Request<RequestBody>, Response = http::Response<B>>,
        S: Clone + Send + Sync + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        Self { service: Some(BoxService::new(service)), ..self }
    }

    /// Makes the client. This connects to nothing.
    ///
    /// # Errors
    ///
    /// Fails with `config` if the key is missing, if an address is not valid, or if
    /// a credential would go over plain `http`.
    pub fn build(self) -> Result<Client, Error> {
        let provider = match (self.provider, &self.base_url) {
            (Some(provider), Some(url)) => provider.base_url(url),
            (None, Some(url)) => Provider::custom(url),
            (provider, None) => provider.unwrap_or_default(),
        };
        let base = BaseUrl::parse(&provider.base_url)?;
        let fallback = provider.fallback_url.as_deref().map(BaseUrl::parse).transpose()?;
        let uploads = provider.upload_url.as_deref().map(BaseUrl::parse).transpose()?;

        let key = Key::find(self.key, &provider)?;
        let mut options = Options::default();
        let secrets = &mut options.settings_mut().secrets;
        key.guard(secrets);
        for url in [&base].into_iter().chain(&fallback).chain(&uploads) {
            secrets.add_url(url.path(), url.query());
        }
        if secrets.has_credential() && !self.allow_key_over_http {
            [&base].into_iter().chain(&fallback).try_for_each(BaseUrl::expect_private)?;
        }

        let version = HeaderValue::try_from(&provider.version)
            .map_err(|_| Error::config("the provider's version cannot be sent in a header"))?;
        let mut headers = HeaderMap::from_iter(key.header(provider.auth));
        headers.insert("anthropic-version", version);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let agent = concat!("flashwire/", env!("CARGO_PKG_VERSION"));
        headers.insert(USER_AGENT, HeaderValue::from_static(agent));

        let server = Arc::new(Server {
            base,
            fallback,
            headers,
            service: match self.service {
                Some(service) => service,
                None => BoxService::new(Transport::new()?),
            },
            budget: Budget::new(),
            allows_key_over_http: self.allow_key_over_http,
            key_advice: key.advice(),
            quota_advice: provider.quota_advice(),
        });
        Ok(Client { shared: Arc::new(Shared { provider, server, uploads }), options })
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("provider", &self.provider).finish_non_exhaustive()
    }
}
