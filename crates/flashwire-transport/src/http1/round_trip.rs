use std::error::Error as _;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body, Frame};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;

use super::local_waker::LocalWaker;
use super::tracked_socket::{SocketHandle, TrackedSocket};
use crate::origin::Origin;
use crate::socket::Socket;
use crate::{Error, RequestBody, lock};

/// Bounds the head of a response, one read, and how much of an upload hyper pulls ahead.
const MAX_BUFFER: usize = 128 * 1024;

/// hyper at work on one request and its response.
pub(super) struct RoundTrip {
    socket: Arc<Mutex<TrackedSocket>>,
    driver: Driver,
    sender: SendRequest<RequestBody>,
    waker: LocalWaker,
}

impl RoundTrip {
    /// Sends the request, and waits for the head of the response.
    pub(super) async fn start(
        socket: Socket,
        request: Request<RequestBody>,
        origin: &Origin,
    ) -> Result<(Self, Response<Incoming>), Error> {
        let socket = Arc::new(Mutex::new(TrackedSocket::new(socket, request.body().remaining())));
        let failed = |error| failure(error, lock(&socket).is_unsent(), origin);

        let io = TokioIo::new(SocketHandle(socket.clone()));
        let (mut sender, connection) =
            Builder::new().max_buf_size(MAX_BUFFER).handshake(io).await.map_err(failed)?;
        let mut driver = Driver(Some(Box::new(connection)));
        let waker = LocalWaker::new();

        let mut response = pin!(sender.send_request(request));
        let response = poll_fn(|cx| {
            waker.drive(cx, |cx| {
                driver.poll(cx);
                let response = response.as_mut().poll(cx);
                let mut socket = lock(&socket);
                if response.is_pending() && socket.is_holding() {
                    // That head was an interim response.
                    socket.release();
                    cx.waker().wake_by_ref();
                }
                response
            })
        });
        let response = response.await.map_err(failed)?;
        Ok((Self { socket, driver, sender, waker }, response))
    }

    /// Whether hyper has nothing left to write, and has not touched the body of the response.
    pub(super) fn can_hand_over(&self) -> bool {
        let socket = lock(&self.socket);
        socket.is_sent() && socket.is_holding()
    }

    /// Takes the socket back from hyper. Returns the socket, and the bytes read from it that hyper has not seen.
    pub(super) fn hand_over(self) -> (Socket, Bytes) {
        drop(self.driver);
        let socket = Arc::into_inner(self.socket).expect("hyper's was the only other handle");
        socket.into_inner().unwrap_or_else(PoisonError::into_inner).into_parts()
    }

    /// Has hyper read the body, and write what is left of the request.
    pub(super) fn poll_frame(
        &mut self,
        cx: &Context<'_>,
        body: &mut Incoming,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        lock(&self.socket).release();
        self.waker.drive(cx, |cx| {
            self.driver.poll(cx);
            Pin::new(&mut *body).poll_frame(cx)
        })
    }

    /// After the body's end: the socket, if both messages were whole and nothing followed them.
    pub(super) fn into_reusable(mut self) -> Option<Socket> {
        if !self.sender.is_ready() || !lock(&self.socket).is_sent() {
            return None;
        }
        let unparsed = self.driver.0.take()?.into_parts().read_buf;
        let (socket, unread) = self.hand_over();
        (unparsed.is_empty() && unread.is_empty()).then_some(socket)
    }
}

/// hyper's connection, until it ends.
struct Driver(Option<Box<Connection<TokioIo<SocketHandle>, RequestBody>>>);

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
