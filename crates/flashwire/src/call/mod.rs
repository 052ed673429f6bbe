//! One call: its attempts, the waits between them, and the fallback host.

mod address;
mod clock;
mod delivery;
mod hook;
mod pacer;
mod payload;
mod rate_limits;
mod recorder;
mod reply_body;
mod response;
mod retry;
mod salvage;
mod service;
mod settings;
mod trace;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use flashwire_protocol::ErrorKind;
use flashwire_transport as transport;
use futures_util::future::{Either, join, join_all, select, select_all};
use http::header::PROXY_AUTHORIZATION;
use tokio::time::{Instant, sleep, timeout_at};

pub(crate) use self::address::{BaseUrl, MESSAGES};
use self::clock::Clock;
use self::delivery::{Evidence, judge};
pub(crate) use self::hook::InFlight;
pub use self::hook::{Attempt, Hook};
pub use self::pacer::Pacer;
pub(crate) use self::payload::Payload;
pub use self::rate_limits::{RateLimit, RateLimits};
pub use self::recorder::Recorder;
pub(crate) use self::reply_body::ReplyBody;
pub(crate) use self::response::Response;
pub(crate) use self::retry::Budget;
pub(crate) use self::service::{BoxError, BoxService};
pub(crate) use self::settings::{Server, Settings};
pub(crate) use self::trace::Trace;
use crate::error::{Delivery, Error, ResponseHead};

pub(crate) struct Call<'a> {
    pub(crate) server: &'a Arc<Server>,
    pub(crate) settings: &'a Arc<Settings>,
    /// In place of the server's own host and its fallback.
    pub(crate) host: Option<&'a BaseUrl>,
    pub(crate) path: &'a str,
    pub(crate) payload: Payload,
    /// The model, if this is a Messages request. Only those are paced, and shown to hooks.
    pub(crate) model: Option<&'a str>,
    /// False if the server sends nothing until the model has finished.
    pub(crate) streamed: bool,
}

/// The attempt on which `read` succeeded. Its reply may still be arriving.
pub(crate) struct Accepted<T> {
    pub(crate) value: T,
    pub(crate) attempts: u32,
    /// What became of the attempts before it.
    pub(crate) earlier: Delivery,
    pub(crate) in_flight: InFlight,
}

impl Call<'_> {
    /// Sends the request until `read` succeeds on a successful response, or no retry is allowed.
    pub(crate) async fn run<T, F>(
        &self,
        trace: &Trace,
        read: impl Fn(Response) -> F,
    ) -> Result<Accepted<T>, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (policy, budget) = (&self.settings.retry, &self.server.budget);
        let deadline = self.settings.deadline.and_then(|total| Instant::now().checked_add(total));
        let fallback = self.server.fallback.as_ref().filter(|_| self.host.is_none());
        let mut fallback_in_use = None;
        // A retry is a resend that the policy allowed. A hook may insist on others.
        let (mut attempts, mut resends, mut retries) = (0, 0, 0);
        let mut delivery = Delivery::NotSent;
        let mut in_flight = self.wait_turn(None, deadline).await?;
        loop {
            attempts += 1;
            let host = fallback_in_use.or(self.host).unwrap_or(&self.server.base);
            trace.attempting(host);
            let outcome =
                async { read(self.attempt(host, deadline, &in_flight).await?).await }.await;
            if let (Some(permit), Err(error)) = (&in_flight.permit, &outcome) {
                permit.failed(error);
            }
            let error = match outcome {
                Ok(value) => {
                    budget.succeeded(retries);
                    return Ok(Accepted { value, attempts, earlier: delivery, in_flight });
                }
                Err(error) => error.with_attempts(attempts),
            };
            in_flight.failed(&error);
            delivery = delivery.max(error.delivery());

            let unreachable = is_unreachable(&error);
            if unreachable {
                // A fallback that cannot be reached either hands the next retry back to the host.
                fallback_in_use = fallback.filter(|_| fallback_in_use.is_none());
            }
            let mut backoff = None;
            if !unreachable || fallback_in_use.is_none() {
                let wait = policy.backoff(error.retry_after(), resends, fastrand::f64());
                let in_time = deadline.is_none_or(|end| wait < end - Instant::now());
                let insisted =
                    !error.may_be_billed() && self.hooks().iter().any(|hook| hook.insists(&error));
                if !in_time || !(insisted || (policy.allows(&error, retries) && budget.spend())) {
                    return Err(error.with_delivery(delivery));
                }
                trace.retrying(&error, wait);
                resends += 1;
                retries += u32::from(!insisted);
                backoff = Some((&error, wait));
            }
            match self.wait_turn(backoff, deadline).await {
                Ok(next) => in_flight = next,
                Err(_) => return Err(error.with_delivery(delivery)),
            }
        }
    }

    /// Waits for any backoff, for the hooks and then for the pacer, unless a hook cancels the call
    /// or the deadline passes.
    async fn wait_turn(
        &self,
        backoff: Option<(&Error, Duration)>,
        deadline: Option<Instant>,
    ) -> Result<InFlight, Error> {
        let (hooks, pacer) = (self.hooks(), self.model.and(self.settings.pacer.as_ref()));
        if backoff.is_none() && pacer.is_none() && hooks.is_empty() {
            return Ok(InFlight::default());
        }
        let turn = async {
            if let Some((error, wait)) = backoff {
                join(sleep(wait), join_all(hooks.iter().map(|it| it.retrying(error, wait)))).await;
            }
            let body_bytes = self.payload.length();
            let permit = match pacer {
                Some(pacer) => Some(pacer.admit(body_bytes).await),
                None => None,
            };
            InFlight::new(permit, hooks, self.model.unwrap_or_default(), body_bytes)
        };
        let unless_cancelled = async {
            if hooks.is_empty() {
                return Ok(turn.await);
            }
            match select(select_all(hooks.iter().map(|hook| hook.cancelled())), pin!(turn)).await {
                Either::Left(_) => Err(Error::new(ErrorKind::Cancelled, CANCELLED)),
                Either::Right((in_flight, _)) => Ok(in_flight),
            }
        };
        // Boxed, so that a call which never waits does not carry this future's size.
        let waiting = Box::pin(unless_cancelled);
        let Some(deadline) = deadline else { return waiting.await };
        let late = |_| Err(Error::new(ErrorKind::Timeout, LATE));
        timeout_at(deadline, waiting).await.unwrap_or_else(late)
    }

    /// Sends the request once, and gives its response if that has a successful status.
    async fn attempt(
        &self,
        host: &BaseUrl,
        deadline: Option<Instant>,
        in_flight: &InFlight,
    ) -> Result<Response, Error> {
        let (server, settings) = (self.server, self.settings);
        let mut clock = Clock::new(settings, self.streamed, deadline);
        let mut request = self.payload.request(server.headers.clone(), &mut clock);
        *request.uri_mut() = host.endpoint(self.path)?;
        for (name, value) in &settings.headers {
            request.headers_mut().insert(name, value.clone());
        }
        if !host.is_tls() && !server.allows_key_over_http && settings.secrets.has_credential() {
            host.expect_private()?;
            request.extensions_mut().insert(transport::Confidential);
        }
        let withdrawal = request.body_mut().withdrawal();

        let mut sending = server.service.send(request);
        let response = poll_fn(|cx| match sending.as_mut().poll(cx) {
            Poll::Ready(sent) => Poll::Ready(sent.map_err(|cause| {
                let error = Error::of_service(ErrorKind::Connect, cause, &settings.secrets);
                no_response(error.transport().is_some_and(transport::Error::is_unsent), error)
            })),
            Poll::Pending => {
                clock.poll_expired(cx).map(|error| Err(no_response(withdrawal.withdraw(), error)))
            }
        });
        let (mut parts, mut body) = response.await?.into_parts();
        clock.start_body();
        let mut settings = settings.clone();
        if let Some(sent) = parts.extensions.get::<transport::ProxyAuthorization>() {
            Arc::make_mut(&mut settings).secrets.add_header(&PROXY_AUTHORIZATION, sent.value());
        }
        settings.secrets.redact_headers(&mut parts.headers);
        if let Some(permit) = &in_flight.permit {
            permit.heard(&parts.headers);
        }
        let head = ResponseHead { status: parts.status, headers: parts.headers };
        if let Some(recorder) = &settings.recorder {
            body = body.recorded(recorder.start(self.path, &self.payload, &head, &settings));
        }
        let response = Response::new(server.clone(), settings, head, clock, body);
        response.expect_success(|| host.describe(self.path)).await
    }

    fn hooks(&self) -> &[Arc<dyn Hook>] {
        if self.model.is_some() { &self.settings.hooks } else { &[] }
    }
}

fn no_response(provably_unsent: bool, error: Error) -> Error {
    error.with_delivery(judge(Evidence::NoResponse { provably_unsent }))
}

/// Whether no connection could be made, for a reason that another host may not have.
fn is_unreachable(error: &Error) -> bool {
    use transport::ErrorKind::{Connect, ConnectTimeout};

    error.transport().is_some_and(|cause| matches!(cause.kind(), Connect | ConnectTimeout))
}

const CANCELLED: &str = "the request was cancelled before it was sent";
const LATE: &str = "the deadline passed while the request waited to be sent";
