//! A reply as the bytes that the server sent, metered as they pass.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, mem};

use bytes::{Bytes, BytesMut};
use flashwire_protocol::{ErrorKind, Message, RawRequest};
use http::HeaderMap;
use tokio::time::timeout;

use super::outline::{Flaw, Outline, Redactions};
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
        self.send_raw_watched(request, query, &drop).await
    }

    /// If this future is dropped while a reply comes, `on_drop` gets the receipt of that attempt.
    pub(crate) async fn send_raw_watched(
        &self,
        request: &RawRequest,
        query: Option<&str>,
        on_drop: &OnDrop<'_>,
    ) -> Result<RawStream, Error> {
        let (model, streamed) = (request.model(), request.stream());
        let trace = Trace::start(self.provider().name(), model, streamed);
        let opened = async {
            let path = with_query(MESSAGES, query);
            let call = self.call(&path, self.raw_payload(request)?);
            let call = Call { model: Some(model), streamed, ..call };
            call.run(&trace, |response| RawStream::open(response, model, streamed, on_drop)).await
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

/// A reply's bytes, as far as they are known to be sound. They are unchanged, unless the server
/// echoes one of the client's credentials. Dropping it ends the request.
///
/// A stream of events is given up to the end of its last whole frame, and never the frame that
/// reports a failure, so you can end it with one of your own. `message_stop` waits for the body's end,
/// and so does the stop of a call that may not be whole. A JSON body is given in one piece, once it is whole.
///
/// ```no_run
/// # async fn f(client: flashwire::Client, request: flashwire::protocol::RawRequest) -> Result<(), flashwire::Error> {
/// let mut stream = client.send_raw(&request, None).await?;
/// while let Some(bytes) = stream.next().await? {
///     println!("{} more bytes", bytes.len());
/// }
/// println!("{} tokens", stream.into_receipt().usage.total_tokens());
/// # Ok(()) }
/// ```
pub struct RawStream {
    state: State,
    /// Sound bytes that the caller has not taken.
    ready: VecDeque<Bytes>,
    /// What has come since: part of a frame, or the frames that wait for what follows.
    unframed: BytesMut,
    /// How many bytes have been found sound.
    framed: u64,
    redactions: Redactions,
    headers: HeaderMap,
    is_json: bool,
    most_held: usize,
    /// The message without its content, once it has ended.
    header: Message,
    receipt: Receipt,
    attempts: u32,
    earlier: Delivery,
    in_flight: InFlight,
    trace: Trace,
}

enum State {
    Reading(Box<(ReplyBody, Outline)>),
    /// The receipt says how.
    Ended,
}

type OnDrop<'a> = dyn Fn(Receipt) + Sync + 'a;

/// A stream that the caller does not have yet.
struct Opening<'a>(Option<RawStream>, &'a OnDrop<'a>);

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        if let Some(stream) = self.0.take() {
            self.1(stream.into_receipt());
        }
    }
}

impl RawStream {
    async fn open(
        response: Response,
        model: &str,
        streamed: bool,
        on_drop: &OnDrop<'_>,
    ) -> Result<Self, Error> {
        /// A server that has not failed by now is at work, and the caller's own clocks are running.
        const LONGEST_HELD: Duration = Duration::from_secs(15);

        let (limits, headers) = (response.settings.limits, response.head.headers.clone());
        let reading = (ReplyBody::new(response), Outline::new(limits));
        let mut opening = Opening(None, on_drop);
        let stream = opening.0.insert(Self {
            state: State::Reading(Box::new(reading)),
            ready: VecDeque::new(),
            unframed: BytesMut::new(),
            framed: 0,
            redactions: Redactions::default(),
            headers,
            is_json: false,
            most_held: limits.message_bytes,
            header: Message::default(),
            receipt: Receipt::new(model),
            // A failure here belongs to one attempt, and the call accounts for that.
            attempts: 0,
            earlier: Delivery::NotSent,
            in_flight: InFlight::default(),
            trace: Trace::default(),
        });
        let holding = poll_fn(|cx| stream.poll_hold(cx, streamed));
        if streamed {
            _ = timeout(LONGEST_HELD, holding).await;
        } else {
            holding.await;
        }
        let mut stream = opening.0.take().expect("it was put there above");
        match stream.receipt.error.take() {
            // Content that came together with its failure is passed on, as it would be by itself.
            Some(error) if !streamed || stream.framed == 0 || stream.receipt.content_bytes == 0 => {
                Err(error)
            }
            error => Ok(Self { receipt: Receipt { error, ..stream.receipt }, ..stream }),
        }
    }

    /// Reads until the reply has ended or, if it is `streamed`, until it should be passed on.
    fn poll_hold(&mut self, cx: &mut Context<'_>, streamed: bool) -> Poll<()> {
        const MOST_HELD: u64 = 64 << 10;

        while let State::Reading(reading) = &self.state {
            if streamed && (reading.1.is_under_way() || self.framed > MOST_HELD) {
                break;
            }
            if self.framed > self.most_held as u64 {
                self.end_as(ErrorKind::Limit, PAST_LIMIT);
            }
            ready!(self.poll_read(cx));
        }
        Poll::Ready(())
    }

    /// Waits for more bytes, or returns `None` once the reply is complete. It is cancel safe.
    ///
    /// # Errors
    ///
    /// Fails if the reply breaks off, is malformed, reports a failure, gives no stop reason, or
    /// claims to be finished with a call that did not come whole.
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

    /// Whether the reply came as one JSON message, and not as events. Some servers ignore which was
    /// asked for. This is known by the time of its piece, which may have keep-alives around it.
    pub fn is_json(&self) -> bool {
        self.is_json
    }

    /// Ends the request if it is still under way, and says what it used.
    pub fn into_receipt(mut self) -> Receipt {
        match &self.state {
            State::Reading(reading) if reading.1.decoder.is_stopped() => self.end(None),
            _ => self.end_as(ErrorKind::Cancelled, "the reply was dropped before its end"),
        }
        self.receipt
    }

    /// Reads one chunk, or ends the reply.
    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let State::Reading(reading) = &mut self.state else { return Poll::Ready(()) };
        let (body, outline) = &mut **reading;
        let mut chunk = match ready!(body.poll_chunk(cx, &outline.decoder)) {
            Ok(Some(chunk)) => chunk,
            ended => {
                self.end(ended.err());
                return Poll::Ready(());
            }
        };
        let (progress, read) = (outline.progress, outline.read);
        let pushed =
            outline.push(chunk.clone(), (&mut self.redactions, &body.response.settings.secrets));
        if outline.progress > progress {
            body.response.clock.advanced();
        } else if outline.read > read {
            body.response.clock.idled();
            body.response.clock.pause();
        }

        let sound = (outline.sound_len() - self.framed) as usize;
        let earlier = self.unframed.split_to(sound.min(self.unframed.len())).freeze();
        let later = chunk.split_to(sound - earlier.len());
        release(&mut self.ready, &mut self.redactions, self.framed, [earlier, later]);
        self.framed += sound as u64;
        self.unframed.extend_from_slice(&chunk);
        if let Err(failure) = pushed
            && !body.reads_on(&failure, || self.unframed.split().freeze())
        {
            let error = body.undecodable(failure);
            self.end(Some(error));
        } else if self.unframed.len() > self.most_held {
            self.end_as(ErrorKind::Limit, PAST_LIMIT);
        }
        Poll::Ready(())
    }

    fn end_as(&mut self, kind: ErrorKind, why: &str) {
        if let State::Reading(reading) = &self.state {
            let (body, outline) = &**reading;
            self.end(Some(
                body.response.broken(Error::new(kind, why), outline.decoder.shows_work()),
            ));
        }
    }

    fn end(&mut self, failure: Option<Error>) {
        let State::Reading(reading) = mem::replace(&mut self.state, State::Ended) else { return };
        let (body, outline) = *reading;
        let mut verdict = match failure {
            Some(error) => outline.give_up(error),
            None => outline.finish((&mut self.redactions, &body.response.settings.secrets)),
        };
        (self.is_json, self.receipt.content_bytes) = (verdict.came_whole, verdict.content_bytes);
        verdict.header.iter_mut().for_each(|header| body.response.scrub(header));
        let error = verdict.flaw.map(|flaw| match flaw {
            Flaw::Broken(error) => error,
            Flaw::Undecodable(failure) => body.undecodable(failure),
            Flaw::Misleading(why) => {
                body.response.broken(Error::new(ErrorKind::Truncated, why), true)
            }
        });
        match error {
            Some(error) if error.partial().is_some() => self.receipt.fail(error),
            Some(error) => {
                verdict.header.iter_mut().for_each(|header| header.stop_reason = None);
                self.receipt.fail(error.with_partial(verdict.header));
            }
            None => {
                let rest = [self.unframed.split().freeze(), Bytes::new()];
                release(&mut self.ready, &mut self.redactions, self.framed, rest);
                if self.is_json && self.ready.len() > 1 {
                    self.ready = [self.ready.make_contiguous().concat().into()].into();
                }
                self.header = verdict.header.unwrap_or_default();
                self.receipt.complete(&self.header);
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

/// Queues whole frames that begin `at` this place in the body.
fn release(
    ready: &mut VecDeque<Bytes>,
    redactions: &mut Redactions,
    at: u64,
    mut frames: [Bytes; 2],
) {
    if !redactions.is_empty() {
        frames = [redactions.apply(at, &frames.concat()), Bytes::new()];
    }
    ready.extend(frames.into_iter().filter(|piece| !piece.is_empty()));
}

const PAST_LIMIT: &str = "the reply is past the limit on a message";

impl fmt::Debug for RawStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RawStream").finish_non_exhaustive()
    }
}
