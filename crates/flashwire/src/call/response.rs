//! A response whose head has arrived: reading it under the clocks, and turning its failures into errors.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use flashwire_protocol::{ApiError, ErrorKind, Message};
use http::StatusCode;
use http::header::{CONTENT_ENCODING, LOCATION};
use tokio::task::coop;

use super::clock::Clock;
use super::delivery::{Evidence, judge};
use super::salvage::Salvage;
use super::service::BoxBody;
use super::settings::{Server, Settings};
use crate::error::{Error, ResponseHead};

pub(crate) struct Response {
    server: Arc<Server>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) head: ResponseHead,
    pub(crate) clock: Clock,
    body: BoxBody,
    /// Gateways label plain bodies as encoded, so the bytes are looked at before that is believed.
    may_be_encoded: bool,
}

impl Response {
    pub(super) fn new(
        server: Arc<Server>,
        settings: Arc<Settings>,
        head: ResponseHead,
        clock: Clock,
        body: BoxBody,
    ) -> Self {
        let encoding = head.text(CONTENT_ENCODING.as_str());
        let may_be_encoded = encoding.is_some_and(|name| !name.eq_ignore_ascii_case("identity"));
        Self { server, settings, head, clock, body, may_be_encoded }
    }

    /// The next chunk of the body, or `None` at its clean end. Pass an error to
    /// [`broken`](Self::broken).
    pub(crate) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, Error>> {
        self.clock.resume();
        // The budget makes even a body that is always ready yield, and so meet the clocks.
        if let Poll::Ready(budget) = coop::poll_proceed(cx)
            && let Poll::Ready(chunk) = self.body.poll_chunk(cx)
        {
            budget.made_progress();
            self.clock.heard();
            if self.may_be_encoded
                && let Ok(Some(chunk)) = &chunk
            {
                self.expect_text(chunk)?;
            }
            let cut =
                |cause| Error::of_service(ErrorKind::Truncated, cause, &self.settings.secrets);
            return Poll::Ready(chunk.map_err(cut));
        }
        self.clock.poll_expired(cx).map(Err)
    }

    /// Reads the response into `body`, which keeps what came if that fails.
    pub(crate) async fn read(&mut self, body: &mut Vec<u8>, limit: usize) -> Result<(), Error> {
        poll_fn(|cx| self.poll_read(cx, body, limit)).await
    }

    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        body: &mut Vec<u8>,
        limit: usize,
    ) -> Poll<Result<(), Error>> {
        while let Some(chunk) = ready!(self.poll_chunk(cx))? {
            body.extend_from_slice(&chunk);
            if body.len() > limit {
                let message = format!("the body is longer than the limit of {limit} bytes");
                return Poll::Ready(Err(Error::new(ErrorKind::Limit, message)));
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Starts to read on after a failure that a stream reported before any work. `unread` is what
    /// has come from that report on. The error comes from [`poll_verdict`](Self::poll_verdict).
    pub(super) fn read_on(&mut self, report: ApiError, unread: Bytes) -> EarlyReport {
        /// A server that has refused a request closes its stream at once.
        const PATIENCE: Duration = Duration::from_secs(2);

        self.clock.wind_down(PATIENCE);
        let limit = unread.len().saturating_add(self.settings.error_body_limit);
        EarlyReport { report, rest: unread.into(), limit }
    }

    /// The error for an early report, which is a refusal only if the body ends without any work.
    pub(super) fn poll_verdict(
        &mut self,
        cx: &mut Context<'_>,
        early: &mut EarlyReport,
    ) -> Poll<Error> {
        let read = ready!(self.poll_read(cx, &mut early.rest, early.limit));
        let salvage = Salvage::of(mem::take(&mut early.rest).into(), self.settings.limits);
        let mut error = self.reported(&early.report, salvage.shows_work);
        if read.is_err_and(|why| why.kind() != ErrorKind::Truncated) {
            error = error.with_delivery(judge(Evidence::UnfinishedReport));
        }
        Poll::Ready(self.with_partial(error, salvage.partial))
    }

    /// Passes on a response that can be read as a reply, and turns any other into its error.
    pub(super) async fn expect_success(self, url: impl Fn() -> String) -> Result<Self, Error> {
        if !self.head.status.is_success() {
            let settings = self.settings.clone();
            return Err(Box::pin(self.into_failure(url())).await.redacted(&settings.secrets));
        }
        Ok(self)
    }

    /// The error for a failure that the server reported in this response.
    pub(crate) fn reported(&self, report: &ApiError, shows_work: bool) -> Error {
        let (status, secrets) = (self.head.status, &self.settings.secrets);
        // This is more than is shown, so that a secret is hidden before it is cut.
        let words = Some(secrets.redact(&format!("{:.4000}", report.message())))
            .filter(|words| !words.is_empty());
        let words = words.as_deref().unwrap_or("no reason was given");
        let message = if status.is_success() {
            format!("the server reported a failure: {words:.1000}")
        } else {
            format!("the server answered {}: {words:.1000}", status.as_u16())
        };
        let error = Error::new(report.kind(), message)
            .with_delivery(judge(Evidence::Report { status: status.as_u16(), report, shows_work }))
            .with_report(report, secrets)
            .with_head(self.head.clone());
        let advice = match (error.kind(), error.retry_after()) {
            (ErrorKind::Authentication, _) => &self.server.key_advice,
            (ErrorKind::Quota, _) => self.server.quota_advice,
            (ErrorKind::Permission, _) => "Check what the key is allowed to use",
            (ErrorKind::ContextOverflow, _) => "Shorten the prompt or the history",
            (ErrorKind::TooLarge, _) => "Send less, or shrink the media",
            _ if error.may_be_billed() => return error,
            (kind, Some(wait)) if kind.is_transient() => &format!("Try again in {wait:.0?}"),
            (kind, None) if kind.is_transient() => "Try again later",
            _ => return error,
        };
        error.advise(advice)
    }

    /// The error for a failure that the client found in this response.
    pub(crate) fn broken(&self, error: Error, shows_work: bool) -> Error {
        let delivery = judge(Evidence::BrokenReply { shows_work });
        error.with_delivery(delivery).with_head(self.head.clone()).redacted(&self.settings.secrets)
    }

    /// The error for a failure that the decoder found in this response.
    pub(crate) fn undecodable(&self, mut error: flashwire_decode::Error) -> Error {
        let ours = match error.api() {
            Some(report) => self.reported(report, error.shows_work()),
            None => self.broken(Error::new(error.kind(), error.to_string()), error.shows_work()),
        };
        self.with_partial(ours, error.take_partial())
    }

    pub(crate) fn with_partial(&self, error: Error, mut partial: Option<Message>) -> Error {
        if let Some(partial) = &mut partial {
            self.scrub(partial);
        }
        error.with_partial(partial)
    }

    pub(crate) fn scrub(&self, message: &mut Message) {
        message.scrub(|text, place| self.settings.secrets.remove_from_reply(text, place));
    }

    /// Compressed data is full of control characters, and JSON and events have none.
    #[cold]
    fn expect_text(&self, chunk: &[u8]) -> Result<(), Error> {
        if chunk.iter().all(|byte| *byte >= b' ' || byte.is_ascii_whitespace()) {
            return Ok(());
        }
        let encoding = self.head.text(CONTENT_ENCODING.as_str()).unwrap_or_default();
        let message =
            format!("the body is encoded with {encoding}, though only identity was accepted");
        Err(Error::new(ErrorKind::Malformed, message))
    }

    /// The error that a response from `url` with a failing status stands for.
    async fn into_failure(mut self, url: String) -> Error {
        /// The status is already known, so its explanation is not worth a long wait.
        const PATIENCE: Duration = Duration::from_secs(5);

        self.clock.wind_down(PATIENCE);
        let mut body = Vec::new();
        let read = self.read(&mut body, self.settings.error_body_limit).await;
        let text = match &read {
            Err(encoded) if encoded.kind() == ErrorKind::Malformed => encoded.to_string(),
            _ => String::from_utf8_lossy(&body).into_owned(),
        };
        let report = ApiError::new(Some(self.head.status.as_u16()), &text);

        let salvage = Salvage::of(body.into(), self.settings.limits);
        let error = self.with_partial(self.reported(&report, salvage.shows_work), salvage.partial);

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
            _ if self.head.status == StatusCode::NOT_FOUND => {
                error.advise(&format!("The URL was {url}"))
            }
            _ => error,
        }
    }
}

/// A failure that a stream reported before any work, and the bytes since.
pub(super) struct EarlyReport {
    report: ApiError,
    rest: Vec<u8>,
    limit: usize,
}
