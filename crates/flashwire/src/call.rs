//! One call: its attempts, the waits between them, and the fallback host.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flashwire_protocol::Encoded;
use flashwire_transport::RequestBody;
use http::Method;
use http::header::{CONTENT_TYPE, HeaderValue};
use tokio::time::{Instant, sleep};

use crate::address::{BaseUrl, MESSAGES};
use crate::clock::Clock;
use crate::exchange::Exchange;
use crate::pacer::{Demand, Permit};
use crate::trace::Trace;
use crate::{Client, Error, Options, retry};

pub(crate) struct Call<'a> {
    pub(crate) client: &'a Client,
    pub(crate) host: &'a BaseUrl,
    pub(crate) fallback: Option<&'a BaseUrl>,
    pub(crate) path: &'a str,
    pub(crate) payload: Payload,
    /// False if the server sends nothing until the model has finished.
    pub(crate) streamed: bool,
}

impl<'a> Call<'a> {
    pub(crate) fn new(client: &'a Client, path: &'a str, payload: Payload) -> Self {
        let (host, fallback) = (&client.shared.base, client.shared.fallback.as_ref());
        Self { client, host, fallback, path, payload, streamed: true }
    }

    /// Sends the request until `read` succeeds on a successful response, or no retry is allowed.
    pub(crate) async fn run<T, F>(
        &self,
        trace: &Trace,
        read: impl Fn(Exchange) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let Client { shared, options } = self.client;
        let deadline = options.deadline.and_then(|total| Instant::now().checked_add(total));
        let mut fallback_in_use = None;
        let (mut attempts, mut retries, mut billed) = (0, 0, false);
        let mut permit = self.wait_turn(Duration::ZERO, deadline).await?;
        loop {
            attempts += 1;
            let host = fallback_in_use.unwrap_or(self.host);
            let outcome = self.attempt(host, attempts, deadline, permit.as_ref(), &read).await;
            if let Some(permit) = permit.take() {
                permit.answered(outcome.as_ref().err());
            }
            let error = match outcome {
                Ok(value) => {
                    shared.budget.succeeded(retries);
                    return Ok(value);
                }
                Err(error) => error.after(attempts, billed),
            };
            billed = error.may_be_billed();

            let unreachable = error.is_unreachable();
            if unreachable {
                // A fallback that cannot be reached either hands the next retry back to the host.
                fallback_in_use = self.fallback.filter(|_| fallback_in_use.is_none());
            }
            let in_time = |wait: &_| deadline.is_none_or(|end| *wait < end - Instant::now());
            let wait = retry::wait(options, &error, retries, fastrand::f64()).filter(in_time);
            let wait = match wait {
                _ if unreachable && fallback_in_use.is_some() => Duration::ZERO,
                Some(wait) if shared.budget.spend() => {
                    trace.retrying(&error, wait);
                    retries += 1;
                    wait
                }
                _ => return Err(error),
            };
            permit = self.wait_turn(wait, deadline).await.map_err(|_| error)?;
        }
    }

    /// Waits for `backoff`, and then for the pacer, if there is one.
    async fn wait_turn(
        &self,
        backoff: Duration,
        deadline: Option<Instant>,
    ) -> Result<Option<Arc<Permit>>, Error> {
        let Options { pacer, bulk, .. } = self.client.options();
        let turn = async {
            if !backoff.is_zero() {
                sleep(backoff).await;
            }
            let (Some(pacer), Payload::Json(body), MESSAGES) = (pacer, &self.payload, self.path)
            else {
                return Ok(None);
            };
            let refusals = bulk.as_ref().map_or(0, |terms| terms.refusals);
            // Boxed, so that a call with no pacer does not carry this future's size.
            let admitted =
                Box::pin(pacer.admit(Demand { body_bytes: body.length(), refusals }, deadline));
            admitted.await.map(|permit| Some(Arc::new(permit)))
        };
        let Some(terms) = bulk else { return turn.await };
        let stopped =
            || Error::config("the request was not sent, because the bulk run had stopped");
        Box::pin(terms.stop.cuts_short(turn)).await.unwrap_or_else(|| Err(stopped()))
    }

    async fn attempt<T, F>(
        &self,
        host: &BaseUrl,
        attempts: u32,
        deadline: Option<Instant>,
        permit: Option<&Arc<Permit>>,
        read: impl Fn(Exchange) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut clock = Clock::new(&self.client.options, self.streamed, deadline);
        let request = self.request(host, &mut clock)?;
        let mut exchange = Exchange::start(self.client, request, clock, attempts).await?;
        exchange.permit = permit.inspect(|permit| permit.heard(&exchange.head.headers)).cloned();
        match exchange.head.status.is_success() {
            true => read(exchange.expect_plain()?).await,
            false => Err(exchange.into_refusal(&host.describe(self.path)).await),
        }
    }

    fn request(
        &self,
        host: &BaseUrl,
        clock: &mut Clock,
    ) -> Result<http::Request<RequestBody>, Error> {
        let mut headers = self.client.shared.headers.clone();
        let (method, body) = match &self.payload {
            Payload::None => (Method::GET, RequestBody::empty()),
            Payload::Json(json) => {
                headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                (Method::POST, body(json.length(), json.chunks(), clock))
            }
            Payload::Form { content_type, chunks } => {
                headers.insert(CONTENT_TYPE, content_type.clone());
                let length = chunks.iter().map(|chunk| chunk.len() as u64).sum();
                (Method::POST, body(length, chunks.clone().into_iter(), clock))
            }
        };
        for (name, value) in &self.client.options.headers {
            headers.insert(name, value.clone());
        }
        let mut request = http::Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = host.endpoint(self.path)?;
        *request.headers_mut() = headers;
        Ok(request)
    }
}

/// A request's body, in a form that can be sent again.
pub(crate) enum Payload {
    None,
    Json(Encoded),
    Form { content_type: HeaderValue, chunks: Vec<Bytes> },
}

fn body(
    length: u64,
    mut chunks: impl Iterator<Item = Bytes> + Send + Sync + 'static,
    clock: &mut Clock,
) -> RequestBody {
    let first = chunks.next().unwrap_or_default();
    if first.len() as u64 == length {
        return first.into();
    }
    let progress = clock.watch_upload();
    RequestBody::from_chunks(
        length,
        [first].into_iter().chain(chunks).inspect(move |_| progress.made()),
    )
}
