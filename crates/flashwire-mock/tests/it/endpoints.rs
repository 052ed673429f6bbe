use flashwire_mock::{Mock, Reply};
use serde_json::json;

use crate::support::{get, hello, messages, post, send};

#[tokio::test]
async fn both_counts_agree_with_the_usage() {
    let mock = Mock::start().unwrap();
    let used = &send(&mock, messages(&hello())).await.json()["usage"]["input_tokens"];
    let flat = send(&mock, post("/v1/messages/count_tokens", hello().to_json())).await;
    let nested = send(&mock, post("/anthropic/v1/messages/count_tokens", hello().to_json())).await;
    assert_eq!(flat.json(), json!({"input_tokens": used}));
    assert_eq!(&nested.json()["usage"]["input_tokens"], used);
}

#[tokio::test]
async fn the_pages_of_models_hold_the_whole_list() {
    let mock = Mock::start().unwrap();
    let ids = |list: &serde_json::Value| -> Vec<String> {
        let models = list["data"].as_array().unwrap().iter();
        models.map(|model| model["id"].as_str().unwrap().to_owned()).collect()
    };
    let all = ids(&send(&mock, get("/v1/models")).await.json());
    let cases = [
        ("limit=1000".to_owned(), 0..2, true),
        (format!("after_id={}", all[1]), 2..4, false),
        (format!("limit=1&after_id={}", all[0]), 1..2, true),
        (format!("after_id={}", all[3]), 4..4, false),
        (format!("before_id={}", all[3]), 1..3, true),
    ];
    for (query, range, has_more) in cases {
        let page = send(&mock, get(&format!("/anthropic/v1/models?{query}"))).await.json();
        assert_eq!(page["last_id"], json!(all[range.clone()].last()));
        assert_eq!((ids(&page), &page["has_more"]), (all[range].to_vec(), &json!(has_more)));
    }
    for query in ["limit=0", "after_id=nobody"] {
        assert_eq!(send(&mock, get(&format!("/anthropic/v1/models?{query}"))).await.status, 400);
    }
}

#[tokio::test]
async fn a_route_replaces_an_endpoint() {
    let credits = send(&Mock::start().unwrap(), get("/v1/credits")).await.json();
    assert!(credits["data"]["token"]["remaining_credits"].is_number());
    let mock = Mock::builder().route("/v1/credits", Reply::error(503, "closed")).start().unwrap();
    assert_eq!(send(&mock, get("/v1/credits?x=1")).await.status, 503);
}

#[tokio::test]
async fn an_upload_is_described_or_refused() {
    let form = "--B\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.png\"\r\n\
                Content-Type: image/png\r\n\r\nabc\r\n--B--\r\n";
    let cases = [
        ("stream", form, true),
        ("stream", &form[..form.len() - 8], false),
        ("stream", "--B--\r\n", false),
        ("base64", r#"{"base64_data":"data:image/png;base64,YWJj","file_name":"a.png"}"#, true),
        ("base64", r#"{"base64_data":"?"}"#, false),
    ];
    let mock = Mock::start().unwrap();
    for (kind, body, success) in cases {
        let mut request = post(&format!("/api/v1/files/upload/{kind}"), body);
        let content_type = "multipart/form-data; boundary=B".parse().unwrap();
        request.headers_mut().insert("content-type", content_type);
        let reply = send(&mock, request).await.json();
        assert_eq!(reply["success"], success, "{body}");
        let file = json!(["file_name", "file_size", "mime_type"].map(|key| &reply["data"][key]));
        assert_eq!(file == json!(["a.png", 3, "image/png"]), success, "{reply}");
    }
}
