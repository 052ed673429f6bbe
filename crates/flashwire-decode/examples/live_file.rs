//! Shows a file while the model is still writing it through a tool call.
//!
//! The reply is made up here, and fed to the decoder in small chunks as a network would.

use std::{
    error::Error,
    io::{self, Write},
    thread,
    time::Duration,
};

use flashwire_decode::{MessageDecoder, ToolWatcher, partial_json::Growth};
use flashwire_protocol::{Block, Json, Message, StopReason};

fn main() -> Result<(), Box<dyn Error>> {
    let (mut decoder, mut watcher) = (MessageDecoder::new(), ToolWatcher::new());
    let mut out = io::stdout().lock();

    for chunk in reply()?.as_bytes().chunks(100) {
        thread::sleep(Duration::from_millis(20));
        decoder.push_slice(chunk);
        while decoder.advance()? {
            let Some(call) = watcher.observe(&decoder.event()) else { continue };
            for change in call.changes() {
                let Growth::Text(text) = change.growth else { continue };
                // The model's text must not be able to steer the terminal.
                let text = text.replace(|char: char| char.is_control() && char != '\n', " ");
                if change.path == "/content" {
                    write!(out, "{text}")?;
                } else if change.path == "/path" {
                    let line_end = if change.path.value().is_complete() { "\n\n" } else { "" };
                    write!(out, "{text}{line_end}")?;
                }
            }
        }
        out.flush()?;
    }

    // What was shown is a preview. Only the finished message says which calls may run.
    for call in decoder.finish()?.message.tool_calls() {
        writeln!(out, "\n{:?} is whole: {} bytes of input", call.name, call.input.as_str().len())?;
    }
    Ok(())
}

fn reply() -> Result<String, Box<dyn Error>> {
    let input: Json = r#"{
        "path": "src/main.rs",
        "content": "fn main() {\n    for name in [\"world\", \"世界\", \"🦀\"] {\n        println!(\"Hello, {name}!\");\n    }\n}\n"
    }"#
    .parse()?;
    let mut message = Message::new("example", "made-up");
    message.content.push(Block::tool_use("call_1", "write_file", input));
    message.stop_reason = Some(StopReason::ToolUse);
    Ok(message.to_events(4).iter().map(|event| event.to_frame()).collect())
}
