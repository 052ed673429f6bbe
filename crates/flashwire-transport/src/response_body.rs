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
pub struct ResponseBody(Source);

impl ResponseBody {
    pub(crate) fn http1(body: http1::Body) -> Self {
        Self(Source::Http1(body))
    }

    pub(crate) fn http2(body: http2::Body) -> Self {
        Self(Source::Http2(Box::new(body)))
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let data = ready!(match &mut self.0 {
            Source::Http1(http1::Body::Chunked(body)) => body.poll_data(cx),
            Source::Http1(http1::Body::Hyper(body)) => body.poll_data(cx),
            Source::Http2(body) => body.poll_data(cx),
            Source::Ended => Poll::Ready(None),
        });
        if !matches!(data, Some(Ok(_))) {
            self.0 = Source::Ended;
        }
        Poll::Ready(data.map(|data| data.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Source::Http1(http1::Body::Hyper(body)) => body.size_hint(),
            Source::Http1(_) | Source::Http2(_) => SizeHint::default(),
            Source::Ended => SizeHint::with_exact(0),
        }
    }
}

impl fmt::Debug for ResponseBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}

enum Source {
    Http1(http1::Body),
    Http2(Box<http2::Body>),
    Ended,
}
