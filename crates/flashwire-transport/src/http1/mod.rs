//! HTTP/1.1, driven by the caller's task.
//!
//! hyper is given the socket for one exchange: it writes the request, parses the head of the
//! response and decides how the body is framed. A chunked body, which is what every event stream
//! is, is then read straight from the socket. hyper would pass it through a channel one chunk at a
//! time, and keep three buffers for as long as the stream lasts.

mod chunked;
mod chunked_body;
mod hyper_body;
mod local_waker;
mod round_trip;
mod tracked_socket;

use http::header::{CONNECTION, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, Version};
use http_body::Body as _;

use self::chunked_body::ChunkedBody;
use self::hyper_body::HyperBody;
use self::round_trip::RoundTrip;
use crate::origin::Origin;
use crate::pool::{PoolHandle, ReplyKind};
use crate::proxy::Proxy;
use crate::socket::Socket;
use crate::{Error, ProxyAuthorization, RequestBody};

/// A response body, by who reads it.
pub(crate) enum Body {
    Chunked(Box<ChunkedBody>),
    Hyper(Box<HyperBody>),
}

/// Sends a request to the server, or to a `proxy` that forwards it.
pub(crate) async fn send(
    socket: Socket,
    mut request: Request<RequestBody>,
    proxy: Option<&Proxy>,
    pool: &PoolHandle,
) -> Result<Response<Body>, Error> {
    address(&mut request, pool.origin(), proxy);
    let asked_to_close = asks_to_close(request.headers());
    let (round_trip, response) = RoundTrip::start(socket, request, pool.origin()).await?;
    let (mut head, incoming) = response.into_parts();
    if let Some(proxy) = proxy
        && head.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED
    {
        return Err(proxy.refused_credentials());
    }

    if let Some(value) = proxy.and_then(Proxy::authorization) {
        head.extensions.insert(ProxyAuthorization(value));
    }

    let is_last = asked_to_close
        || asks_to_close(&head.headers)
        || head.status == StatusCode::SWITCHING_PROTOCOLS;
    let is_chunked = !incoming.is_end_stream() && is_chunked(&head.headers);
    let reuse = (!is_last).then(|| ReplyKind::of(&head));
    let body = if is_chunked && round_trip.can_hand_over() {
        unshare(&mut head.headers);
        let (socket, unread) = round_trip.hand_over();
        Body::Chunked(Box::new(ChunkedBody::new(socket, unread, pool.clone(), reuse)))
    } else {
        Body::Hyper(Box::new(HyperBody::new(round_trip, incoming, pool.clone(), reuse)))
    };
    Ok(Response::from_parts(head, body))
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

    let (round_trip, response) =
        RoundTrip::start(socket, request, origin).await.map_err(|error| {
            proxy.no_tunnel(origin).transient(error.is_transient()).caused_by(error)
        })?;
    match response.status() {
        // In TLS the client speaks first, so nothing of the server's can follow the head.
        status if status.is_success() => Ok(round_trip.hand_over().0),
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
    let values = headers.get_all(CONNECTION).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).any(|it| it.trim().eq_ignore_ascii_case("close"))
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
