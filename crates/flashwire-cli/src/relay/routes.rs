//! From a caller's request to its response.

use std::sync::Arc;
use std::time::Duration;

use flashwire::http::header::AUTHORIZATION;
use flashwire::http::{HeaderMap, HeaderValue, Request};
use flashwire::protocol::RawRequest;
use flashwire::relay::{self, Response};
use flashwire::{Client, Error, ErrorKind};
use hyper::body::Incoming;
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use super::ledger::Ledger;

pub(super) struct Gateway {
    pub(super) client: Client,
    pub(super) key: String,
    pub(super) model: Option<String>,
    pub(super) drain: bool,
    pub(super) ledger: Option<Arc<Ledger>>,
    /// Tells connections to finish. Whatever is worth waiting for holds a receiver.
    pub(super) stop: watch::Sender<()>,
}

impl Gateway {
    pub(super) async fn respond(&self, request: Request<Incoming>) -> Response {
        self.route(request).await.unwrap_or_else(|error| relay::failure(&error))
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Response, Error> {
        if !self.admits(request.headers()) {
            let problem = "the relay's key is missing or wrong; it is FLASHWIRE_RELAY_KEY";
            return Err(Error::new(ErrorKind::Authentication, problem));
        }
        Ok(match (request.method().as_str(), request.uri().path()) {
            ("POST", "/v1/messages") => {
                let mut relay = self.client.relay(self.receive(request).await?).drain(self.drain);
                if let Some(ledger) = self.ledger.clone() {
                    let awaited = self.stop.subscribe();
                    relay = relay.on_end(move |receipt| {
                        ledger.add(&receipt);
                        drop(awaited);
                    });
                }
                relay.await
            }
            ("POST", "/v1/messages/count_tokens") => {
                self.client.relay_count_tokens(self.receive(request).await?).await
            }
            ("GET", "/v1/models") => self.client.relay_models().await,
            (method, path) => {
                let problem = format!("the relay does not serve {method} {path:.200}");
                return Err(Error::new(ErrorKind::NotFound, problem));
            }
        })
    }

    async fn receive(&self, request: Request<Incoming>) -> Result<Request<RawRequest>, Error> {
        /// What EvoLink takes, and twice what Anthropic does.
        const MOST_BYTES: usize = 64 << 20;
        const PATIENCE: Duration = Duration::from_secs(60);

        let late = |_| {
            Error::new(
                ErrorKind::InvalidRequest,
                format!("the request's body took over {PATIENCE:?}"),
            )
        };
        let received = tokio::time::timeout(PATIENCE, relay::receive(request, MOST_BYTES));
        let mut request = received.await.map_err(late)??;
        if let Some(model) = &self.model {
            request.body_mut().set("model", model.as_str());
        }
        Ok(request)
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let bearer =
            headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
        let given = [headers.get("x-api-key").map(HeaderValue::as_bytes), bearer.map(|it| it.1)];
        given
            .into_iter()
            .flatten()
            .any(|key| bool::from(key.trim_ascii().ct_eq(self.key.as_bytes())))
    }
}
