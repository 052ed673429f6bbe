use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{Method, Request, Response};
use tower_service::Service;

use crate::connect::Connector;
use crate::origin::Origin;
use crate::pool::{Connection, DialPlan, Pool, PoolHandle};
use crate::proxy::{Proxies, Proxy};
use crate::{Confidential, Error, ErrorKind, RequestBody, ResponseBody, http1, http2};

/// How often a request that the server provably did not process moves to another connection.
const MAX_RESENDS: usize = 2;

/// An HTTP client with a pool of connections, which its clones share.
///
/// It works on any tokio runtime that has I/O and time enabled, and on several.
///
/// ```no_run
/// # async fn f() -> Result<(), Box<dyn std::error::Error>> {
/// let request = http::Request::post("http://127.0.0.1:8080/v1/messages").body(bytes::Bytes::from("{}").into())?;
/// let response = flashwire_transport::Transport::new()?.send(request).await?;
/// println!("{}", response.status());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Transport {
    proxies: Arc<Proxies>,
    connector: Arc<Connector>,
    pool: Arc<Pool>,
}

impl Transport {
    pub(crate) fn from_parts(proxies: Proxies, connector: Connector, pool: Pool) -> Self {
        Self { proxies: Arc::new(proxies), connector: Arc::new(connector), pool: Arc::new(pool) }
    }

    /// Sends a request, and returns once the head of the response has come.
    ///
    /// The URI must be absolute. `host` is added if absent, and `content-length` is set from the
    /// body. Redirects are not followed, and only connecting has a time limit. Dropping the future
    /// ends the request.
    ///
    /// # Errors
    ///
    /// Fails if no response comes; any status is a response. [`Error::is_unsent`] says whether the
    /// server can have processed the request.
    pub async fn send(
        &self,
        mut request: Request<RequestBody>,
    ) -> Result<Response<ResponseBody>, Error> {
        let pool = self.pool.handle(Origin::of(request.uri())?)?;
        let proxy = self.proxies.route(pool.origin())?;
        if let Some(proxy) = proxy.filter(|proxy| proxy.exposes(pool.origin()))
            && request.extensions().get::<Confidential>().is_some()
        {
            let message = format!("a credential would go through {proxy} over plain http");
            return Err(Error::config(message).advise("Use https, or allow the key over http"));
        }
        set_content_length(&mut request);

        // Each step is boxed. This future's size stays in the caller's for as long as that lives,
        // which is the whole of a stream.
        let mut resends = 0;
        loop {
            // What closed one idle connection has probably closed the others too.
            let pooled = if resends == 0 { self.pool.take(&pool) } else { None };
            let is_reused = pooled.is_some();
            let connection = match pooled {
                Some(connection) => connection,
                None => Box::pin(self.connect(&pool, proxy)).await?,
            };

            let may_resend = is_reused || matches!(connection, Connection::Http2(_));
            let spare =
                if may_resend && resends < MAX_RESENDS { try_clone(&request) } else { None };
            let result = match connection {
                Connection::Http1(socket) => {
                    let proxy = proxy.filter(|proxy| proxy.forwards(pool.origin()));
                    let result = Box::pin(http1::send(socket, request, proxy, &pool)).await;
                    // This may have been an unannounced close, which would cost a request each time.
                    if is_reused && result.as_ref().is_err_and(|error| !error.is_unsent()) {
                        self.pool.stop_reusing(&pool);
                    }
                    result.map(|response| response.map(ResponseBody::http1))
                }
                Connection::Http2(slot) => {
                    let result = Box::pin(http2::send(slot, request, pool.origin())).await;
                    result.map(|response| response.map(ResponseBody::http2))
                }
            };
            match (result, spare) {
                (Err(error), Some(spare))
                    if error.kind() == ErrorKind::Lost && error.is_unsent() =>
                {
                    request = spare;
                    resends += 1;
                }
                (result, _) => return result,
            }
        }
    }

    /// Dials, unless another request is dialling a connection that both may be able to share.
    async fn connect(&self, pool: &PoolHandle, proxy: Option<&Proxy>) -> Result<Connection, Error> {
        let (origin, connector) = (pool.origin(), &self.connector);
        if !connector.offers_http2(origin) {
            return connector.connect(origin, proxy).await;
        }
        loop {
            match self.pool.plan_dial(pool) {
                DialPlan::Share(slot) => return Ok(Connection::Http2(slot)),
                // That dial has the connect timeout, and shares it like any other failure.
                DialPlan::Wait(dial) => dial.outcome().await?,
                DialPlan::Dial(dial) => {
                    let result = connector.connect(origin, proxy).await;
                    self.pool.finish_dial(pool, dial, &result);
                    return result;
                }
            }
        }
    }
}

impl Service<Request<RequestBody>> for Transport {
    type Response = Response<ResponseBody>;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Error>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<RequestBody>) -> Self::Future {
        let transport = self.clone();
        Box::pin(async move { transport.send(request).await })
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").finish_non_exhaustive()
    }
}

fn set_content_length(request: &mut Request<RequestBody>) {
    let length = request.body().remaining();
    let expects_body = matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
    let headers = request.headers_mut();
    headers.remove(TRANSFER_ENCODING);
    if length > 0 || expects_body {
        headers.insert(CONTENT_LENGTH, length.into());
    } else {
        headers.remove(CONTENT_LENGTH);
    }
}

fn try_clone(request: &Request<RequestBody>) -> Option<Request<RequestBody>> {
    let mut clone = Request::new(request.body().try_clone()?);
    *clone.method_mut() = request.method().clone();
    *clone.uri_mut() = request.uri().clone();
    *clone.headers_mut() = request.headers().clone();
    Some(clone)
}
