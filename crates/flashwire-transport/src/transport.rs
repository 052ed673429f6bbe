use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{Method, Request, Response};
use tokio::time::Instant;
use tower_service::Service;

use crate::connect::{Connection, Connector};
use crate::origin::Origin;
use crate::pool::{Home, Pool, Turn};
use crate::{Builder, Error, ErrorKind, RequestBody, ResponseBody, http1, http2};

/// How often a request that the server provably did not process moves to another connection.
const MAX_RESENDS: usize = 2;

/// An HTTP client with a pool of connections, which its clones share.
///
/// It works on any tokio runtime that has I/O and time enabled, and on several.
#[derive(Clone)]
pub struct Transport {
    connector: Arc<Connector>,
    pool: Arc<Pool>,
}

impl Transport {
    /// A transport with the default settings.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Config`] if a proxy variable is malformed.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// The default settings, to be changed.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn from_parts(connector: Connector, pool: Pool) -> Self {
        Self { connector: Arc::new(connector), pool: Arc::new(pool) }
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
        let home = self.pool.home(Origin::of(request.uri())?)?;
        set_content_length(&mut request);

        // Each step is boxed. This future's size stays in the caller's for as long as that lives,
        // which is the whole of a stream.
        let mut resends = 0;
        loop {
            // What closed one idle connection has probably closed the others too.
            let pooled = if resends == 0 { self.pool.take(&home) } else { None };
            let may_be_stale = pooled.is_some();
            let connection = match pooled {
                Some(connection) => connection,
                None => Box::pin(self.connect(&home)).await?,
            };

            let may_resend = may_be_stale || matches!(connection, Connection::Http2(_));
            let spare =
                if may_resend && resends < MAX_RESENDS { try_clone(&request) } else { None };
            let result = match connection {
                Connection::Http1(socket) => {
                    let proxy = self.connector.forwarding_proxy(home.origin());
                    let reused_at = may_be_stale.then(Instant::now);
                    let result =
                        Box::pin(http1::send(socket, request, proxy, &home, reused_at)).await;
                    // A server whose closes cannot be told from failures would cost a request each time.
                    if may_be_stale && result.as_ref().is_err_and(|error| !error.is_unsent()) {
                        self.pool.stop_reusing(home.origin());
                    }
                    result
                }
                Connection::Http2(slot) => {
                    Box::pin(http2::send(slot, request, home.origin())).await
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
    async fn connect(&self, home: &Home) -> Result<Connection, Error> {
        let origin = home.origin();
        if !self.connector.offers_http2(origin) {
            return self.connector.connect(origin).await;
        }
        loop {
            match self.pool.turn(home) {
                Turn::Share(slot) => return Ok(Connection::Http2(slot)),
                Turn::Wait(dial) => self.connector.in_time(origin, dial.outcome()).await?,
                Turn::Dial(dial) => {
                    let result = self.connector.connect(origin).await;
                    self.pool.finish_dial(home, dial, &result);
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
