use std::error::Error as _;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::time::Instant;

use super::relay::Relay;
use super::wire::{Wire, WireHandle};
use crate::origin::Origin;
use crate::socket::Socket;
use crate::{Error, RequestBody, lock};

/// Bounds the head of a response, one read, and how much of an upload hyper pulls ahead.
const MAX_BUFFER: usize = 128 * 1024;

/// Longer than a round trip. A close that comes later did not cross the request on the wire.
const CROSSING: Duration = Duration::from_secs(1);

/// hyper at work on one request and its response.
pub(super) struct Exchange {
    wire: Arc<Mutex<Wire>>,
    driver: Driver,
    sender: SendRequest<RequestBody>,
    relay: Relay,
}

impl Exchange {
    /// Sends the request, and waits for the head of the response.
    ///
    /// `reused_at` is when the socket left the pool, if it came from there.
    pub(super) async fn start(
        socket: Socket,
        request: Request<RequestBody>,
        origin: &Origin,
        reused_at: Option<Instant>,
    ) -> Result<(Self, Response<Incoming>), Error> {
        let wire = Arc::new(Mutex::new(Wire::new(socket, request.body().remaining())));
        let failed = |error| failure(error, lock(&wire).is_unsent(), origin);

        let io = TokioIo::new(WireHandle(wire.clone()));
        let (mut sender, connection) =
            Builder::new().max_buf_size(MAX_BUFFER).handshake(io).await.map_err(failed)?;
        let mut driver = Driver(Some(Box::new(connection)));
        let relay = Relay::new();

        let mut response = pin!(sender.send_request(request));
        let response = poll_fn(|cx| {
            relay.drive(cx, |cx| {
                driver.poll(cx);
                let response = response.as_mut().poll(cx);
                let mut wire = lock(&wire);
                if response.is_pending() && wire.is_holding() {
                    // That head was an interim response.
                    wire.release();
                    cx.waker().wake_by_ref();
                }
                response
            })
        });
        let response = response.await.map_err(failed);
        let exchange = Self { wire, driver, sender, relay };
        match (response, reused_at) {
            (Ok(response), _) => Ok((exchange, response)),
            (Err(error), Some(at)) if !error.is_unsent() && !lock(&exchange.wire).has_heard() => {
                let (socket, _) = exchange.hand_over();
                Err(error.unsent(Box::pin(socket.closed_with_bytes_unread(at + CROSSING)).await))
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Whether hyper has nothing left to write, and has not touched the body of the response.
    pub(super) fn can_hand_over(&self) -> bool {
        let wire = lock(&self.wire);
        wire.is_sent() && wire.is_holding()
    }

    /// Dismisses hyper. Returns the socket, and the bytes read from it that hyper has not seen.
    pub(super) fn hand_over(self) -> (Socket, Bytes) {
        drop(self.driver);
        let wire = Arc::into_inner(self.wire).expect("hyper's was the only other handle");
        wire.into_inner().unwrap_or_else(PoisonError::into_inner).into_parts()
    }

    /// Has hyper read the body, and write what is left of the request.
    pub(super) fn poll_frame(
        &mut self,
        cx: &Context<'_>,
        body: &mut Incoming,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        lock(&self.wire).release();
        self.relay.drive(cx, |cx| {
            self.driver.poll(cx);
            Pin::new(&mut *body).poll_frame(cx)
        })
    }

    /// After the body's end: the socket, if both messages were whole and nothing followed them.
    pub(super) fn into_reusable(mut self) -> Option<Socket> {
        if !self.sender.is_ready() || !lock(&self.wire).is_sent() {
            return None;
        }
        let unparsed = self.driver.0.take()?.into_parts().read_buf;
        let (socket, unread) = self.hand_over();
        (unparsed.is_empty() && unread.is_empty()).then_some(socket)
    }
}

/// hyper's connection, until it ends.
struct Driver(Option<Box<Connection<TokioIo<WireHandle>, RequestBody>>>);

impl Driver {
    fn poll(&mut self, cx: &mut Context<'_>) {
        // Its errors also reach the response or the body, at the latest when it is dropped.
        self.0.take_if(|connection| connection.poll_without_shutdown(cx).is_ready());
    }
}

fn failure(error: hyper::Error, unsent: bool, origin: &Origin) -> Error {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<hyper::Error>());
    if cause.unwrap_or(&error).is_body_write_aborted() {
        return RequestBody::wrong_length();
    }
    let transient = !error.is_parse();
    origin.no_response(error).unsent(unsent).transient(transient)
}
