//! The clocks of one attempt.
//!
//! They cost a busy stream nothing: the time is read only when the stream has to wait, and the
//! one timer is moved only when it fires. They are judged only then too, so bytes that arrived
//! while the caller was away are always read first.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use flashwire_protocol::ErrorKind;
use tokio::task::coop;
use tokio::time::{Instant, Sleep, sleep_until};

use super::settings::Settings;
use crate::error::Error;

pub(crate) struct Clock {
    idle: Duration,
    stall: Duration,
    deadline: Option<Instant>,
    /// When the wait for the next byte began.
    silent_since: Option<Instant>,
    /// When the wait for progress began, less the time that the caller took.
    stalled_since: Option<Instant>,
    /// When the caller was handed an event that is no progress.
    paused_since: Option<Instant>,
    /// Part of an event has come, which may or may not turn out to be progress.
    pub(crate) is_inside_event: bool,
    /// When the wait for the rest of that event began.
    arriving_since: Option<Instant>,
    in_body: bool,
    /// The stop reason has come, so the stall clock is short.
    pub(crate) is_finishing: bool,
    upload: Option<UploadClock>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Clock {
    pub(crate) fn new(settings: &Settings, streamed: bool, deadline: Option<Instant>) -> Self {
        let idle = settings.idle_timeout.unwrap_or(if streamed { IDLE } else { IDLE_UNSTREAMED });
        Self {
            idle,
            stall: settings.stall_timeout.unwrap_or(STALL.max(idle)),
            deadline,
            silent_since: None,
            stalled_since: None,
            paused_since: None,
            is_inside_event: false,
            arriving_since: None,
            in_body: false,
            is_finishing: false,
            upload: None,
            timer: None,
        }
    }

    /// A handle with which an upload shows that it is making progress, and so is not idle.
    pub(crate) fn watch_upload(&mut self) -> UploadClock {
        self.upload.insert(UploadClock(Arc::new(Mutex::new(Instant::now())))).clone()
    }

    /// The response's head has arrived.
    pub(crate) fn start_body(&mut self) {
        (self.in_body, self.silent_since, self.upload) = (true, None, None);
    }

    /// Bytes have arrived.
    pub(crate) fn heard(&mut self) {
        self.silent_since = None;
    }

    /// An event that brings the reply nearer to its end has arrived.
    #[inline]
    pub(crate) fn advanced(&mut self) {
        self.stalled_since = None;
    }

    /// An event that is no progress has arrived.
    pub(crate) fn idled(&mut self) {
        self.arriving_since = None;
    }

    /// The caller has the stream, and the server is not being waited on.
    pub(crate) fn pause(&mut self) {
        self.paused_since.get_or_insert_with(Instant::now);
    }

    /// The server is being waited on again.
    pub(crate) fn resume(&mut self) {
        if let Some(paused) = self.paused_since.take()
            && let Some(since) = &mut self.stalled_since
        {
            *since += paused.elapsed();
        }
    }

    /// What is left of the response is worth a wait of at most `patience`.
    pub(crate) fn wind_down(&mut self, patience: Duration) {
        let end = Instant::now() + patience;
        self.deadline = Some(self.deadline.map_or(end, |deadline| deadline.min(end)));
    }

    /// To be called when the server has nothing to give. Resolves when a clock has run out.
    pub(crate) fn poll_expired(&mut self, cx: &mut Context<'_>) -> Poll<Error> {
        let Some((expiry, timeout)) = self.next_expiry(Instant::now()) else {
            return Poll::Pending;
        };
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(expiry)));
        if expiry < timer.deadline() || (timer.is_elapsed() && expiry > timer.deadline()) {
            timer.as_mut().reset(expiry);
        }
        // The timer decides, and not the time: when it fires, the runtime has looked at the socket.
        ready!(pin!(coop::unconstrained(timer.as_mut())).poll(cx));
        // With no budget, the task was made to yield, which says nothing of the server's silence.
        if expiry > timer.deadline() || (timeout == Timeout::Idle && !coop::has_budget_remaining())
        {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(self.error(timeout))
    }

    fn next_expiry(&mut self, now: Instant) -> Option<(Instant, Timeout)> {
        let mut silent_since = *self.silent_since.get_or_insert(now);
        if let Some(upload) = &self.upload {
            silent_since = silent_since.max(upload.last());
        }
        let stalled_since = self.in_body.then(|| *self.stalled_since.get_or_insert(now));
        let stall = if self.is_finishing { self.stall.min(FINISHING) } else { self.stall };
        let mut stall_end = stalled_since.and_then(|since| since.checked_add(stall));
        // An event that began in time may take as long as its bytes keep coming.
        self.arriving_since = self.is_inside_event.then(|| self.arriving_since.unwrap_or(now));
        if self.arriving_since.is_some() && self.arriving_since < stall_end {
            stall_end = stall_end.max(silent_since.checked_add(stall));
        }
        let expiries = [
            (silent_since.checked_add(self.idle), Timeout::Idle),
            (stall_end, Timeout::Stall),
            (self.deadline, Timeout::Deadline),
        ];
        expiries
            .into_iter()
            .filter_map(|(at, timeout)| Some((at?, timeout)))
            .min_by_key(|(at, _)| *at)
    }

    fn error(&self, timeout: Timeout) -> Error {
        let what = match timeout {
            Timeout::Idle => format!("the idle timeout passed: no byte came for {:?}", self.idle),
            Timeout::Stall => {
                format!(
                    "the stall timeout passed: nothing but pings and empty events came for {:?}",
                    self.stall
                )
            }
            Timeout::Deadline => "the call's deadline passed".to_owned(),
        };
        Error::new(ErrorKind::Timeout, what).advise("Allow more time")
    }
}

/// When an upload last gave up a chunk.
#[derive(Clone)]
pub(crate) struct UploadClock(Arc<Mutex<Instant>>);

impl UploadClock {
    pub(crate) fn advanced(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    fn last(&self) -> Instant {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Timeout {
    Idle,
    Stall,
    Deadline,
}

/// A healthy stream has been seen to be silent for 329 s.
const IDLE: Duration = Duration::from_secs(600);
const IDLE_UNSTREAMED: Duration = Duration::from_secs(3600);
const STALL: Duration = Duration::from_secs(900);
/// Some gateways never send `message_stop`, and keep the stream open.
const FINISHING: Duration = Duration::from_secs(10);
