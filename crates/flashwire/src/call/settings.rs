//! What a call is told: where to go, and how.

use std::sync::Arc;
use std::time::Duration;

use flashwire_decode::Limits;
use http::HeaderMap;

use super::address::BaseUrl;
use super::hook::Hook;
use super::pacer::Pacer;
use super::recorder::Recorder;
use super::retry::{Budget, RetryPolicy};
use super::service::BoxService;
use crate::error::Secrets;

/// What all calls to one server share.
pub(crate) struct Server {
    pub(crate) base: BaseUrl,
    pub(crate) fallback: Option<BaseUrl>,
    /// Sent with every request.
    pub(crate) headers: HeaderMap,
    pub(crate) service: BoxService,
    pub(crate) budget: Budget,
    pub(crate) allows_key_over_http: bool,
    /// What to do when it refuses the key.
    pub(crate) key_advice: String,
    /// What to do when the credit is used up.
    pub(crate) quota_advice: &'static str,
}

/// The part of [`Options`](crate::Options) that a call reads.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) retry: RetryPolicy,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) stall_timeout: Option<Duration>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) limits: Limits,
    pub(crate) error_body_limit: usize,
    pub(crate) headers: HeaderMap,
    pub(crate) secrets: Secrets,
    pub(crate) pacer: Option<Pacer>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
    pub(crate) recorder: Option<Recorder>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retry: RetryPolicy::default(),
            idle_timeout: None,
            stall_timeout: None,
            deadline: None,
            limits: Limits::default(),
            error_body_limit: 1 << 20,
            headers: HeaderMap::new(),
            secrets: Secrets::default(),
            pacer: None,
            hooks: Vec::new(),
            recorder: None,
        }
    }
}
