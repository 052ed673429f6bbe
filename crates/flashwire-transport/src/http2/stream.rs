use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONNECTION, HeaderName, TE, UPGRADE};
use http::{Request, Response, Version};
use tokio::task::coop;

use super::connection::Slot;
use crate::origin::Origin;
use crate::{Error, RequestBody};

pub(crate) async fn send(
    slot: Slot,
    request: Request<RequestBody>,
    origin: &Origin,
) -> Result<Response<Body>, Error> {
    let (mut head, body) = request.into_parts();
    head.version = Version::HTTP_2;
    for name in [CONNECTION, HeaderName::from_static("keep-alive"), TE, UPGRADE] {
        head.headers.remove(name);
    }
    let failed = |error: h2::Error, unsent| {
        if unsent || error.reason() == Some(Reason::REFUSED_STREAM) {
            slot.retire();
        }
        origin.no_response(error).unsent(unsent)
    };

    let (mut response, stream) = slot
        .sender()
        .send_request(Request::from_parts(head, ()), body.remaining() == 0)
        .map_err(|error| failed(error, true))?;
    let mut upload = Upload { stream, body, chunk: Bytes::new() };
    let response = poll_fn(|cx| {
        upload.advance(cx)?;
        Pin::new(&mut response).poll(cx).map_err(|error| {
            let unsent = !upload.is_done() || is_excluded(&error);
            failed(error, unsent)
        })
    })
    .await?;

    Ok(response.map(|stream| Body { stream, upload, origin: origin.clone(), _slot: slot }))
}

/// A response body. Dropping it resets its stream.
pub(crate) struct Body {
    stream: RecvStream,
    /// A server may answer before it has read the whole request.
    upload: Upload,
    origin: Origin,
    _slot: Slot,
}

impl Body {
    pub(crate) fn poll_data(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, Error>>> {
        // Another thread can refill the stream for ever, and h2 itself never yields.
        let budget = ready!(coop::poll_proceed(cx));
        self.upload.advance(cx).map_err(|error| error.unsent(false))?;
        loop {
            let data = match ready!(self.stream.poll_data(cx)) {
                Some(Ok(data)) => data,
                Some(Err(error)) => return Poll::Ready(Some(Err(self.origin.cut_short(error)))),
                None => return Poll::Ready(None),
            };
            if !data.is_empty() {
                budget.made_progress();
                // This fails only for more bytes than were received.
                let _ = self.stream.flow_control().release_capacity(data.len());
                return Poll::Ready(Some(Ok(data)));
            }
        }
    }
}

struct Upload {
    stream: SendStream<Bytes>,
    body: RequestBody,
    /// Pulled from the body, and waiting for room in the window.
    chunk: Bytes,
}

impl Upload {
    fn is_done(&self) -> bool {
        self.chunk.is_empty() && self.body.remaining() == 0
    }

    /// Sends as much as the server has room for.
    ///
    /// A stream that takes no more data is no error here: the response says what happened.
    fn advance(&mut self, cx: &mut Context<'_>) -> Result<(), Error> {
        while !self.is_done() {
            if self.chunk.is_empty() {
                self.chunk = self.body.next_chunk().ok_or_else(RequestBody::wrong_length)?;
            }
            self.stream.reserve_capacity(self.chunk.len());
            let room = self.stream.capacity().min(self.chunk.len());
            if room == 0 {
                match self.stream.poll_capacity(cx) {
                    Poll::Ready(Some(Ok(_))) => continue,
                    _ => break,
                }
            }
            let is_last = room == self.chunk.len() && self.body.remaining() == 0;
            if self.stream.send_data(self.chunk.slice(..room), is_last).is_err() {
                break;
            }
            self.chunk = self.chunk.slice(room..);
        }
        Ok(())
    }
}

/// Whether the server's last stream id excludes this stream (RFC 9113, section 8.7). h2 gives a
/// graceful `GOAWAY` only to the streams above that id.
///
/// `REFUSED_STREAM` should mean the same, but HAProxy sends it when a backend dies after reading
/// the request. Its usual cause, too many streams, is avoided by [`Slot`].
fn is_excluded(error: &h2::Error) -> bool {
    error.is_remote() && error.is_go_away() && error.reason() == Some(Reason::NO_ERROR)
}
