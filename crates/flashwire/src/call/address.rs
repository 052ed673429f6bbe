//! Base URLs, and the endpoints below them.

use std::net::IpAddr;

use http::Uri;

use crate::error::Error;

/// A server's address, with its path prefix and its query.
pub(crate) struct BaseUrl {
    /// Scheme, host and path prefix, with no slash at the end.
    root: String,
    query: Option<String>,
    /// Made once, since nearly every call goes there.
    messages: Uri,
}

impl BaseUrl {
    pub(crate) fn parse(url: &str) -> Result<Self, Error> {
        // The URL is never shown: it may hold a password.
        let invalid = |why: &dyn std::fmt::Display| Error::config(format!("the base URL {why}"));
        let uri: Uri =
            url.trim().parse().map_err(|why| invalid(&format!("is not a URL: {why}")))?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (uri.scheme_str(), uri.authority())
        else {
            return Err(invalid(&"must begin with https:// or http://"));
        };
        if authority.as_str().contains('@') {
            return Err(invalid(&"must not hold a user name or password; give a key instead"));
        }
        let path = uri.path().trim_end_matches('/');
        let prefix = path.strip_suffix(MESSAGES).or(path.strip_suffix("/v1")).unwrap_or(path);
        let root = format!("{scheme}://{authority}{prefix}");
        let mut base =
            Self { root, query: uri.query().map(str::to_owned), messages: Uri::default() };
        base.messages = base.join(MESSAGES)?;
        Ok(base)
    }

    /// The same address without the last part of its path, if that is `suffix`.
    pub(crate) fn without(&self, suffix: &str) -> Self {
        let root = self.root.strip_suffix(suffix).unwrap_or(&self.root).to_owned();
        Self { root, query: self.query.clone(), messages: self.messages.clone() }
    }

    /// The address of `path`, which may have a query of its own.
    pub(crate) fn endpoint(&self, path: &str) -> Result<Uri, Error> {
        if path == MESSAGES { Ok(self.messages.clone()) } else { self.join(path) }
    }

    fn join(&self, path: &str) -> Result<Uri, Error> {
        let mut url = format!("{}{path}", self.root);
        if let Some(query) = &self.query {
            url.extend([if path.contains('?') { "&" } else { "?" }, query]);
        }
        url.parse().map_err(|why| Error::config(format!("the request's URL is not valid: {why}")))
    }

    /// The address of `path` for people to read, without the base URL's query.
    pub(crate) fn describe(&self, path: &str) -> String {
        format!("{}{path}", self.root)
    }

    pub(crate) fn host(&self) -> &str {
        self.messages.host().unwrap_or_default()
    }

    pub(crate) fn port(&self) -> u16 {
        self.messages.port_u16().unwrap_or(if self.is_tls() { 443 } else { 80 })
    }

    pub(crate) fn query(&self) -> &str {
        self.query.as_deref().unwrap_or_default()
    }

    pub(crate) fn path(&self) -> &str {
        self.messages.path()
    }

    pub(super) fn is_tls(&self) -> bool {
        self.root.starts_with("https:")
    }

    /// Fails if a credential that is sent there could be read on the way.
    pub(crate) fn expect_private(&self) -> Result<(), Error> {
        let host = self.host();
        let ip = || host.trim_matches(['[', ']']).parse::<IpAddr>();
        if self.is_tls()
            || host.eq_ignore_ascii_case("localhost")
            || ip().is_ok_and(|ip| ip.to_canonical().is_loopback())
        {
            return Ok(());
        }
        Err(Error::config(format!(
            "a key or another credential would go to {host} over plain http; \
             use https, or allow the key over http"
        )))
    }
}

pub(crate) const MESSAGES: &str = "/v1/messages";
