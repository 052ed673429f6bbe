//! One request and its response, under the clocks.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use flashwire_protocol::{ApiError, ErrorKind};
use flashwire_transport::RequestBody;
use http::header::{CONTENT_ENCODING, LOCATION};
use tokio::task::coop;

use crate::clock::Clock;
use crate::head::Head;
use crate::pacer::Permit;
use crate::service::BoxBody;
use crate::{Client, Error};

/// A response whose head has arrived.
pub(crate) struct Exchange {
    pub(crate) client: Client,
    pub(crate) head: Head,
    pub(crate) clock: Clock,
    /// Keeps its place among the requests in flight, if there is a pacer.
    pub(crate) permit: Option<Arc<Permit>>,
    body: BoxBody,
}

impl Exchange {
    pub(crate) async fn start(
        client: &Client,
        request: http::Request<RequestBody>,
        mut clock: Clock,
        attempts: u32,
    ) -> Result<Self, Error> {
        let key = &client.shared.key;
        let mut sending = client.shared.http.send(request);
        let response = poll_fn(|cx| match sending.as_mut().poll(cx) {
            Poll::Ready(sent) => Poll::Ready(sent.map_err(|cause| Error::unanswered(cause, key))),
            Poll::Pending => clock.poll_expired(cx).map(Err),
        });
        let (mut parts, body) = response.await?.into_parts();
        clock.start_body();
        key.redact_headers(&mut parts.headers);
        let head = Head { status: parts.status, headers: parts.headers, attempts };
        Ok(Self { client: client.clone(), head, clock, permit: None, body })
    }

    /// The next chunk of the body, or `None` at its clean end.
    pub(crate) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, Error>> {
        self.clock.resume();
        // The budget makes even a body that is always ready yield, and so meet the clocks.
        if let Poll::Ready(budget) = coop::poll_proceed(cx)
            && let Poll::Ready(chunk) = self.body.as_mut().poll_chunk(cx)
        {
            budget.made_progress();
            self.clock.heard();
            return Poll::Ready(chunk.map_err(|cause| Error::cut(cause, &self.client.shared.key)));
        }
        self.clock.poll_expired(cx).map(Err)
    }

    /// Reads the response into `body`, which keeps what came if that fails.
    pub(crate) async fn read(&mut self, body: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
        poll_fn(|cx| {
            while let Some(chunk) = ready!(self.poll_chunk(cx))? {
                body.extend_from_slice(&chunk);
                if body.len() > limit {
                    let message = format!("the body is longer than the limit of {limit} bytes");
                    return Poll::Ready(Err(Error::new(ErrorKind::Limit, message)));
                }
            }
            Poll::Ready(Ok(()))
        })
        .await
    }

    /// Refuses a compressed body, which was not asked for.
    pub(crate) fn expect_plain(self) -> Result<Self, Error> {
        match self.complaint_about_encoding() {
            Some(complaint) => Err(self.fail(Error::new(ErrorKind::Malformed, complaint))),
            None => Ok(self),
        }
    }

    fn complaint_about_encoding(&self) -> Option<String> {
        let encoding = self.head.text(CONTENT_ENCODING.as_str())?;
        (!encoding.eq_ignore_ascii_case("identity")).then(|| {
            format!("the body is encoded with {encoding}, though only identity was accepted")
        })
    }

    /// The error that a response from `url` with a failing status stands for.
    pub(crate) async fn into_refusal(mut self, url: &str) -> Error {
        /// The status is already known, so its explanation is not worth a long wait.
        const PATIENCE: Duration = Duration::from_secs(5);

        self.clock.wind_down(PATIENCE);
        let mut body = Vec::new();
        let read = self.read(&mut body, self.client.options.error_body_limit).await;
        let text = self
            .complaint_about_encoding()
            .unwrap_or_else(|| String::from_utf8_lossy(&body).into_owned());
        let report = ApiError::new(Some(self.head.status.as_u16()), &text);
        let error = self.reported(&report);
        if self.head.status.is_redirection() {
            let location = self.head.text(LOCATION.as_str()).unwrap_or("elsewhere");
            return error.with_kind(ErrorKind::Config).advise(&format!(
                "{url} redirects to {location:.200}, and redirects are not followed; correct the base URL"
            ));
        }
        match read {
            Err(limit) if limit.kind() == ErrorKind::Limit => {
                error.with_kind(ErrorKind::Limit).advise(&format!("More was not read: {limit}"))
            }
            _ if self.head.status == http::StatusCode::NOT_FOUND => {
                error.advise(&format!("The URL was {url}"))
            }
            _ => error,
        }
    }

    /// The error for a failure that the server reported in this response.
    pub(crate) fn reported(&self, report: &ApiError) -> Error {
        Error::reported(report, self.head.clone(), &self.client.shared)
    }

    /// Adds what is known of this response to a failure that the client found.
    pub(crate) fn fail(&self, error: Error) -> Error {
        error.in_response(self.head.clone(), &self.client.shared.key)
    }
}
