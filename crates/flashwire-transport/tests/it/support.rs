use std::error::Error as _;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{iter, thread};

use bytes::Bytes;
use flashwire_transport::{Builder, Error, RequestBody, ResponseBody, Transport, rustls};
use http::Request;
use http_body_util::BodyExt;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
pub(crate) const CHUNKED: &str = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";

pub(crate) type Identity = rcgen::CertifiedKey<rcgen::KeyPair>;

/// A self-signed certificate for `localhost`.
pub(crate) static IDENTITY: LazyLock<Identity> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Plain,
    Tls,
    Http2,
}

/// A server on a thread of its own, so that it outlives any runtime of the client's.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    mode: Mode,
    counts: Arc<Counts>,
    _stop: oneshot::Sender<()>,
}

impl Server {
    /// Runs `serve` on each connection, and closes the connection when it returns.
    pub(crate) fn start<F>(mode: Mode, serve: impl Fn(Peer) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Send> + Send,
    {
        Self::with_identity(mode, &IDENTITY, serve)
    }

    pub(crate) fn with_identity<F>(
        mode: Mode,
        identity: &'static Identity,
        serve: impl Fn(Peer) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: Send> + Send,
    {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (stop, stopped) = oneshot::channel();
        let counts = Arc::new(Counts::default());
        let address = listener.local_addr().unwrap();
        let server = Self { address, mode, counts: counts.clone(), _stop: stop };

        let serve = Arc::new(serve);
        let accept = async move {
            let listener = TcpListener::from_std(listener).unwrap();
            loop {
                let (tcp, _) = listener.accept().await.unwrap();
                tcp.set_nodelay(true).unwrap();
                let index = counts.accepted.fetch_add(1, SeqCst);
                let (serve, counts) = (serve.clone(), counts.clone());
                tokio::spawn(async move {
                    let socket = socket2::SockRef::from(&tcp).try_clone().unwrap();
                    if let Some(io) = secure(tcp, mode, identity).await {
                        serve(Peer { io: BufReader::new(io), index, socket }).await;
                    } else {
                        drop(socket);
                    }
                    counts.closed.fetch_add(1, SeqCst);
                });
            }
        };
        thread::spawn(move || {
            let runtime = runtime();
            runtime.spawn(accept);
            runtime.block_on(stopped)
        });
        server
    }

    /// Answers every request with the same bytes.
    pub(crate) fn replying(mode: Mode, reply: impl Into<Bytes>) -> Self {
        let reply = reply.into();
        Self::start(mode, move |mut peer| {
            let reply = reply.clone();
            async move {
                while peer.request().await.is_some() {
                    peer.write(&reply).await;
                }
            }
        })
    }

    pub(crate) fn url(&self) -> String {
        match self.mode {
            Mode::Plain => format!("http://{}", self.address),
            Mode::Tls | Mode::Http2 => format!("https://localhost:{}", self.address.port()),
        }
    }

    pub(crate) fn accepted(&self) -> usize {
        self.counts.accepted.load(SeqCst)
    }

    pub(crate) fn closed(&self) -> usize {
        self.counts.closed.load(SeqCst)
    }
}

#[derive(Default)]
struct Counts {
    accepted: AtomicUsize,
    closed: AtomicUsize,
}

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// The server's end of a connection.
pub(crate) struct Peer {
    pub(crate) io: BufReader<Box<dyn Io>>,
    /// How many connections came before it.
    pub(crate) index: usize,
    socket: socket2::Socket,
}

impl Peer {
    pub(crate) fn reset_on_close(&self) {
        self.socket.set_linger(Some(Duration::ZERO)).unwrap();
    }

    pub(crate) async fn head(&mut self) -> Option<String> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            self.io.read_line(&mut head).await.ok().filter(|&length| length > 0)?;
        }
        Some(head)
    }

    pub(crate) async fn body(&mut self, head: &str) -> Option<Vec<u8>> {
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.io.read_exact(&mut body).await.ok()?;
        Some(body)
    }

    pub(crate) async fn request(&mut self) -> Option<(String, Vec<u8>)> {
        let head = self.head().await?;
        let body = self.body(&head).await?;
        Some((head, body))
    }

    /// Returns whether the client is still there.
    pub(crate) async fn write(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        self.io.write_all(bytes.as_ref()).await.is_ok() && self.io.flush().await.is_ok()
    }

    pub(crate) async fn reply(&mut self, body: impl AsRef<[u8]>) {
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.as_ref().len());
        self.write([head.as_bytes(), body.as_ref()].concat()).await;
    }
}

async fn secure(
    tcp: tokio::net::TcpStream,
    mode: Mode,
    identity: &Identity,
) -> Option<Box<dyn Io>> {
    if mode == Mode::Plain {
        return Some(Box::new(tcp));
    }
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let mut config = rustls::ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into())
        .unwrap();
    config.alpn_protocols = vec![if mode == Mode::Http2 { "h2" } else { "http/1.1" }.into()];
    Some(Box::new(TlsAcceptor::from(Arc::new(config)).accept(tcp).await.ok()?))
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// Settings that trust the test servers alone, and offer HTTP/2 only to one that speaks it.
pub(crate) fn builder(mode: Mode) -> Builder {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(IDENTITY.cert.der().clone()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    Transport::builder().no_proxy().tls_config(config).http2(mode == Mode::Http2)
}

pub(crate) fn transport(mode: Mode) -> Transport {
    builder(mode).build().unwrap()
}

pub(crate) fn runtime() -> Runtime {
    runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub(crate) fn post(url: &str, body: RequestBody) -> Request<RequestBody> {
    Request::post(url).body(body).unwrap()
}

pub(crate) fn hello(url: &str) -> Request<RequestBody> {
    post(url, Bytes::from("hello").into())
}

/// A body of `count` chunks of 64 KiB, and the number that have been pulled.
pub(crate) fn upload(count: usize) -> (RequestBody, Arc<AtomicUsize>) {
    let chunk = Bytes::from(vec![b'x'; 64 * 1024]);
    let length = (count * chunk.len()) as u64;
    let pulled = Arc::new(AtomicUsize::new(0));
    let counter = pulled.clone();
    let chunks = iter::repeat_n(chunk, count).inspect(move |_| _ = counter.fetch_add(1, SeqCst));
    (RequestBody::from_chunks(length, chunks), pulled)
}

/// The text of a whole response to a small request.
pub(crate) async fn fetch(transport: &Transport, url: &str) -> Result<String, Error> {
    let (text, error) = read(transport.send(hello(url)).await?.into_body()).await;
    error.map_or(Ok(text), Err)
}

/// All that a body yields, and the error that ended it.
pub(crate) async fn read(mut body: ResponseBody) -> (String, Option<Error>) {
    let mut bytes = Vec::new();
    let mut error = None;
    while let Some(frame) = body.frame().await {
        assert!(error.is_none(), "a frame came after {error:?}");
        match frame.map(|frame| frame.into_data().unwrap()) {
            Ok(data) if data.is_empty() => panic!("an empty frame"),
            Ok(data) => bytes.extend_from_slice(&data),
            Err(failure) => error = Some(failure),
        }
    }
    (String::from_utf8(bytes).unwrap(), error)
}

/// An error with all its causes.
pub(crate) fn describe(error: &Error) -> String {
    let causes = iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

pub(crate) async fn eventually(what: &str, condition: impl Fn() -> bool) {
    for _ in 0..5000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    panic!("never happened: {what}");
}

/// Lets the transport see a connection stay open, after which it reuses those that follow. This
/// takes two connections, of which the second is then the one to be reused.
pub(crate) async fn learn_to_reuse(transport: &Transport, url: &str) {
    fetch(transport, url).await.unwrap();
    let_time_pass(Duration::from_secs(10)).await;
    fetch(transport, url).await.unwrap();
}

/// Moves the runtime's clock, which is the one that the pool goes by.
pub(crate) async fn let_time_pass(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}
