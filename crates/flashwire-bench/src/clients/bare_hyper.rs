//! The floor: one hyper connection, polled by the caller's task, with nothing encoded or parsed.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{self, Wake, Waker};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use futures_util::future::{BoxFuture, Either, select};
use futures_util::task::AtomicWaker;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use published_clients::{Client, OnText, QUESTION};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::task::coop::unconstrained;
use tokio_rustls::TlsConnector;

use crate::loopback::identity;

pub fn make(url: &str) -> Result<Arc<dyn Client>> {
    let url: Uri = url.parse()?;
    Ok(Arc::new(BareHyper { path: url.path().parse()?, url, link: Mutex::new(None) }))
}

struct BareHyper {
    url: Uri,
    path: Uri,
    link: Mutex<Option<Link>>,
}

type Link = (SendRequest<Full<Bytes>>, Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>);

impl BareHyper {
    async fn exchange(&self, body: Bytes, mut each: impl FnMut(&[u8])) -> Result<()> {
        let mut link = self.link.lock().await;
        let (sender, connection) = match &mut *link {
            Some(link) => link,
            unset => unset.insert(Box::pin(self.connect()).await?),
        };
        let exchange = pin!(async {
            sender.ready().await?;
            let mut response =
                sender.send_request(Request::post(&self.path).body(body.into())?).await?;
            while let Some(frame) = response.frame().await {
                frame?.data_ref().into_iter().for_each(|data| each(data));
            }
            Ok(())
        });
        match in_place(select(connection, exchange)).await {
            Either::Left((ending, _)) => bail!("the connection closed: {ending:?}"),
            Either::Right((outcome, _)) => outcome,
        }
    }

    async fn connect(&self) -> Result<Link> {
        let socket = TcpStream::connect(self.url.authority().context("no host")?.as_str()).await?;
        socket.set_nodelay(true)?;
        if self.url.scheme_str() == Some("http") {
            return handshake(socket).await;
        }
        let tls = TlsConnector::from(Arc::new(identity::client_config()?));
        handshake(tls.connect("127.0.0.1".try_into()?, socket).await?).await
    }
}

impl Client for BareHyper {
    fn stream<'a>(&'a self, on_text: OnText<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(self.exchange(QUESTION.into(), on_text))
    }

    fn ask(&self, prompt: String) -> BoxFuture<'_, Result<String>> {
        Box::pin(async {
            let mut body = Vec::new();
            self.exchange(prompt.into(), |data| body.extend_from_slice(data)).await?;
            Ok(String::from_utf8(body)?)
        })
    }
}

async fn handshake(socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<Link> {
    let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
    Ok((sender, Box::pin(connection)))
}

/// Polls again at once when `future` wakes itself, as hyper's two halves do for each chunk. Going
/// through the runtime would cost a system call, and so raise the floor.
async fn in_place<F: Future + Unpin>(future: F) -> F::Output {
    // Out of tokio's budget, it would wake itself for ever, since only the runtime refills that.
    let mut future = unconstrained(future);
    let relay = Arc::new(Relay::default());
    let waker = Waker::from(relay.clone());
    poll_fn(|cx| {
        loop {
            relay.task.take();
            relay.woken.store(false, SeqCst);
            let poll = Pin::new(&mut future).poll(&mut task::Context::from_waker(&waker));
            if poll.is_pending() && !relay.woken.load(SeqCst) {
                relay.task.register(cx.waker());
            }
            if poll.is_ready() || !relay.woken.load(SeqCst) {
                return poll;
            }
        }
    })
    .await
}

#[derive(Default)]
struct Relay {
    woken: AtomicBool,
    /// Empty during a poll.
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        self.task.wake();
    }
}
