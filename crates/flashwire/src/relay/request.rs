//! A caller's request: reading it, and choosing what goes on.

use std::fmt::{self, Display};
use std::future::poll_fn;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::pin::pin;

use bytes::{Buf, BufMut, Bytes};
use flashwire_protocol::{ErrorKind, RawRequest};
use http::{HeaderValue, Request, Uri};

use crate::{Error, Options};

/// Reads and checks the body of a caller's request. Put a time limit around it if the caller may be
/// slow on purpose.
///
/// # Errors
///
/// Fails with `too_large` as soon as the body is known to have more than `most_bytes`, and with
/// `invalid_request` if it breaks off or [`RawRequest::parse`] refuses it.
pub async fn receive<B>(
    request: Request<B>,
    most_bytes: usize,
) -> Result<Request<RawRequest>, Error>
where
    B: http_body::Body<Error: Display>,
{
    let too_large =
        || Error::new(ErrorKind::TooLarge, format!("the request is over {most_bytes} bytes"));
    let invalid = |why: &dyn Display| {
        Error::new(ErrorKind::InvalidRequest, format!("the request's body is not valid: {why}"))
    };

    let (head, body) = request.into_parts();
    let mut body = pin!(body);
    let announced = usize::try_from(body.size_hint().lower()).ok().filter(|it| *it <= most_bytes);
    let announced = announced.ok_or_else(too_large)?;
    let (mut whole, mut joined) = (None::<Bytes>, Vec::new());
    while let Some(frame) = poll_fn(|cx| body.as_mut().poll_frame(cx)).await {
        let Ok(mut data) = frame.map_err(|why| invalid(&why))?.into_data() else { continue };
        if joined.len() + data.remaining() > most_bytes {
            return Err(too_large());
        }
        if joined.is_empty() && body.is_end_stream() {
            whole = Some(data.copy_to_bytes(data.remaining()));
        } else {
            joined.reserve(announced.saturating_sub(joined.len()));
            joined.put(data);
        }
    }
    let body = RawRequest::parse(whole.unwrap_or_else(|| joined.into()));
    Ok(Request::from_parts(head, body.map_err(|why| invalid(&why))?))
}

/// What is forwarded of a caller's request. It has none of the caller's credentials.
pub struct Forwarded {
    pub(super) body: RawRequest,
    uri: Uri,
    headers: Vec<(&'static str, HeaderValue)>,
    /// The caller's SDK says that it has sent this before.
    pub(super) is_retry: bool,
    /// A hash of its credentials, which tells one caller from another.
    pub(super) caller: u64,
}

impl Forwarded {
    pub(super) fn query(&self) -> Option<&str> {
        self.uri.query()
    }

    /// The `options` with this request's headers. Its betas join any that they have.
    pub(super) fn apply(&self, mut options: Options) -> Options {
        for (name, value) in &self.headers {
            let own = options.header_value(name).filter(|_| *name == "anthropic-beta");
            let joined = own.map(|own| [own.as_bytes(), value.as_bytes()].join(&b','));
            let joined = joined.and_then(|bytes| HeaderValue::try_from(bytes).ok());
            options = options.header(*name, joined.unwrap_or_else(|| value.clone()));
        }
        options
    }
}

impl From<RawRequest> for Forwarded {
    fn from(body: RawRequest) -> Self {
        Self { body, uri: Uri::default(), headers: Vec::new(), is_retry: false, caller: 0 }
    }
}

impl From<Request<RawRequest>> for Forwarded {
    fn from(request: Request<RawRequest>) -> Self {
        let (head, body) = request.into_parts();
        let headers = ["anthropic-beta", "anthropic-version"].into_iter().filter_map(|name| {
            let values =
                Vec::from_iter(head.headers.get_all(name).iter().map(HeaderValue::as_bytes));
            let joined = Some(values.join(&b',')).filter(|joined| !joined.is_empty())?;
            Some((name, HeaderValue::try_from(joined).ok()?))
        });
        let headers = headers.collect();
        let is_retry = head.headers.get("x-stainless-retry-count").is_some_and(|it| it != "0");
        let credentials = ["authorization", "x-api-key"].map(|name| head.headers.get(name));
        let caller = BuildHasherDefault::<DefaultHasher>::new().hash_one(credentials);
        Self { body, uri: head.uri, headers, is_retry, caller }
    }
}

impl fmt::Debug for Forwarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forwarded").field("body", &self.body).finish_non_exhaustive()
    }
}
