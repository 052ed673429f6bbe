use std::error::Error as StdError;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;

use http::Uri;
use http::uri::{Authority, Scheme};

use crate::{Error, ErrorKind};

/// A server or proxy to connect to. It holds no credentials, so it may be shown.
#[derive(Clone, Eq)]
pub(crate) struct Origin {
    authority: Authority,
    port: u16,
    tls: bool,
}

impl Origin {
    /// The origin of a request's URI.
    pub(crate) fn of(uri: &Uri) -> Result<Self, Error> {
        match uri.scheme() {
            Some(scheme) if *scheme == Scheme::HTTPS => Self::new(uri, true, 443),
            Some(scheme) if *scheme == Scheme::HTTP => Self::new(uri, false, 80),
            _ => Err("it must begin with http:// or https://"),
        }
        .map_err(|fault| Error::config(format!("cannot use the request's URL: {fault}")))
    }

    pub(crate) fn new(uri: &Uri, tls: bool, default_port: u16) -> Result<Self, &'static str> {
        let authority = uri.authority().filter(|authority| !authority.host().is_empty());
        let authority = authority.ok_or("it has no host")?;
        if authority.as_str().contains('@') {
            return Err("it has a user name or password before the host");
        }
        // `Authority` takes a port that is out of range for no port at all.
        let port = match &authority.as_str()[authority.host().len()..] {
            "" | ":" => default_port,
            _ => authority.port_u16().ok_or("its port is not a number up to 65535")?,
        };
        Ok(Self { authority: authority.clone(), port, tls })
    }

    pub(crate) fn authority(&self) -> &Authority {
        &self.authority
    }

    /// The name or address, without the brackets of an IPv6 literal.
    pub(crate) fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn is_tls(&self) -> bool {
        self.tls
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self.host().parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback(),
            Err(_) => {
                let last_label = self.host().trim_end_matches('.').rsplit('.').next();
                last_label.is_some_and(|label| label.eq_ignore_ascii_case("localhost"))
            }
        }
    }

    /// `http://host:port`, which is how hyper-util is told of a TCP address.
    pub(crate) fn to_uri(&self) -> Result<Uri, Error> {
        format!("http://{self}").parse().map_err(|error| {
            Error::config(format!("cannot use the address {self}")).caused_by(error)
        })
    }

    /// The error for an exchange that broke before the response began.
    pub(crate) fn no_response(&self, cause: impl StdError + Send + Sync + 'static) -> Error {
        Error::new(ErrorKind::Lost, format!("no response came from {self}")).caused_by(cause)
    }

    /// The error for a response body that broke before its end.
    pub(crate) fn cut_short(&self, cause: impl StdError + Send + Sync + 'static) -> Error {
        Error::new(ErrorKind::Lost, format!("the response from {self} was cut short"))
            .caused_by(cause)
    }
}

// `Authority` ignores case, a byte at a time. That is slow, and two spellings may as well have two
// sets of connections.
impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        (self.authority.as_str(), self.port, self.tls)
            == (other.authority.as_str(), other.port, other.tls)
    }
}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.authority.as_str().hash(state);
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.authority.host(), self.port)
    }
}
