use flashwire::http::HeaderValue;
use flashwire::protocol::ModelLimits;
use flashwire::transport::Transport;
use flashwire::{Client, ErrorKind, MINIMAX_M3_1_FLASH, Provider};
use flashwire_mock::{Mock, Reply};
use serde_json::json;

use crate::support::{KEY, NOBODY, client, client_of, hello, mock, transport};

fn direct(provider: Provider) -> Client {
    client_of(provider, Transport::builder().no_proxy().build().unwrap())
}

#[tokio::test]
async fn a_base_url_keeps_its_prefix_however_it_ends() {
    let mock = mock([]);
    for (ending, target) in [
        ("", "/v1/messages"),
        ("/v1/ ", "/v1/messages"),
        ("/x/", "/x/v1/messages"),
        ("/x/v1/messages/", "/x/v1/messages"),
        ("/v1/x?beta=true", "/v1/x/v1/messages?beta=true"),
    ] {
        let _ = direct(Provider::custom(&format!("{}{ending}", mock.url()))).send(&hello()).await;
        assert_eq!(mock.requests().last().unwrap().target, target);
    }
}

#[test]
fn an_unusable_address_or_key_is_refused_with_its_cause() {
    let cases = [
        ("example.com", KEY, "https://"),
        ("ftp://example.com", KEY, "https://"),
        ("https://exa mple.com", KEY, "not a URL"),
        ("https://user:hunter2@example.com", KEY, "password"),
        ("http://example.com", KEY, "plain http"),
        ("http://127.0.0.1.example.com", KEY, "plain http"),
        ("https://example.com", "a\r\nx-evil: hunter2", "character"),
    ];
    for (url, key, word) in cases {
        let error = Client::builder().base_url(url).key(key).build().unwrap_err();
        let shown = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(shown.contains(word) && !shown.contains("hunter2"), "{shown}");
    }
    for (url, key) in
        [("http://[::1]:1", KEY), ("http://LOCALHOST", KEY), ("http://example.com", "")]
    {
        assert!(Client::builder().base_url(url).key(key).build().is_ok(), "{url}");
    }
    assert!(
        Client::builder()
            .base_url("http://example.com")
            .key(KEY)
            .allow_key_over_http(true)
            .build()
            .is_ok()
    );
    let unset = Provider::custom(NOBODY).key_variable("FLASHWIRE_TEST_UNSET");
    assert!(
        Client::builder()
            .provider(unset)
            .build()
            .unwrap_err()
            .to_string()
            .contains("FLASHWIRE_TEST_UNSET")
    );
}

#[tokio::test]
async fn each_preset_sends_the_key_its_own_way() {
    let mock = mock([]);
    let bearer = format!("Bearer {KEY}");
    for (preset, authorization, api_key) in [
        (Provider::evolink(), Some(&*bearer), None),
        (Provider::minimax(), Some(&*bearer), None),
        (Provider::anthropic(), None, Some(KEY)),
    ] {
        direct(preset.base_url(mock.url()).version("v")).send(&hello()).await.unwrap();
        let sent = mock.requests().pop().unwrap();
        assert_eq!(
            (sent.header("authorization"), sent.header("x-api-key")),
            (authorization, api_key)
        );
        assert_eq!(sent.header("anthropic-version"), Some("v"));
        assert_eq!(sent.header("accept-encoding"), Some("identity"));
    }
}

#[test]
fn a_models_recommended_budget_holds_whoever_serves_it() {
    let own = Provider::custom(NOBODY).model("x", ModelLimits::NONE);
    for provider in [Provider::evolink(), Provider::anthropic(), own] {
        let budgets = [MINIMAX_M3_1_FLASH, "x"].map(|model| provider.request(model).max_tokens);
        assert_eq!(budgets, [Some(131_072), Some(8192)]);
    }
}

#[tokio::test]
async fn options_add_headers_and_fields_for_their_clone_alone() {
    let mock = mock([]);
    let plain = client(&mock);
    crate::support::learn_to_reuse(&plain).await;
    let beta = plain.with(|options| {
        options.header("anthropic-beta", HeaderValue::from_static("b")).body_field("seed", json!(1))
    });
    for (client, extended) in [(beta, true), (plain, false)] {
        client.send(&hello()).await.unwrap();
        let sent = mock.requests().pop().unwrap();
        assert_eq!(sent.header("anthropic-beta").is_some(), extended);
        assert_eq!(String::from_utf8_lossy(&sent.body).contains(r#""seed":1"#), extended);
    }
    assert_eq!(mock.connections_opened(), 2);
}

#[tokio::test]
async fn the_fallback_is_tried_only_when_the_host_cannot_be_connected_to() {
    let (host, fallback) = (mock([Reply::hang_up()]), mock([]));
    let via = |url: &str| direct(Provider::evolink().base_url(url).fallback_url(fallback.url()));

    let reply = via(NOBODY).with(|options| options.retries(0)).send(&hello()).await.unwrap();
    assert_eq!((reply.attempts(), fallback.request_count()), (2, 1));

    assert_eq!(via(host.url()).send(&hello()).await.unwrap_err().kind(), ErrorKind::Connect);
    host.push(Reply::error(503, "down"));
    via(host.url()).send(&hello()).await.unwrap();
    assert_eq!((host.request_count(), fallback.request_count()), (3, 1));

    let replaced = Provider::evolink().fallback_url(fallback.url()).base_url(NOBODY);
    let error = direct(replaced).send(&hello()).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.attempts(), error.delivery() == flashwire::Delivery::NotSent),
        (ErrorKind::Connect, 3, true)
    );
    assert!(error.to_string().contains("127.0.0.1:1") && !error.may_be_billed(), "{error}");
    assert_eq!(fallback.request_count(), 1);
}

#[tokio::test]
async fn a_bad_certificate_is_refused_with_its_cause_and_not_retried() {
    let wrong_name = Mock::builder().tls_for("example.com").start().unwrap();
    let (untrusted, other) =
        (Mock::builder().tls().start().unwrap(), Mock::builder().tls().start().unwrap());
    for (mock, trusting, cause) in
        [(&wrong_name, &wrong_name, "not valid for name"), (&untrusted, &other, "certificate")]
    {
        let provider = Provider::evolink().base_url(mock.url()).fallback_url(other.url());
        let error = client_of(provider, transport(trusting).build().unwrap())
            .send(&hello())
            .await
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.attempts(), mock.request_count()),
            (ErrorKind::Connect, 1, 0)
        );
        assert!(error.to_string().contains(cause), "{error}");
    }
}
