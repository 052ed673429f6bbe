//! A back end on axum that streams an answer to a browser. The key and the settings stay here.
//!
//! It calls itself once. With `--serve` it then stays up, and with `--live` it asks EvoLink.

#[expect(dead_code, reason = "other examples use the rest")]
mod common;
mod serving;

use std::convert::Infallible;
use std::error::Error;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use flashwire::transport::Transport;
use flashwire::{Client, MINIMAX_M3_1_FLASH, Request, http};
use futures_util::stream::unfold;
use http_body_util::BodyExt;
use serde_json::{Value, json};

/// Answers with JSON lines: any number with `text`, and then one with `done` or `error`. The page
/// needs that last line, since a stream that breaks off looks like one that has ended.
async fn chat(State(client): State<Client>, question: String) -> impl IntoResponse {
    let request =
        Request::new(MINIMAX_M3_1_FLASH).system("Be brief.").max_tokens(4096).user(question);
    let opened = client.stream(&request).await;
    // When the browser leaves, axum drops the body, and that ends the request.
    let lines = unfold(Some(opened), |state| async move {
        let mut stream = match state? {
            Ok(stream) => stream,
            Err(error) => return Some((last_line(Err(error)), None)),
        };
        while let Ok(Some(event)) = stream.next().await {
            if let Some(text) = event.text().map(|text| json!({ "text": text })) {
                return Some((line(&text), Some(Ok(stream))));
            }
        }
        Some((last_line(stream.finish().await.and_then(|reply| Ok(reply.answer()?))), None))
    });
    ([("content-type", "application/x-ndjson")], Body::from_stream(lines))
}

/// A visitor sees the kind of a failure, and not its words.
fn last_line(answer: Result<String, flashwire::Error>) -> Result<String, Infallible> {
    line(
        &answer.map_or_else(
            |error| json!({"error": error.kind().as_str()}),
            |_| json!({"done": true}),
        ),
    )
}

fn line(value: &Value) -> Result<String, Infallible> {
    Ok(format!("{value}\n"))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (client, _mock) = common::connect([])?;
    let app = Router::new().route("/", get(Html(PAGE))).route("/chat", post(chat));
    let url = serving::start(app.with_state(client)).await?;

    let question =
        http::Request::post(format!("{url}/chat")).body(bytes::Bytes::from("Hello!").into())?;
    let lines = Transport::new()?.send(question).await?.collect().await?.to_bytes();
    print!("{}", common::printable(str::from_utf8(&lines)?));
    serving::stay(&url).await;
    Ok(())
}

const PAGE: &str = r#"<!doctype html>
<meta charset="utf-8"><title>Chat</title>
<form><input name="question" aria-label="Question" size="60" autofocus> <button>Ask</button></form>
<p style="white-space: pre-wrap"></p>
<script>
document.forms[0].onsubmit = async (event) => {
  event.preventDefault();
  const answer = document.querySelector("p");
  answer.textContent = "";
  let rest = "", last = {};
  try {
    const response = await fetch("/chat", { method: "POST", body: event.target.question.value });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk; !(chunk = await reader.read()).done; ) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      for (const line of lines) answer.append((last = JSON.parse(line)).text ?? "");
    }
  } finally {
    if (!last.done) answer.append(` [not finished: ${last.error ?? "connection lost"}]`);
  }
};
</script>"#;
