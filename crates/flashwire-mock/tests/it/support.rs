//! A client that shows each chunk, and how the body ended.

use std::time::Duration;

use bytes::Bytes;
use flashwire_mock::{Mock, Reply};
use flashwire_protocol::{Event, MINIMAX_M3_1_FLASH, Message, Request};
use http::{HeaderMap, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

pub(crate) type Outgoing = http::Request<Full<Bytes>>;

#[derive(Debug)]
pub(crate) struct Seen {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) chunks: Vec<Bytes>,
    pub(crate) whole: bool,
}

impl Seen {
    pub(crate) async fn read(response: Response<Incoming>) -> Self {
        let (head, mut body) = response.into_parts();
        let mut chunks = Vec::new();
        let whole = loop {
            match body.frame().await {
                Some(Ok(frame)) => chunks.push(frame.into_data().unwrap()),
                end => break end.is_none(),
            }
        };
        Self { status: head.status.as_u16(), headers: head.headers, chunks, whole }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8(self.chunks.concat()).unwrap()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    pub(crate) fn message(&self) -> Message {
        Message::from_json(&self.text()).unwrap()
    }

    pub(crate) fn events(&self) -> Vec<Event<'static>> {
        let text = self.text();
        let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
        data.map(|data| Event::from_json(data).unwrap().into_owned()).collect()
    }
}

pub(crate) fn hello() -> Request {
    Request::new(MINIMAX_M3_1_FLASH).user("Hello!")
}

pub(crate) fn post(path: &str, body: impl Into<Bytes>) -> Outgoing {
    http::Request::post(path).body(Full::new(body.into())).unwrap()
}

pub(crate) fn get(path: &str) -> Outgoing {
    http::Request::get(path).body(Full::default()).unwrap()
}

pub(crate) fn messages(request: &Request) -> Outgoing {
    post("/v1/messages", request.to_json())
}

pub(crate) async fn connect(mock: &Mock) -> http1::SendRequest<Full<Bytes>> {
    let socket = TcpStream::connect(mock.address()).await.unwrap();
    let (sender, connection) = http1::handshake(TokioIo::new(socket)).await.unwrap();
    tokio::spawn(connection);
    sender
}

pub(crate) async fn send(mock: &Mock, request: Outgoing) -> Seen {
    Seen::read(connect(mock).await.send_request(request).await.unwrap()).await
}

/// What a client that sends `request` sees of `reply`.
pub(crate) async fn play(reply: impl Into<Reply>, request: &Request) -> Seen {
    send(&Mock::builder().reply(reply).start().unwrap(), messages(request)).await
}

pub(crate) async fn eventually(condition: impl Fn() -> bool) {
    for _ in 0..5_000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    panic!("the condition never held");
}
