use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Duration;

use flashwire_mock::{Mock, Reply};
use flashwire_protocol::{ApiError, Block, Request};

use crate::support::{Seen, connect, eventually, get, hello, messages, post, send};

#[test]
fn it_needs_no_runtime_and_holds_its_port_until_it_is_dropped() {
    let mock = Mock::start().unwrap();
    let address = mock.address();
    assert_eq!(mock.url(), format!("http://127.0.0.1:{}", address.port()));
    TcpStream::connect(address).unwrap();

    let taken = Mock::builder().port(address.port()).start().unwrap_err();
    assert_eq!(taken.kind(), ErrorKind::AddrInUse);
    assert!(taken.to_string().contains(&address.to_string()));
    drop(mock);
    assert_eq!(Mock::builder().port(address.port()).start().unwrap().address(), address);
}

#[tokio::test]
async fn keys_are_checked() {
    let (any, one) = (Mock::start().unwrap(), Mock::builder().key("sk-1").start().unwrap());
    let cases = [
        (("authorization", "Bearer sk-1"), 200, 200),
        (("x-api-key", "sk-1"), 200, 200),
        (("authorization", "bearer sk-2"), 200, 401),
        (("x-other", "sk-1"), 200, 401),
        (("authorization", "Bearer"), 401, 401),
        (("authorization", "sk-1"), 401, 401),
        (("x-api-key", ""), 401, 401),
    ];
    for ((name, value), from_any, from_one) in cases {
        for (mock, want) in [(&any, from_any), (&one, from_one)] {
            let mut request = messages(&hello());
            request.headers_mut().insert(name, value.parse().unwrap());
            let seen = send(mock, request).await;
            assert_eq!(seen.status, want, "{name}: {value}");
            assert_eq!(seen.json()["error"]["code"] == "unauthorized", want == 401);
        }
    }
    assert!(!format!("{:?}", &any.requests()[..3]).contains("sk-"));
}

#[tokio::test]
async fn a_bad_request_is_refused_with_its_cause_and_leaves_the_script() {
    let mock = Mock::builder().reply(Reply::text("kept")).start().unwrap();
    let cases = [
        (b"{".to_vec(), "ends too soon"),
        (b"\xff".to_vec(), "utf-8"),
        (Request::new("m").to_json().into(), "messages"),
        (hello().temperature(2.5).to_json().into(), "temperature"),
        (hello().user(Block::tool_result("call_9", "")).to_json().into(), "call_9"),
    ];
    for (body, cause) in cases {
        let seen = send(&mock, post("/v1/messages", body)).await;
        let error = ApiError::new(Some(seen.status), &seen.text());
        assert_eq!((seen.status, error.code()), (400, Some("2013")));
        assert!(error.message().contains(cause), "{error}");
    }
    assert_eq!(send(&mock, get("/v1/messages")).await.status, 404);
    let other_model = Request::new("other").temperature(2.5).user("Hi");
    assert_eq!(send(&mock, messages(&other_model)).await.message().text(), "kept");
}

#[tokio::test]
async fn requests_and_connections_are_counted_and_recorded_on_request() {
    for record in [true, false] {
        let mock = Mock::builder().record(record).start().unwrap();
        let mut connection = connect(&mock).await;
        for _ in 0..2 {
            connection.ready().await.unwrap();
            let request = post("/v1/messages?beta=true", hello().to_json());
            assert!(Seen::read(connection.send_request(request).await.unwrap()).await.whole);
        }
        assert_eq!(
            (mock.request_count(), mock.connections_opened(), mock.connections_open()),
            (2, 1, 1)
        );
        assert_eq!(mock.requests().len(), if record { 2 } else { 0 });
        for received in mock.requests() {
            assert_eq!(received.target, "/v1/messages?beta=true");
            assert_eq!(received.body, hello().to_json());
            assert_eq!(received.request, Some(hello()));
        }
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed_but_not_a_busy_one() {
    let idle = Duration::from_millis(250);
    let slow = Reply::raw("data: a\n\ndata: b\n\n").drip(idle * 2);
    let mock = Mock::builder().close_idle_after(idle).reply(slow).start().unwrap();
    let mut connection = connect(&mock).await;
    assert!(Seen::read(connection.send_request(messages(&hello())).await.unwrap()).await.whole);
    eventually(|| connection.is_closed() && mock.connections_open() == 0).await;
}

#[tokio::test]
async fn a_panic_in_the_function_fails_only_its_request() {
    let picky = Mock::builder().respond(|received| {
        assert_eq!(received.prompt(), "Hello!");
        Reply::default()
    });
    let mock = picky.start().unwrap();
    assert!(connect(&mock).await.send_request(messages(&hello().user("Bye"))).await.is_err());
    assert_eq!(send(&mock, messages(&hello())).await.status, 200);
}
