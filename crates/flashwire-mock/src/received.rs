//! A request as it arrived.

use std::time::Instant;

use bytes::Bytes;
use flashwire_protocol::{Request, Role};
use http::{HeaderMap, Method, Version};

/// A request as it arrived. Its `Debug` hides the key.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Received {
    /// The HTTP method.
    pub method: Method,
    /// The path and the query, such as `/v1/messages`.
    pub target: String,
    /// The HTTP version.
    pub version: Version,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
    /// The body, if it is a Messages request.
    pub request: Option<Request>,
    /// When its last byte arrived.
    pub at: Instant,
}

impl Received {
    pub(crate) fn new(mut head: http::request::Parts, body: Bytes) -> Self {
        for (name, value) in &mut head.headers {
            value.set_sensitive(name == "authorization" || name == "x-api-key");
        }
        Self {
            method: head.method,
            target: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            version: head.version,
            headers: head.headers,
            at: Instant::now(),
            request: str::from_utf8(&body).ok().and_then(|text| Request::from_json(text).ok()),
            body,
        }
    }

    /// The first header of this name, if it is ASCII.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The text of the latest user turn that has any, or else nothing.
    pub fn prompt(&self) -> String {
        self.request.as_ref().map(prompt).unwrap_or_default()
    }

    /// The key that EvoLink would go by. It is empty if a header names none that can be read.
    pub(crate) fn key(&self) -> Option<&str> {
        let bearer = self.header("authorization").and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let key = self.header("x-api-key").filter(|key| !key.is_empty());
        let attempted =
            ["authorization", "x-api-key"].iter().any(|&n| self.headers.contains_key(n));
        key.or(bearer.map(|(_, token)| token.trim())).or(attempted.then_some(""))
    }

    pub(crate) fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    pub(crate) fn query(&self, name: &str) -> Option<&str> {
        let (_, query) = self.target.split_once('?')?;
        query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

pub(crate) fn prompt(request: &Request) -> String {
    let turns = request.messages.iter().rev().filter(|turn| turn.role == Role::User);
    turns.map(|turn| turn.content.text()).find(|text| !text.is_empty()).unwrap_or_default()
}
