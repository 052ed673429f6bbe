//! Which proxy serves which origin, and what to tell it.

mod socks;

use std::ffi::OsString;
use std::{env, fmt};

use http::{HeaderMap, HeaderValue, header};
use hyper_util::client::proxy::matcher::Matcher;

use self::socks::Socks5;
use crate::origin::Origin;
use crate::{Error, ErrorKind};

/// Where the choice of proxy comes from.
#[derive(Clone)]
pub(crate) enum ProxySetting {
    Environment,
    Direct,
    Url(String),
}

impl fmt::Debug for ProxySetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Environment => "Environment",
            Self::Direct => "Direct",
            Self::Url(_) => "Url(..)",
        })
    }
}

/// Which proxy, if any, serves which origin.
#[derive(Default)]
pub(crate) struct Proxies {
    /// A malformed variable's error waits here for a request that would use it.
    http: Option<Result<Proxy, Error>>,
    https: Option<Result<Proxy, Error>>,
    /// Intercepts what `NO_PROXY` does not name. Absent for a proxy set in code, which takes all.
    filter: Option<Matcher>,
}

impl Proxies {
    pub(crate) fn new(setting: &ProxySetting) -> Result<Self, Error> {
        match setting {
            ProxySetting::Environment => Ok(Self::from_variables(|name| env::var_os(name))),
            ProxySetting::Direct => Ok(Self::default()),
            ProxySetting::Url(url) => {
                let proxy = Some(Ok(Proxy::parse(url, "the proxy URL")?));
                Ok(Self { http: proxy.clone(), https: proxy, filter: None })
            }
        }
    }

    fn from_variables(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|&name| {
                let value = variable(name)?.to_string_lossy().into_owned();
                (!value.trim().is_empty()).then_some((name, value))
            })
        };
        let proxy = |names| first_set(names).map(|(name, url)| Proxy::parse(&url, name));

        // Under CGI, a visitor's `Proxy` header arrives as `HTTP_PROXY`. Windows ignores a name's case.
        let untrusted = if cfg!(windows) { 2 } else { 1 };
        let skipped = if variable("REQUEST_METHOD").is_some() { untrusted } else { 0 };
        let http = proxy(&["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"][skipped..]);
        let https = proxy(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]);
        let (_, exempt) = first_set(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
        let filter = Matcher::builder().all("proxy.invalid").no(exempt).build_lossy();
        Self { http, https, filter: Some(filter) }
    }

    pub(crate) fn route(&self, origin: &Origin) -> Result<Option<&Proxy>, Error> {
        let Some(proxy) = (if origin.is_tls() { &self.https } else { &self.http }) else {
            return Ok(None);
        };
        let exempt = self.filter.as_ref().is_some_and(|filter| {
            origin.is_loopback()
                || origin.to_uri().is_ok_and(|uri| filter.intercept(&uri).is_none())
        });
        if exempt { Ok(None) } else { proxy.as_ref().map(Some).map_err(Error::clone) }
    }
}

/// One proxy. `Display` leaves its credentials out.
#[derive(Clone)]
pub(crate) struct Proxy {
    pub(crate) origin: Origin,
    pub(crate) protocol: Protocol,
}

impl Proxy {
    /// Errors name the `setting` and never quote the URL, where a password could be anywhere.
    fn parse(url: &str, setting: &str) -> Result<Self, Error> {
        const FORM: &str = "expected [http|https|socks5|socks5h]://[user:password@]host[:port]";
        let malformed = |fault: &str| Error::config(format!("{setting} is malformed: {fault}"));

        let matcher = Matcher::builder().all(url.trim()).build_lossy();
        let parsed = matcher.intercept(&http::Uri::from_static("http://any.invalid"));
        let parsed = parsed.ok_or_else(|| malformed(FORM))?;

        // A raw `/`, `?`, `#` or `@` in a password makes part of it look like the host.
        let has_credentials = parsed.basic_auth().is_some() || parsed.raw_auth().is_some();
        if url.matches('@').count() != usize::from(has_credentials) {
            return Err(malformed("special characters in its credentials must be percent-encoded"));
        }

        let http = || Protocol::Http { authorization: parsed.basic_auth().cloned() };
        let (protocol, tls, default_port) = match parsed.uri().scheme_str() {
            Some("http") => (http(), false, 80),
            Some("https") => (http(), true, 443),
            Some(scheme @ ("socks5" | "socks5h")) => {
                let socks =
                    Socks5::new(parsed.raw_auth(), scheme == "socks5").map_err(malformed)?;
                (Protocol::Socks5(socks), false, 1080)
            }
            _ => return Err(malformed(FORM)),
        };
        let origin = Origin::new(parsed.uri(), tls, default_port).map_err(malformed)?;
        Ok(Self { origin, protocol })
    }

    /// Adds the credentials to a request that the proxy itself reads.
    pub(crate) fn authorize(&self, headers: &mut HeaderMap) {
        headers.extend(self.authorization().map(|value| (header::PROXY_AUTHORIZATION, value)));
    }

    pub(crate) fn authorization(&self) -> Option<HeaderValue> {
        let Protocol::Http { authorization } = &self.protocol else { return None };
        let mut value = authorization.clone()?;
        value.set_sensitive(true);
        Some(value)
    }

    /// Whether a request for `origin` could be read on another machine on its way there.
    pub(crate) fn exposes(&self, origin: &Origin) -> bool {
        !origin.is_tls() && !self.origin.is_loopback()
    }

    /// Whether it reads and forwards the requests for `origin`, as opposed to tunnelling them.
    pub(crate) fn forwards(&self, origin: &Origin) -> bool {
        !origin.is_tls() && matches!(self.protocol, Protocol::Http { .. })
    }

    pub(crate) fn refused_credentials(&self) -> Error {
        let message = format!("{self} needs credentials, and none that it accepts were given");
        Error::new(ErrorKind::Connect, message).transient(false)
    }

    pub(crate) fn no_tunnel(&self, origin: &Origin) -> Error {
        Error::new(ErrorKind::Connect, format!("{self} did not open a tunnel to {origin}"))
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the proxy {}", self.origin)
    }
}

#[derive(Clone)]
pub(crate) enum Protocol {
    Http { authorization: Option<HeaderValue> },
    Socks5(Socks5),
}

// A process cannot safely change its own environment, so these do not use the public API.
#[cfg(test)]
mod tests {
    use super::*;

    fn route(variables: &str, url: &str) -> Result<Option<String>, Error> {
        let proxies = Proxies::from_variables(|name| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(key, _)| *key == name).map(|(_, value)| value.into())
        });
        let proxy = proxies.route(&Origin::of(&url.parse().unwrap()).unwrap())?;
        Ok(proxy.map(|proxy| proxy.origin.to_string()))
    }

    #[test]
    fn variables_choose_the_route() {
        let cases = [
            ("", "https://api.test", None),
            ("HTTPS_PROXY=http://a:1", "https://api.test", Some("a:1")),
            ("HTTPS_PROXY=http://a:1", "http://api.test", None),
            ("http_proxy=a:1", "http://api.test", Some("a:1")),
            ("HTTPS_PROXY=https://a https_proxy=b:2", "https://api.test", Some("a:443")),
            ("HTTPS_PROXY= https_proxy=b:2", "https://api.test", Some("b:2")),
            ("ALL_PROXY=socks5h://u:p@a", "https://api.test", Some("a:1080")),
            ("ALL_PROXY=a:1 HTTP_PROXY=b:2", "http://api.test", Some("b:2")),
            ("ALL_PROXY=a:1 NO_PROXY=x,.test", "https://api.test", None),
            ("ALL_PROXY=a:1 NO_PROXY=pi.test", "https://api.test", Some("a:1")),
            ("ALL_PROXY=a:1 no_proxy=*", "https://api.test", None),
            ("ALL_PROXY=a:1 NO_PROXY=192.0.2.0/24", "https://192.0.2.7", None),
            ("ALL_PROXY=a:1", "http://LocalHost:8080", None),
            ("ALL_PROXY=a:1", "http://127.8.9.1", None),
            ("ALL_PROXY=a:1", "https://[::1]:8443", None),
            ("ALL_PROXY=a:1", "http://localhost.test", Some("a:1")),
            ("REQUEST_METHOD=GET HTTP_PROXY=a:1", "http://api.test", None),
            ("REQUEST_METHOD=GET HTTPS_PROXY=a:1", "https://api.test", Some("a:1")),
            ("ALL_PROXY=socks4://a:1", "http://127.0.0.1", None),
            ("ALL_PROXY=socks4://a:1 NO_PROXY=api.test", "https://api.test", None),
            ("HTTP_PROXY=ftp://a HTTPS_PROXY=b:2", "https://api.test", Some("b:2")),
        ];
        for (variables, url, want) in cases {
            assert_eq!(route(variables, url).unwrap().as_deref(), want, "{url} with {variables}");
        }
    }

    #[test]
    fn a_malformed_variable_is_named_but_not_quoted() {
        for (name, scheme) in
            [("HTTP_PROXY", "http"), ("https_proxy", "https"), ("ALL_PROXY", "http")]
        {
            let variable = format!("{name}=ftp://me:hunter2@a");
            let error = route(&variable, &format!("{scheme}://api.test")).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Config);
            assert!(error.to_string().starts_with(name), "{error}");
            assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
        }
    }
}
