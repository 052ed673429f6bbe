//! What a request can ask of its route, and what a response says of it.

use http::HeaderValue;

/// Put this in a request's extensions if it holds a credential. The request then fails with
/// [`Config`](crate::ErrorKind::Config) if it would go as plain `http` to a proxy on another machine.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::exhaustive_structs, reason = "it is a marker")]
pub struct Confidential;

/// In a response's extensions: the `proxy-authorization` that was added to its request. The
/// response may echo it, so hide it wherever that is shown.
#[derive(Clone, Debug)]
pub struct ProxyAuthorization(pub(crate) HeaderValue);

impl ProxyAuthorization {
    /// The header's value, which is marked as sensitive.
    pub fn value(&self) -> &HeaderValue {
        &self.0
    }
}
