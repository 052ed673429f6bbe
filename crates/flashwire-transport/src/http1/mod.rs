//! HTTP/1.1, driven by the caller's task.
//!
//! hyper is given the socket for one exchange: it writes the request, parses the head of the
//! response and decides how the body is framed. A chunked body, which is what every event stream
//! is, is then read straight from the socket. hyper would pass it through a channel one chunk at a
//! time, and keep three buffers for as long as the stream lasts.

mod chunked;
mod chunked_body;
mod exchange;
mod hyper_body;
mod relay;
mod wire;

use std::time::Duration;

use http::header::{CONNECTION, HOST, HeaderName, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use http_body::Body;
use tokio::time::Instant;

pub(crate) use self::chunked_body::ChunkedBody;
use self::exchange::Exchange;
pub(crate) use self::hyper_body::HyperBody;
use crate::connect::Proxy;
use crate::origin::Origin;
use crate::pool::Home;
use crate::response_body::Reader;
use crate::socket::Socket;
use crate::{Error, RequestBody, ResponseBody};

pub(crate) const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

/// Sends a request to the server, or to a `proxy` that forwards it.
pub(crate) async fn send(
    socket: Socket,
    mut request: Request<RequestBody>,
    proxy: Option<&Proxy>,
    home: &Home,
    reused_at: Option<Instant>,
) -> Result<Response<ResponseBody>, Error> {
    address(&mut request, home.origin(), proxy);
    let is_last = asks_to_close(request.headers());
    let (exchange, response) = Exchange::start(socket, request, home.origin(), reused_at).await?;
    let (mut head, incoming) = response.into_parts();
    if let Some(proxy) = proxy
        && head.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED
    {
        return Err(proxy.refused_credentials());
    }

    let is_last = is_last || head.status == StatusCode::SWITCHING_PROTOCOLS;
    let lifetime = if is_last { Duration::ZERO } else { idle_lifetime(&head.headers) };
    let is_chunked = !incoming.is_end_stream() && is_chunked(&head.headers);
    let reader = if is_chunked && exchange.can_hand_over() {
        unshare(&mut head.headers);
        let (socket, unread) = exchange.hand_over();
        Reader::Chunked(Box::new(ChunkedBody::new(socket, unread, home.clone(), lifetime)))
    } else {
        Reader::Hyper(Box::new(HyperBody::new(exchange, incoming, home.clone(), lifetime)))
    };
    Ok(Response::from_parts(head, ResponseBody(reader)))
}

/// Asks an HTTP proxy to turn `socket` into a tunnel to `origin`.
pub(crate) async fn tunnel(
    socket: Socket,
    proxy: &Proxy,
    origin: &Origin,
) -> Result<Socket, Error> {
    let target = origin.to_string();
    let mut request = Request::builder()
        .method(Method::CONNECT)
        .uri(&target)
        .header(HOST, &target)
        .body(RequestBody::empty())
        .map_err(|error| proxy.no_tunnel(origin).transient(false).caused_by(error))?;
    proxy.authorize(request.headers_mut());

    let (exchange, response) =
        Exchange::start(socket, request, origin, None).await.map_err(|error| {
            proxy.no_tunnel(origin).transient(error.is_transient()).caused_by(error)
        })?;
    match response.status() {
        // In TLS the client speaks first, so nothing of the server's can follow the head.
        status if status.is_success() => Ok(exchange.hand_over().0),
        StatusCode::PROXY_AUTHENTICATION_REQUIRED => Err(proxy.refused_credentials()),
        status => {
            let transient = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
            let answer = format!("it answered {status}");
            Err(proxy.no_tunnel(origin).transient(transient).caused_by(answer))
        }
    }
}

/// A server is told the path, and a proxy the whole URI.
fn address(request: &mut Request<RequestBody>, origin: &Origin, proxy: Option<&Proxy>) {
    *request.version_mut() = Version::HTTP_11;
    request.headers_mut().entry(HOST).or_insert_with(|| {
        HeaderValue::from_str(origin.authority().as_str()).expect("an authority is visible ASCII")
    });
    match proxy {
        Some(proxy) => proxy.authorize(request.headers_mut()),
        None => {
            *request.uri_mut() =
                request.uri().path_and_query().cloned().map_or_else(Uri::default, Uri::from);
        }
    }
}

/// Whether the body is chunked beyond doubt. Any odder list of codings is left to hyper.
fn is_chunked(headers: &HeaderMap) -> bool {
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    codings.next().is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
        && codings.next().is_none()
}

fn asks_to_close(headers: &HeaderMap) -> bool {
    list(headers, CONNECTION).any(|option| option.eq_ignore_ascii_case("close"))
}

/// How long the server lets the connection idle after this response, less a margin in which a
/// request could cross its close on the wire.
fn idle_lifetime(headers: &HeaderMap) -> Duration {
    if asks_to_close(headers) {
        return Duration::ZERO;
    }
    let announced = list(headers, KEEP_ALIVE).find_map(|parameter| {
        let (name, seconds) = parameter.split_once('=')?;
        name.trim().eq_ignore_ascii_case("timeout").then(|| seconds.trim().parse().ok())?
    });
    announced.map_or(Duration::MAX, |seconds| {
        let timeout = Duration::from_secs(seconds);
        timeout - (timeout / 2).min(Duration::from_secs(1))
    })
}

fn list(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}

/// Copies header values out of hyper's 8 KiB read buffer, which they would keep alive, into a map
/// with no spare room. They are held for as long as the stream lasts.
fn unshare(headers: &mut HeaderMap) {
    *headers = headers.clone();
    for value in headers.values_mut() {
        if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = copy;
        }
    }
}
