//! From a request to its reply: the key, the limits, the route, the checks and the script.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use flashwire_protocol::{MINIMAX_M3_1_FLASH, ModelLimits, Request};
use http::Response;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use tokio::time::sleep;

use crate::activity::InProgress;
use crate::playback::Body;
use crate::rate::Limiter;
use crate::recording::Recording;
use crate::render::{refusal, render};
use crate::{Envelope, Failure, ID_PREFIX, Received, Reply, endpoints, lock, upload};

type Respond = Box<dyn FnMut(&Received) -> Reply + Send>;

#[derive(Default)]
pub(crate) struct Service {
    pub(crate) key: Option<String>,
    pub(crate) limiter: Mutex<Limiter>,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) routes: HashMap<String, Reply>,
    pub(crate) script: Mutex<VecDeque<Reply>>,
    pub(crate) respond: Option<Mutex<Respond>>,
    pub(crate) recording: Mutex<Recording>,
    pub(crate) is_strict: bool,
    pub(crate) unexpected: AtomicUsize,
    pub(crate) forgetful: bool,
    pub(crate) received: Mutex<Vec<Received>>,
    pub(crate) requests: AtomicUsize,
    pub(crate) rate_limited: AtomicUsize,
}

impl Service {
    /// Failing closes the connection, or resets the stream, without a response.
    pub(crate) async fn serve(
        &self,
        request: http::Request<Incoming>,
        mut in_progress: InProgress,
    ) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = match Limited::new(body, MAX_BODY).collect().await {
            Ok(body) => Some(body.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => None,
            Err(error) => return Err(io::Error::other(error)),
        };
        let too_large = body.is_none();
        let received = Received::new(head, body.unwrap_or_default());
        if !self.forgetful {
            lock(&self.received).push(received.clone());
        }
        // Of one width, so that a byte offset means the same in each reply to a request.
        let id = format!("{ID_PREFIX}{:012}", self.requests.fetch_add(1, SeqCst) + 1);

        let reply = if too_large {
            Reply::error(413, format!("the body is over {MAX_BODY} bytes"))
        } else {
            self.decide(&received, &id, &mut in_progress).await.unwrap_or_else(Reply::from)
        };
        if !reply.delay.is_zero() {
            sleep(reply.delay).await;
        }
        if reply.hang_up {
            return Err(io::Error::other("the script hangs up here"));
        }
        Ok(render(&reply, received.request.as_ref(), &id, in_progress))
    }

    async fn decide(
        &self,
        received: &Received,
        id: &str,
        in_progress: &mut InProgress,
    ) -> Result<Reply, Failure> {
        self.check_key(received.key())?;
        match lock(&self.limiter).admit(Instant::now()) {
            Ok(place) => in_progress.place = Some(place),
            Err(status) => {
                self.rate_limited.fetch_add(1, SeqCst);
                return Ok(refusal(status, self.retry_after));
            }
        }
        if let Some(reply) = self.routes.get(received.path()) {
            return Ok(reply.clone());
        }
        if let Some(reply) = lock(&self.recording).reply_to(received) {
            return Ok(reply);
        }
        let body = match (received.method.as_str(), received.path()) {
            ("POST", "/v1/messages" | "/anthropic/v1/messages") => {
                checked(received)?;
                return match self.next_reply(received) {
                    None if self.is_strict => Err(self.unexpected(received)),
                    reply => Ok(reply.unwrap_or_default()),
                };
            }
            _ if self.is_strict => return Err(self.unexpected(received)),
            ("POST", "/v1/messages/count_tokens") => endpoints::count(checked(received)?),
            ("POST", "/anthropic/v1/messages/count_tokens") => {
                endpoints::nested_count(checked(received)?)
            }
            ("GET", "/v1/models") => endpoints::models(),
            ("GET", "/anthropic/v1/models") => endpoints::page_of_models(received)?,
            ("GET", "/v1/credits") => endpoints::credits(),
            ("POST", "/api/v1/files/upload/stream") => upload::multipart(received, id).await?,
            ("POST", "/v1/files/upload") => upload::minimax(received).await?,
            ("POST", "/api/v1/files/upload/base64") => upload::base64(received, id)?,
            (method, path) => {
                let failure = Failure::new(404, format!("Invalid URL ({method} {path})"));
                return Err(failure
                    .envelope(Envelope::EvoLink)
                    .error_type("invalid_request_error"));
            }
        };
        Ok(Reply::raw(body.to_string()))
    }

    fn check_key(&self, given: Option<&str>) -> Result<(), Failure> {
        let problem = match (given, self.key.as_deref()) {
            (Some(""), _) | (None, Some(_)) => "no API key was given",
            (Some(given), Some(wanted)) if given != wanted => "the API key is invalid",
            _ => return Ok(()),
        };
        Err(Failure::new(401, problem).envelope(Envelope::EvoLink).code("unauthorized"))
    }

    fn unexpected(&self, received: &Received) -> Failure {
        self.unexpected.fetch_add(1, SeqCst);
        // The prompt is not quoted, since its words could pass for the cause.
        let (method, path) = (&received.method, received.path());
        Failure::new(400, format!("the mock is strict, and has no reply for this {method} {path}"))
    }

    fn next_reply(&self, received: &Received) -> Option<Reply> {
        let scripted = lock(&self.script).pop_front();
        scripted.or_else(|| Some(lock(self.respond.as_ref()?)(received)))
    }
}

fn checked(received: &Received) -> Result<&Request, Failure> {
    let Some(request) = &received.request else {
        let text = str::from_utf8(&received.body).map_err(Failure::invalid_params)?;
        let problem = Request::from_json(text).err().map(|error| error.to_string());
        return Err(Failure::invalid_params(problem.unwrap_or_default()));
    };
    let limits = if request.model.eq_ignore_ascii_case(MINIMAX_M3_1_FLASH) {
        ModelLimits::MINIMAX_M3_1_FLASH
    } else {
        ModelLimits::NONE
    };
    let length = received.body.len() as u64;
    limits.check_body(length).map_err(|problem| Failure::new(413, problem.to_string()))?;
    request.check(&limits).map_err(Failure::invalid_params)?;
    Ok(request)
}

/// Above the largest upload, with room for its base64.
const MAX_BODY: usize = 160 << 20;
