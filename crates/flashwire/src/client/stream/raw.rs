//! A reply as the bytes that the server sent, metered as they pass.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, mem};

use bytes::{Bytes, BytesMut};
use flashwire_decode::{Meter, Reading};
use flashwire_protocol::{CutShort, ErrorKind, Message, RawRequest};
use http::HeaderMap;
use tokio::time::Instant;

use crate::call::{Accepted, Call, InFlight, MESSAGES, Payload, ReplyBody, Response, Trace};
use crate::client::{Client, Receipt};
use crate::error::{Delivery, Error};

impl Client {
    /// Sends a request's bytes as they are, with the client's key, clocks and retries, and gives
    /// the reply's bytes. Only its size is checked, and no body field is added.
    ///
    /// Resolves when content begins, or when the reply has ended if the request is not streamed.
    /// [`relay`](Self::relay) is built on it.
    ///
    /// # Errors
    ///
    /// Fails if the request fails before then.
    pub async fn send_raw(
        &self,
        request: &RawRequest,
        query: Option<&str>,
    ) -> Result<RawStream, Error> {
        let (model, streamed) = (request.model(), request.stream());
        let trace = Trace::start(self.provider().name(), model, streamed);
        let opened = async {
            let path = with_query(MESSAGES, query);
            let call = self.call(&path, self.raw_payload(request)?);
            let call = Call { model: Some(model), streamed, ..call };
            call.run(&trace, |response| RawStream::open(response, model, streamed)).await
        };
        let Accepted { value, attempts, earlier, in_flight } =
            Box::pin(opened).await.inspect_err(|error| trace.failed(error))?;
        let mut stream = RawStream { attempts, earlier, in_flight, trace, ..value };
        match stream.state {
            State::Reading(..) => stream.trace.content_began(),
            State::Ended => stream.settle(),
        }
        Ok(stream)
    }

    pub(in crate::client) fn raw_payload(&self, request: &RawRequest) -> Result<Payload, Error> {
        let fits = self.provider().limits(request.model()).check_body(request.length());
        fits.map_err(|why| Error::new(ErrorKind::TooLarge, why.to_string()))?;
        Ok(Payload::Json(request.encode()))
    }
}

pub(in crate::client) fn with_query(path: &str, query: Option<&str>) -> String {
    match query {
        Some(query) => format!("{path}?{query}"),
        None => path.to_owned(),
    }
}

/// A reply's bytes, unchanged, as far as they are known to be sound. Dropping it ends the request.
///
/// A stream of events is given up to the end of its last whole frame, and never the frame that
/// reports a failure, so you can end it with one of your own. A JSON body is given once it is whole.
pub struct RawStream {
    state: State,
    /// Sound bytes that the caller has not taken.
    ready: VecDeque<Bytes>,
    /// What has come since, which is at most one frame.
    unframed: BytesMut,
    /// How many bytes have been found sound.
    framed: u64,
    headers: HeaderMap,
    is_json: bool,
    /// The message without its content, once it has ended.
    header: Message,
    receipt: Receipt,
    attempts: u32,
    earlier: Delivery,
    in_flight: InFlight,
    trace: Trace,
}

enum State {
    Reading(Box<(ReplyBody, Meter)>),
    /// The receipt says how.
    Ended,
}

impl RawStream {
    async fn open(response: Response, model: &str, streamed: bool) -> Result<Self, Error> {
        /// A server that pings for so long is at work, and the caller's own clocks are running.
        const LONGEST_HELD: Duration = Duration::from_secs(15);
        const MOST_HELD: u64 = 64 << 10;

        let (limits, headers) = (response.settings.limits, response.head.headers.clone());
        let reading = (ReplyBody::new(response), Meter::with_limits(limits));
        let mut stream = Self {
            state: State::Reading(Box::new(reading)),
            ready: VecDeque::new(),
            unframed: BytesMut::new(),
            framed: 0,
            headers,
            is_json: false,
            header: Message::default(),
            receipt: Receipt::new(model),
            // A failure here belongs to one attempt, and the call accounts for that.
            attempts: 0,
            earlier: Delivery::NotSent,
            in_flight: InFlight::default(),
            trace: Trace::default(),
        };
        let began = Instant::now();
        while let State::Reading(reading) = &stream.state {
            let is_overdue = || stream.framed > MOST_HELD || began.elapsed() > LONGEST_HELD;
            if streamed && stream.framed > 0 && (reading.1.has_content() || is_overdue()) {
                return Ok(stream);
            }
            if stream.framed > limits.message_bytes as u64 {
                let error =
                    Error::new(ErrorKind::Limit, "the reply is past the limit on a message");
                return Err(reading.0.response.broken(error, true));
            }
            poll_fn(|cx| stream.poll_read(cx)).await;
        }
        match stream.receipt.error.take() {
            // Content that came together with its failure is passed on, as it would be by itself.
            Some(error) if !streamed || stream.framed == 0 || stream.receipt.content_bytes == 0 => {
                Err(error)
            }
            error => Ok(Self { receipt: Receipt { error, ..stream.receipt }, ..stream }),
        }
    }

    /// Waits for more bytes, or returns `None` once the reply is complete. It is cancel safe.
    ///
    /// # Errors
    ///
    /// Fails if the reply breaks off, is malformed, reports a failure, or gives no stop reason.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// As [`next`](Self::next), for a hand-written future or body.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        while self.ready.is_empty() && matches!(self.state, State::Reading(_)) {
            ready!(self.poll_read(cx));
        }
        Poll::Ready(match self.ready.pop_front() {
            Some(bytes) => Ok(Some(bytes)),
            None => self.receipt.error.clone().map_or(Ok(None), Err),
        })
    }

    /// The response's headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// Whether the reply is a JSON body, and not events. Some servers ignore which was asked for.
    pub fn is_json(&self) -> bool {
        self.is_json
    }

    /// Ends the request if it is still under way, and says what it used.
    pub fn into_receipt(mut self) -> Receipt {
        if let State::Reading(reading) = &self.state {
            let (body, meter) = &**reading;
            let error = Error::new(ErrorKind::Cancelled, "the reply was dropped before its end");
            let error = body.response.broken(error, meter.decoder().shows_work());
            self.end((!meter.decoder().is_stopped()).then_some(error));
        }
        self.receipt
    }

    /// Reads one chunk, or ends the reply.
    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let State::Reading(reading) = &mut self.state else { return Poll::Ready(()) };
        let (body, meter) = &mut **reading;
        let mut chunk = match ready!(body.poll_chunk(cx, meter.decoder())) {
            Ok(Some(chunk)) => chunk,
            ended => {
                self.end(ended.err());
                return Poll::Ready(());
            }
        };
        let progress = meter.progress();
        let pushed = meter.push(chunk.clone());
        let sound = (meter.framed_len() - self.framed) as usize;
        if meter.progress() > progress {
            body.response.clock.advanced();
        } else if sound > 0 {
            body.response.clock.idled();
            body.response.clock.pause();
        }

        self.framed += sound as u64;
        let earlier = self.unframed.split_to(sound.min(self.unframed.len())).freeze();
        let later = chunk.split_to(sound - earlier.len());
        self.ready.extend([earlier, later].into_iter().filter(|piece| !piece.is_empty()));
        self.unframed.extend_from_slice(&chunk);
        if let Err(failure) = pushed
            && !body.reads_on(&failure, || self.unframed.split().freeze())
        {
            let error = body.undecodable(failure);
            self.end(Some(error));
        }
        Poll::Ready(())
    }

    fn end(&mut self, failure: Option<Error>) {
        let State::Reading(reading) = mem::replace(&mut self.state, State::Ended) else { return };
        let (body, meter) = *reading;
        self.is_json = meter.decoder().is_json();
        let so_far = meter.reading().unwrap_or_default();
        let verdict = match failure {
            Some(error) => Err(error),
            None => meter.finish().map_err(|failure| body.undecodable(failure)),
        };
        let mut message = header_of(verdict.as_ref().unwrap_or(&so_far));
        body.response.scrub(&mut message);
        self.receipt.content_bytes = verdict.as_ref().unwrap_or(&so_far).content_bytes;
        match verdict {
            // A gateway whose upstream dies closes the reply politely. Whoever gets these bytes
            // would take a cut call for a whole one.
            Ok(reading) if reading.stop_reason.is_none() => {
                let error = body.response.broken(CutShort::NoStopReason.into(), true);
                self.receipt.fail(error.with_partial(Some(message)));
            }
            Ok(_) => {
                self.ready.extend(Some(self.unframed.split().freeze()).filter(|it| !it.is_empty()));
                self.receipt.complete(&message);
                self.header = message;
            }
            Err(error) => {
                message.stop_reason = None;
                message.usage.set_final(false);
                let has_more = error.partial().is_some() || so_far == Reading::default();
                self.receipt.fail(if has_more { error } else { error.with_partial(Some(message)) });
            }
        }
        self.settle();
    }

    /// Tells the pacer, the hooks and the span how the reply ended.
    fn settle(&mut self) {
        let (in_flight, trace) = (mem::take(&mut self.in_flight), mem::take(&mut self.trace));
        if let Some(error) = self.receipt.error.take() {
            let error = error.with_attempts(self.attempts).with_delivery(self.earlier);
            in_flight.failed(&error);
            trace.failed(&error);
            self.receipt.error = Some(error);
        } else {
            in_flight.succeeded(&self.receipt.usage);
            trace.succeeded(&self.header, self.attempts);
        }
        if self.earlier.may_be_billed() {
            self.receipt.usage.set_final(false);
        }
    }
}

fn header_of(reading: &Reading) -> Message {
    let mut message = Message::new(&reading.id, &reading.model);
    (message.stop_reason, message.usage) = (reading.stop_reason.clone(), reading.usage.clone());
    message
}

impl fmt::Debug for RawStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawStream").finish_non_exhaustive()
    }
}
