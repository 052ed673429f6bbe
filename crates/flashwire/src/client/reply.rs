use std::fmt;
use std::ops::Deref;
use std::time::SystemTime;

use flashwire_decode::Anomaly;
use flashwire_protocol::Message;
use http::HeaderMap;

use crate::call::RateLimits;
use crate::error::ResponseHead;

/// A complete reply: its [`Message`], which it derefs to, and the facts of its delivery.
#[derive(Clone)]
pub struct Reply {
    pub(super) message: Message,
    pub(super) anomalies: Vec<Anomaly>,
    pub(super) head: ResponseHead,
    pub(super) attempts: u32,
}

impl Reply {
    /// The message alone.
    pub fn into_message(self) -> Message {
        self.message
    }

    /// The id to quote to the provider.
    pub fn request_id(&self) -> Option<&str> {
        self.head.request_id()
    }

    /// The response's headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    /// The allowances that the headers report. A reset that is given as a wait counts from now.
    pub fn rate_limits(&self) -> RateLimits {
        RateLimits::from_headers(self.headers(), SystemTime::now())
    }

    /// How many attempts were made, the successful one included.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The oddities of the response that were tolerated.
    pub fn anomalies(&self) -> &[Anomaly] {
        &self.anomalies
    }
}

impl Deref for Reply {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply")
            .field("message", &self.message)
            .field("request_id", &self.request_id())
            .field("attempts", &self.attempts())
            .field("anomalies", &self.anomalies)
            .finish_non_exhaustive()
    }
}
