use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use flashwire::protocol::StopReason;
use flashwire::transport::{RequestBody, Transport};
use flashwire::{Block, Client, MINIMAX_M3_1_FLASH, Message, Options, Provider, Request};
use flashwire_mock::{Mock, Reply};
use futures_util::stream::{BoxStream, StreamExt, unfold};
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::json;

pub(crate) const KEY: &str = "sk-test-0123456789abcdefghij";

pub(crate) fn hello() -> Request {
    Request::new(MINIMAX_M3_1_FLASH).user("Hello")
}

pub(crate) fn mock(script: impl IntoIterator<Item = Reply>) -> Mock {
    Mock::builder().script(script).start().unwrap()
}

/// A client of the EvoLink preset at the mock's address, which waits little between retries.
pub(crate) fn client(mock: &Mock) -> Client {
    client_of(Provider::evolink().base_url(mock.url()), transport(mock).build().unwrap())
}

pub(crate) fn client_of(provider: Provider, transport: Transport) -> Client {
    Client::builder().provider(provider).key(KEY).transport(transport).build().unwrap().with(hasty)
}

pub(crate) fn transport(mock: &Mock) -> flashwire::transport::Builder {
    let transport = Transport::builder().no_proxy();
    match mock.ca_pem() {
        Some(pem) => transport.root_certificates_pem(pem),
        None => transport,
    }
}

pub(crate) fn hasty(options: Options) -> Options {
    options.backoff(Duration::from_millis(1), Duration::from_millis(2))
}

/// An address on loopback where nothing listens. Port 1 is never given to another test's server.
pub(crate) const NOBODY: &str = "http://127.0.0.1:1";

/// A reply with thinking, text and a tool call.
pub(crate) fn rich_message() -> Message {
    let mut message = Message::new("m1", MINIMAX_M3_1_FLASH);
    message.content = vec![
        Block::thinking("Weather: 雪?", Some("seal".to_owned())),
        Block::text("Let me \"look\"."),
        Block::tool_use("call_1", "weather", json!({"city": "Tromsø"})),
    ];
    message.stop_reason = Some(StopReason::ToolUse);
    message.usage = flashwire::protocol::Usage::new(5, 7);
    message
}

pub(crate) fn frames(message: &Message) -> Vec<String> {
    message.to_events(8).iter().map(flashwire::Event::to_frame).collect()
}

/// A service that answers with chunks at set times after the request, for tests on a paused clock.
/// After the last chunk it stays silent.
#[derive(Clone)]
pub(crate) struct Timetable(pub(crate) Vec<(u64, String)>);

impl Timetable {
    pub(crate) fn client(self) -> Client {
        Client::builder().base_url(NOBODY).key(KEY).transport(self).build().unwrap()
    }
}

impl tower_service::Service<http::Request<RequestBody>> for Timetable {
    type Response =
        http::Response<StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: http::Request<RequestBody>) -> Self::Future {
        let start = tokio::time::Instant::now();
        let chunks = unfold(VecDeque::from(self.0.clone()), move |mut chunks| async move {
            let Some((second, chunk)) = chunks.pop_front() else {
                return std::future::pending().await;
            };
            tokio::time::sleep_until(start + Duration::from_secs(second)).await;
            Some((Ok(Frame::data(chunk.into())), chunks))
        });
        ready(Ok(http::Response::new(StreamBody::new(chunks.boxed()))))
    }
}

/// Takes two replies and two connections, after which the transport reuses the second.
pub(crate) async fn learn_to_reuse(client: &Client) {
    client.send(&hello()).await.unwrap();
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(10)).await;
    tokio::time::resume();
    client.send(&hello()).await.unwrap();
}
