//! Forwarding requests for other programs, as a gateway does.
//!
//! This is a whole handler for axum or hyper:
//!
//! ```
//! use flashwire::{Client, MINIMAX_M3_1_FLASH, http, relay};
//!
//! # type Incoming = http_body_util::Full<bytes::Bytes>;
//! async fn messages(client: Client, request: http::Request<Incoming>) -> relay::Response {
//!     let mut request = match relay::receive(request, 64 << 20).await {
//!         Ok(request) => request,
//!         Err(error) => return relay::failure(&error),
//!     };
//!     if request.body().model() == "default" {
//!         request.body_mut().set("model", MINIMAX_M3_1_FLASH);
//!     }
//!     client.relay(request).on_end(|receipt| println!("{:?}", receipt.usage)).await
//! }
//! ```

mod abandoned;
mod body;
mod endpoints;
mod exchange;
mod failure;
mod request;

use std::fmt;

use futures_util::future::BoxFuture;

pub use self::body::Body;
use self::exchange::Exchange;
pub use self::failure::failure;
pub use self::request::{Forwarded, receive};
use crate::{Client, Receipt};

/// A response for the caller, which hyper and axum take as it is.
pub type Response = http::Response<Body>;

impl Client {
    /// Forwards a Messages request with this client's key, clocks and retries. Await the [`Relay`]
    /// for the caller's response, or set it up first.
    ///
    /// Give it the [`RawRequest`](crate::protocol::RawRequest) alone, or in the `http::Request`
    /// that it came in. Of that, only the query, `anthropic-beta` and `anthropic-version` go on.
    pub fn relay(&self, request: impl Into<Forwarded>) -> Relay {
        Relay { client: self.clone(), request: request.into(), drain: false, on_end: None }
    }
}

/// A request on its way to the upstream. Awaiting it gives the [`Response`], and never fails.
///
/// - A sound reply passes byte for byte, as fast as the caller reads it. If the upstream gave JSON
///   where events were asked for, or the reverse, it is converted.
/// - A failure before any content becomes a [`failure`] with its proper status, even if the
///   upstream hid it in a 200. The caller sees nothing of retries.
/// - A later one ends the stream with an `error` event, after whole frames only.
/// - Dropping the future or the body, as a server does when its caller hangs up, ends the request.
#[must_use = "nothing is sent until it is awaited"]
pub struct Relay {
    client: Client,
    request: Forwarded,
    drain: bool,
    on_end: Option<OnEnd>,
}

type OnEnd = Box<dyn FnOnce(Receipt) + Send>;

impl Relay {
    /// Gives `on_end` the receipt, exactly once, however the exchange ends. It must not block.
    pub fn on_end(self, on_end: impl FnOnce(Receipt) + Send + 'static) -> Self {
        Self { on_end: Some(Box::new(on_end)), ..self }
    }

    /// Whether to read on in a task of its own when the caller hangs up, to learn the usage. The
    /// model then writes its whole reply, and all of it is billed. Off by default.
    pub fn drain(self, drain: bool) -> Self {
        Self { drain, ..self }
    }
}

impl IntoFuture for Relay {
    type Output = Response;
    type IntoFuture = BoxFuture<'static, Response>;

    fn into_future(self) -> Self::IntoFuture {
        let wants_events = self.request.body.stream();
        Box::pin(body::respond(Exchange::new(self), wants_events))
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("request", &self.request).finish_non_exhaustive()
    }
}
