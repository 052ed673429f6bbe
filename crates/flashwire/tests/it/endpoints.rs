use flashwire::transport::Transport;
use flashwire::{Client, ErrorKind, Provider};
use flashwire_mock::{Mock, Reply};

use crate::support::{client, client_of, hello, mock};

fn minimax(mock: &Mock) -> Client {
    let provider = Provider::minimax().base_url(&format!("{}/anthropic", mock.url()));
    client_of(provider, Transport::builder().no_proxy().build().unwrap())
}

fn answering(path: &str, body: &'static str) -> Mock {
    Mock::builder().route(path, Reply::raw(body)).start().unwrap()
}

#[tokio::test]
async fn both_shapes_of_a_count_are_read_and_only_the_prompt_is_sent() {
    let mock = mock([]);
    let request = hello().max_tokens(9).temperature(0.5).stream(true).system("Be brief.");
    let count = client(&mock).count_tokens(&request).await.unwrap();
    assert!(count > 0);
    assert_eq!(minimax(&mock).count_tokens(&request).await.unwrap(), count);
    assert_eq!(mock.requests()[0].body, hello().system("Be brief.").to_json());

    let cached = answering(
        "/v1/messages/count_tokens",
        r#"{"usage":{"input_tokens":3,"cache_read_input_tokens":4}}"#,
    );
    assert_eq!(client(&cached).count_tokens(&request).await.unwrap(), 7);
    let empty = answering("/v1/messages/count_tokens", r#"{"usage":{}}"#);
    assert_eq!(
        client(&empty).count_tokens(&request).await.unwrap_err().kind(),
        ErrorKind::Malformed
    );
}

#[tokio::test]
async fn both_shapes_of_the_models_are_read_to_the_last_page() {
    let mock = mock([]);
    let ids = async |client: Client| {
        client.models().await.unwrap().into_iter().map(|model| model.id).collect::<Vec<_>>()
    };
    assert_eq!(ids(minimax(&mock)).await, ids(client(&mock)).await);
    assert!(mock.requests()[1].target.contains("after_id="));

    let circle = answering("/v1/models", r#"{"data":[{"id":"a&b"}],"has_more":true}"#);
    assert_eq!(client(&circle).models().await.unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(circle.requests()[1].target, "/v1/models?after_id=a%26b");
}

#[tokio::test]
async fn credits_are_typed_and_a_failure_under_200_is_one() {
    let body = r#"{"success":true,"data":{"user":{"remaining_credits":1.5,"used_credits":2},
        "token":{"remaining_credits":0,"used_credits":2,"unlimited_credits":true}}}"#;
    let mock = answering("/v1/credits", body);
    let credits = client(&mock).credits().await.unwrap();
    assert_eq!(
        (credits.account.remaining, credits.key.used, credits.key.unlimited),
        (1.5, 2.0, true)
    );
    assert_eq!(minimax(&mock).credits().await.unwrap_err().kind(), ErrorKind::Config);

    let refused = answering("/v1/credits", r#"{"success":false,"code":401,"msg":"no such key"}"#);
    let error = client(&refused).credits().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Authentication && error.to_string().contains("no such key"));
}

#[tokio::test]
async fn an_upload_arrives_whole_and_its_name_stays_a_name() {
    let mock = mock([]);
    let upload = client(&mock).upload("é\"\r\nx: y.bin", vec![7; 600_000]).await.unwrap();
    assert_eq!(upload.extra.get("file_size").unwrap().as_str(), "600000");
    assert!(upload.file_url.starts_with("http"));
    assert!(
        String::from_utf8_lossy(&mock.requests()[0].body)
            .contains("filename=\"é%22%0D%0Ax: y.bin\"")
    );

    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len((100 << 20) + 1).unwrap();
    assert!(client(&mock).upload_path(&huge).await.unwrap_err().to_string().contains("100 MiB"));
    assert_eq!(mock.request_count(), 1);
}

#[tokio::test]
async fn an_upload_to_minimax_gives_an_address_in_its_store() {
    let mock = mock([]);
    let upload = minimax(&mock).upload("clip.mp4", vec![7; 100]).await.unwrap();
    assert_eq!(
        (&*upload.file_url, &*mock.requests()[0].target),
        ("mm_file://4711", "/v1/files/upload")
    );
    let as_text = answering("/v1/files/upload", r#"{"file":{"file_id":"9"}}"#);
    assert_eq!(minimax(&as_text).upload("a", "b").await.unwrap().file_url, "mm_file://9");
}
