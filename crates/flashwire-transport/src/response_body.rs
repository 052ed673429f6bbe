use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use crate::{Error, http1, http2};

/// A response body. Polling it drives its connection; dropping it ends the request.
///
/// Frames are data, never empty, and need not match the server's chunks: what has arrived together
/// is handed over together. Trailers are dropped. A body that is cut short yields every byte that
/// came, then an error, then `None`.
///
/// An HTTP/1.1 connection is used again only if its body was read to the end.
pub struct ResponseBody(pub(crate) Reader);

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let data = ready!(match &mut self.0 {
            Reader::Chunked(body) => body.poll_data(cx),
            Reader::Hyper(body) => body.poll_data(cx),
            Reader::Http2(body) => body.poll_data(cx),
            Reader::Ended => Poll::Ready(None),
        });
        if !matches!(data, Some(Ok(_))) {
            self.0 = Reader::Ended;
        }
        Poll::Ready(data.map(|data| data.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Reader::Chunked(_) | Reader::Http2(_) => SizeHint::default(),
            Reader::Hyper(body) => body.size_hint(),
            Reader::Ended => SizeHint::with_exact(0),
        }
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

pub(crate) enum Reader {
    Chunked(Box<http1::ChunkedBody>),
    Hyper(Box<http1::HyperBody>),
    Http2(Box<http2::Body>),
    Ended,
}
