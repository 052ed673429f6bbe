//! The body of a Messages reply: how long to read it, and what its breaking off means.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use flashwire_decode::Decoder;
use flashwire_protocol::ErrorKind;

use super::response::{EarlyReport, Response};
use crate::error::Error;

/// Feeds a decoder, whether that builds the message or only meters it.
pub(crate) struct ReplyBody {
    pub(crate) response: Response,
    phase: Phase,
}

enum Phase {
    Flowing,
    /// `message_stop` has come.
    Trailing,
    Over,
    /// The stop reason came, and then nothing worth waiting for.
    Abandoned,
    /// A JSON body broke off with this error, but JSON shows by itself whether it is whole.
    Broken(Error),
    AfterReport(Box<EarlyReport>),
}

impl ReplyBody {
    pub(crate) fn new(response: Response) -> Self {
        Self { response, phase: Phase::Flowing }
    }

    /// The next chunk for `decoder`, or `None` when it should be told of the end.
    pub(crate) fn poll_chunk(
        &mut self,
        cx: &mut Context<'_>,
        decoder: &Decoder,
    ) -> Poll<Result<Option<Bytes>, Error>> {
        /// After `message_stop`, time for the connection to become reusable and for a late error.
        const GRACE: Duration = Duration::from_millis(250);

        let Self { response, phase } = self;
        match phase {
            Phase::AfterReport(early) => return response.poll_verdict(cx, early).map(Err),
            Phase::Flowing if decoder.is_stopped() => {
                response.clock.wind_down(GRACE);
                *phase = Phase::Trailing;
            }
            _ => {}
        }
        response.clock.is_inside_event = decoder.is_inside_event();
        response.clock.is_finishing = decoder.has_stop_reason();
        *phase = match ready!(response.poll_chunk(cx)) {
            Ok(Some(chunk)) => return Poll::Ready(Ok(Some(chunk))),
            Err(error) if matches!(phase, Phase::Flowing) => {
                if error.kind() == ErrorKind::Timeout && response.clock.is_finishing {
                    Phase::Abandoned
                } else if decoder.is_json() {
                    Phase::Broken(error)
                } else {
                    return Poll::Ready(Err(response.broken(error, decoder.shows_work())));
                }
            }
            Ok(None) | Err(_) => Phase::Over,
        };
        Poll::Ready(Ok(None))
    }

    /// Whether [`poll_chunk`](Self::poll_chunk) has given `None`.
    pub(crate) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over | Phase::Abandoned | Phase::Broken(_))
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        matches!(self.phase, Phase::Abandoned)
    }

    /// Whether to read on after the decoder has failed. A failure that is reported before any work
    /// may yet be followed by the reply, so its error then comes from `poll_chunk`.
    pub(crate) fn reads_on(
        &mut self,
        failure: &flashwire_decode::Error,
        unread: impl FnOnce() -> Bytes,
    ) -> bool {
        if let (Phase::Flowing, Some(report)) = (&self.phase, failure.api())
            && !failure.shows_work()
        {
            let early = self.response.read_on(report.clone(), unread());
            self.phase = Phase::AfterReport(Box::new(early));
        }
        matches!(self.phase, Phase::AfterReport(_))
    }

    /// The error for a failure that the decoder found.
    pub(crate) fn undecodable(&self, failure: flashwire_decode::Error) -> Error {
        match &self.phase {
            Phase::Broken(cause) if failure.kind() == ErrorKind::Truncated => {
                self.response.broken(cause.clone(), failure.shows_work())
            }
            _ => self.response.undecodable(failure),
        }
    }
}
