//! A gateway on hyper that passes replies on unchanged, and reports what each one used.
//!
//! It starts a mock server as its upstream, and sends two requests through itself: the reply to
//! the second is cut off, and is billed for what is known.

use std::{
    error::Error,
    mem,
    net::SocketAddr,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use flashwire_decode::Meter;
use flashwire_mock::{Mock, Reply};
use flashwire_protocol::MINIMAX_M3_1_FLASH;
use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response,
    body::{Body, Frame, Incoming},
    client, header, server,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

type BoxError = Box<dyn Error + Send + Sync>;
type Ledger = mpsc::UnboundedSender<String>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let cut_off = Reply::text("This reply does not get to its end.").cut_after(600);
    let upstream = Mock::builder().reply(Reply::text("Hello!")).reply(cut_off).start()?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let gateway = listener.local_addr()?;
    let (ledger, mut entries) = mpsc::unbounded_channel();
    tokio::spawn(serve(listener, upstream.address(), ledger));

    let mut question = flashwire_protocol::Request::new(MINIMAX_M3_1_FLASH).user("Hi");
    (question.max_tokens, question.stream) = (Some(1024), Some(true));
    for _ in 0..2 {
        let request =
            Request::post("/v1/messages").header(header::CONTENT_TYPE, "application/json");
        let request = request.body(Full::new(Bytes::from(question.to_json())))?;
        match async { Ok::<_, BoxError>(send(gateway, request).await?.collect().await?) }.await {
            Ok(body) => println!("client: received {} bytes", body.to_bytes().len()),
            Err(error) => println!("client: {error}"),
        }
        println!("ledger: {}", entries.recv().await.ok_or("the gateway stopped")?);
    }
    Ok(())
}

async fn serve(listener: TcpListener, upstream: SocketAddr, ledger: Ledger) {
    while let Ok((socket, _)) = listener.accept().await {
        let ledger = ledger.clone();
        let relay = service_fn(move |mut request: Request<Incoming>| {
            let ledger = ledger.clone();
            // The meter cannot read a compressed body.
            request.headers_mut().insert(header::ACCEPT_ENCODING, IDENTITY);
            async move {
                let response = send(upstream, request).await?;
                let meter = Meter::new();
                Ok::<_, BoxError>(response.map(|body| Metered {
                    body,
                    meter,
                    ended: false,
                    ledger,
                }))
            }
        });
        let connection = server::conn::http1::Builder::new();
        tokio::spawn(connection.serve_connection(TokioIo::new(socket), relay));
    }
}

async fn send<B>(to: SocketAddr, mut request: Request<B>) -> Result<Response<Incoming>, BoxError>
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    let socket = TokioIo::new(TcpStream::connect(to).await?);
    let (mut sender, connection) = client::conn::http1::handshake(socket).await?;
    tokio::spawn(connection);
    request.headers_mut().insert(header::HOST, to.to_string().try_into()?);
    Ok(sender.send_request(request).await?)
}

/// A body that shows each chunk to a meter on its way through.
struct Metered {
    body: Incoming,
    meter: Meter,
    ended: bool,
    ledger: Ledger,
}

impl Body for Metered {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(chunk) = frame.iter().flatten().find_map(Frame::data_ref) {
            // A reply that cannot be read is relayed all the same, and `finish` says why.
            let _ = self.meter.push(chunk.clone());
        }
        self.ended = frame.is_none() || self.body.is_end_stream();
        Poll::Ready(frame)
    }
}

/// Billing on drop also covers a client that hangs up.
impl Drop for Metered {
    fn drop(&mut self) {
        let meter = mem::take(&mut self.meter);
        // Until the reply ends, this says `"final":false`: more may be billed than it shows.
        let so_far =
            meter.reading().map_or("an unknown amount".to_owned(), |it| it.usage.to_json());
        let entry = match self.ended.then(|| meter.finish()) {
            Some(Ok(reading)) => format!("{:?} used {}", reading.model, reading.usage.to_json()),
            Some(Err(error)) => format!("failed ({error}) after using {so_far}"),
            None => format!("broke off after using {so_far}"),
        };
        // The ledger is gone only when the program is ending.
        let _ = self.ledger.send(entry);
    }
}

const IDENTITY: header::HeaderValue = header::HeaderValue::from_static("identity");
