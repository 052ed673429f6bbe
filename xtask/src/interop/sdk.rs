//! Anthropic's SDKs: they must build the messages that Flashwire builds.

use anyhow::{Result, ensure};
use flashwire::protocol::{ErrorReply, EventWriter, StopReason, Tool, Usage};
use flashwire::{Block, Client, ErrorKind, Message, Request};
use flashwire_mock::{Mock, Reply};
use serde_json::json;

use super::languages::python;
use super::{KEY, request};
use crate::shell::{Run, command};

#[derive(Clone, Copy, Debug)]
pub(super) enum Sdk {
    Python,
    TypeScript,
}

impl Sdk {
    /// For each request, the message as JSON, or the class of the error.
    pub(super) fn send(self, url: &str, key: &str, requests: &[Request]) -> Result<Vec<String>> {
        let mut script = match self {
            Self::Python => python("xtask/interop/official_sdk.py"),
            Self::TypeScript => command("node", "xtask/interop/typescript/target/official_sdk.js"),
        };
        let printed = script.args([url, key]).args(requests.iter().map(Request::to_json)).read()?;
        ensure!(printed.lines().count() == requests.len(), "{self:?} printed {printed}");
        Ok(printed.lines().map(str::to_owned).collect())
    }

    /// The SDK asks at `url`, and Flashwire asks the `mock` itself.
    pub(super) async fn builds_our_messages(self, url: &str, key: &str, mock: &Mock) -> Result<()> {
        let client = Client::builder().base_url(mock.url()).key(KEY).build()?;
        let city = json!({"city": {"type": "string"}});
        let schema = json!({"type": "object", "properties": city, "required": ["city"]});
        let requests = in_both_forms(&[
            request("Hello!"),
            request("Hello!").max_tokens(3),
            request("call"),
            request("wide"),
            request("Is it cold?").tool(Tool::new("weather", "The weather", schema)),
        ]);
        for (request, theirs) in requests.iter().zip(self.send(url, key, &requests)?) {
            let ours = without_ids(client.send(request).await?.into_message());
            let theirs = without_ids(Message::from_json(&theirs)?);
            ensure!(ours == theirs, "Flashwire built {ours:#?}\nand {self:?} {theirs:#?}");
        }
        println!("ok: the {self:?} SDK builds the same {} messages at {url}", requests.len());
        Ok(())
    }

    pub(super) async fn reads_what_the_writer_wrote(self) -> Result<()> {
        let mock = Mock::builder().respond(|received| {
            Reply::raw(random_steps(received.prompt().parse().unwrap_or(0)).take())
        });
        let mock = mock.start()?;
        let client = Client::builder().base_url(mock.url()).key(KEY).build()?;
        let client = client.with(|options| options.retries(0));
        let requests = Vec::from_iter((0..200).map(|it| request(&it.to_string()).stream(true)));
        for (request, theirs) in requests.iter().zip(self.send(mock.url(), KEY, &requests)?) {
            match (client.send(request).await, Message::from_json(&theirs)) {
                (Ok(ours), Ok(theirs)) if *ours == theirs => {}
                (Err(ours), Err(_)) if ours.kind() == ErrorKind::Overloaded => {}
                (ours, _) => anyhow::bail!("Flashwire read {ours:#?}\nand {self:?} {theirs}"),
            }
        }
        println!("ok: the {self:?} SDK reads {} streams of random steps", requests.len());
        Ok(())
    }
}

pub(super) fn in_both_forms(requests: &[Request]) -> Vec<Request> {
    requests.iter().flat_map(|it| [true, false].map(|on| it.clone().stream(on))).collect()
}

fn random_steps(seed: u64) -> EventWriter {
    let (mut random, mut writer) = (fastrand::Rng::with_seed(seed), EventWriter::new("id", "m"));
    for step in 0..random.u8(..16) {
        let text = ["a", " \"b\"\n\n", "雪\r🦀", "data: \0\u{2028}", ""][random.usize(..5)];
        match random.u8(..40) {
            0 => writer.fail(&ErrorReply::new(ErrorKind::Overloaded, "busy")),
            1..4 => writer.start(&Usage::new(3, 0)),
            4..8 => writer.ping(),
            8..12 => writer.signature("seal"),
            12..15 => writer.block(&Block::text(text)),
            15..18 => writer.call(&step.to_string(), "tool"),
            18..22 => {
                writer.call(&step.to_string(), "tool");
                for piece in json!({ "text": text }).to_string().chars() {
                    // It is refused only after a failure.
                    _ = writer.input(&piece.to_string());
                }
            }
            22..30 => writer.thinking(text),
            _ => writer.text(text),
        }
    }
    writer.finish(StopReason::EndTurn, &Usage::new(3, 4));
    writer
}

/// The mock numbers each message and call that it makes up.
fn without_ids(mut message: Message) -> Message {
    message.id.clear();
    for block in &mut message.content {
        if let Block::ToolUse(call) = block {
            call.id.clear();
        }
    }
    message
}
