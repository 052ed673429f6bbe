//! A gateway on hyper that passes replies on unchanged, and reports what each one used.
//!
//! It starts a mock server as its upstream, and sends two requests through itself: the reply to
//! the second is cut off, and is billed for what is known.

use std::{error::Error, net::SocketAddr};

use bytes::Bytes;
use flashwire_decode::{MeteredBody, Reading};
use flashwire_mock::{Mock, Reply};
use flashwire_protocol::MINIMAX_M3_1_FLASH;
use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response,
    body::{Body, Incoming},
    client, header, server,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

type BoxError = Box<dyn Error + Send + Sync>;
type Ledger = mpsc::UnboundedSender<Reading>;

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
        let Reading { ending, usage, content_bytes, .. } =
            entries.recv().await.ok_or("the gateway stopped")?;
        println!("ledger: {ending:?} after {content_bytes} bytes, using {}", usage.to_json());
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
                // The ledger is gone only when the program is ending.
                let on_end = move |reading| _ = ledger.send(reading);
                Ok::<_, BoxError>(response.map(|body| MeteredBody::new(body, on_end)))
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

const IDENTITY: header::HeaderValue = header::HeaderValue::from_static("identity");
