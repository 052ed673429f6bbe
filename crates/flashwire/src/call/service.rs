//! Any tower service, behind one type.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use flashwire_transport::RequestBody;
use http::{Request, Response};
use http_body::Body;
use tower_service::Service;

use super::recorder::Take;

pub(crate) struct BoxService(Box<dyn Fn(Request<RequestBody>) -> Sending + Send + Sync>);

impl BoxService {
    pub(crate) fn new<S, B>(service: S) -> Self
    where
        S: Service<Request<RequestBody>, Response = Response<B>> + Clone + Send + Sync + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        Self(Box::new(move |request| {
            let mut service = service.clone();
            Box::pin(async move {
                poll_fn(|cx| service.poll_ready(cx).map_err(Into::into)).await?;
                let response = service.call(request).await.map_err(Into::into)?;
                Ok(response.map(|body| BoxBody(Mutex::new(Box::pin(body)))))
            })
        }))
    }

    pub(super) fn send(&self, request: Request<RequestBody>) -> Sending {
        self.0(request)
    }
}

/// A response body without its trailers. The mutex is never locked: it only makes the body `Sync`.
pub(super) struct BoxBody(Mutex<Pin<Box<dyn Chunks>>>);

impl BoxBody {
    pub(super) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, BoxError>> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut().poll_chunk(cx)
    }

    pub(super) fn recorded(self, take: Take) -> Self {
        Self(Mutex::new(Box::pin(Recorded(self, take))))
    }
}

struct Recorded(BoxBody, Take);

impl Chunks for Recorded {
    fn poll_chunk(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, BoxError>> {
        let chunk = ready!(self.0.poll_chunk(cx));
        match &chunk {
            Ok(Some(chunk)) => self.1.add(chunk),
            Ok(None) => self.1.has_ended = true,
            Err(_) => {}
        }
        Poll::Ready(chunk)
    }
}

trait Chunks: Send {
    fn poll_chunk(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, BoxError>>;
}

impl<B: Body<Error: Into<BoxError>> + Send> Chunks for B {
    fn poll_chunk(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, BoxError>> {
        while let Some(frame) = ready!(self.as_mut().poll_frame(cx)) {
            if let Ok(mut data) = frame.map_err(Into::into)?.into_data() {
                return Poll::Ready(Ok(Some(data.copy_to_bytes(data.remaining()))));
            }
        }
        Poll::Ready(Ok(None))
    }
}

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Sending = Pin<Box<dyn Future<Output = Result<Response<BoxBody>, BoxError>> + Send>>;
