use flashwire_protocol::{Block, Data, Extra, Request, Source};
use serde_json::json;

fn body(request: &Request, defaults: &Extra) -> String {
    let encoded = request.encode(defaults);
    let chunks: Vec<_> = encoded.chunks().collect();
    assert!(chunks.iter().all(|chunk| (1..=256 * 1024).contains(&chunk.len())));
    let body = String::from_utf8(chunks.concat()).unwrap();
    assert_eq!(encoded.length(), body.len() as u64);
    assert!(encoded.chunks().eq(chunks), "a second reading differs");
    body
}

#[test]
fn the_chunks_are_the_requests_json_at_any_size_of_media() {
    for size in [0, 1, 2, 3, 20_000, 196_607, 196_608, 196_609, 600_001] {
        let bytes = Data::from_bytes((0..size).map(|n| (n % 251) as u8).collect::<Vec<_>>());
        let text = Data::from_text(bytes.to_text());
        let wrapped = Data::from_text(format!("{}\n", bytes.to_text()));
        assert_eq!(bytes, text);
        let blocks =
            [bytes, text, wrapped].map(|data| Block::image(Source::base64("image/png", data)));
        let request = Request::new("m").user(blocks);
        assert_eq!(body(&request, &Extra::new()), serde_json::to_string(&request).unwrap());
    }
}

#[test]
fn defaults_fill_only_what_the_request_leaves_open() {
    let mut defaults = Extra::new();
    defaults.insert("stream", json!(true));
    defaults.insert("seed", json!(1));
    for (own, wanted) in [
        ("", r#""seed":1,"stream":true"#),
        (r#","stream":null"#, r#""seed":1,"stream":true"#),
        (r#","stream":false,"seed":2"#, r#""stream":false,"seed":2"#),
    ] {
        let request =
            Request::from_json(&format!(r#"{{"model":"m","messages":[]{own}}}"#)).unwrap();
        assert_eq!(body(&request, &defaults), format!(r#"{{"model":"m","messages":[],{wanted}}}"#));
    }
}

#[test]
fn documents_and_the_cache_mark_take_one_call_each() {
    let documents = [Block::pdf(&b"%PDF"[..]), Block::text_document("Notes", "é")];
    let request = Request::new("m").user(documents).cached();
    let written: serde_json::Value = serde_json::from_str(&request.to_json()).unwrap();
    let content = json!([
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}},
        {"type": "document", "title": "Notes", "source": {"type": "text", "media_type": "text/plain", "data": "é"}},
    ]);
    assert_eq!(written["messages"][0]["content"], content);
    assert_eq!(written["cache_control"], json!({"type": "ephemeral"}));
}
