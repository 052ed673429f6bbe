//! A gateway on axum that hides a word in the answer's text while it streams, even where the word
//! is split between deltas.
//!
//! It calls itself once. With `--serve` it then stays up, and with `--live` it forwards to EvoLink.

#[expect(dead_code, reason = "other examples use the rest")]
mod common;
mod serving;

use std::convert::Infallible;
use std::error::Error as StdError;
use std::mem;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::post};
use flashwire::protocol::{BlockDelta, Delta, ErrorReply, EventWriter, OutOfOrder, Piece};
use flashwire::{
    Client, Error, ErrorKind, Event, MINIMAX_M3_1_FLASH, MessageStream, Request, relay,
};
use flashwire_mock::Reply;
use futures_util::stream::unfold;

const SECRET: &str = "Bluebird";

async fn messages(State(client): State<Client>, body: String) -> Response {
    let request = match Request::from_json(&body) {
        Ok(request) if request.stream == Some(true) => request,
        Ok(_) => return refuse("this gateway only streams"),
        Err(error) => return refuse(&error.to_string()),
    };
    let stream = match client.stream(&request).await {
        Ok(stream) => stream,
        Err(error) => return client.relay_failure(&error).into_response(),
    };
    let (writer, held, index) = Default::default();
    let redactor = Redactor { client, stream, writer, held, index };
    let frames = unfold(Some(redactor), |redactor| async move {
        let mut redactor = redactor?;
        let goes_on = redactor.step().await.unwrap_or_else(|failure| {
            redactor.writer.fail(&failure);
            false
        });
        Some((Ok::<_, Infallible>(redactor.writer.take()), goes_on.then_some(redactor)))
    });
    ([("content-type", "text/event-stream")], Body::from_stream(frames)).into_response()
}

fn refuse(problem: &str) -> Response {
    relay::failure(&Error::new(ErrorKind::InvalidRequest, problem)).into_response()
}

struct Redactor {
    client: Client,
    stream: MessageStream,
    writer: EventWriter,
    /// The end of the text so far, if that could be the start of the secret.
    held: String,
    /// The block that it belongs to.
    index: u64,
}

impl Redactor {
    /// Passes one event on, and says whether there may be more.
    async fn step(&mut self) -> Result<bool, ErrorReply> {
        let Self { client, stream, writer, held, index } = self;
        let next = stream.next().await.map_err(|error| client.error_reply(&error))?;
        let goes_on = next.is_some();
        let event = next.unwrap_or(Event::MessageStop(Default::default()));
        let out_of_order = |why: OutOfOrder| ErrorReply::new(ErrorKind::Malformed, why.to_string());

        let ends_the_text = match &event {
            Event::BlockStop(stop) => stop.index == *index,
            Event::MessageDelta(_) | Event::MessageStop(_) => true,
            _ => event.text().is_some() && event.index() != Some(*index),
        };
        if ends_the_text && !held.is_empty() {
            let rest = BlockDelta::new(*index, Delta::Text(Piece::new(mem::take(held))));
            writer.forward(&Event::BlockDelta(rest)).map_err(out_of_order)?;
        }
        if event.text().is_some() {
            *index = event.index().unwrap_or(0);
        }
        writer.rewrite(&event, |text| redact(held, text).into()).map_err(out_of_order)?;
        Ok(goes_on)
    }
}

/// Adds `text` to what is held, and takes out all that can go on now.
fn redact(held: &mut String, text: &str) -> String {
    let mut clean = (mem::take(held) + text).replace(SECRET, "[hidden]");
    let begun = (1..SECRET.len()).rfind(|length| clean.ends_with(&SECRET[..*length]));
    *held = clean.split_off(clean.len() - begun.unwrap_or(0));
    clean
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn StdError>> {
    let script = Reply::text("Project Bluebird ships in May, in Blue").delta_len(3);
    let (upstream, _mock) = common::connect([script])?;
    let url =
        serving::start(Router::new().route("/v1/messages", post(messages)).with_state(upstream))
            .await?;

    let caller = Client::builder().base_url(&url).key("none").build()?;
    let question = Request::new(MINIMAX_M3_1_FLASH).user("Say that Project Bluebird ships in May.");
    println!("{}", common::printable(&caller.send(&question).await?.answer()?));
    serving::stay(&url).await;
    Ok(())
}
