//! An agent that answers a question by reading the files under the current folder.
//!
//! `cargo run --example file_agent -- [--live] [QUESTION]`

mod common;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs, io};

use flashwire::{Conversation, Effort, MINIMAX_M3_1_FLASH, RunEvent, Tools};
use flashwire_mock::Reply;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::task::spawn_blocking;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (client, _mock) = common::connect([
        Reply::tool_call("list", json!({"path": "."})),
        Reply::tool_call("read", json!({"path": "Cargo.toml"})),
        Reply::text("It has a Cargo.toml, so it is a Rust project."),
    ])?;
    let tools = Tools::new()
        .add("list", "Lists a folder", |at: Place| async { spawn_blocking(|| list(at)).await? })
        .add("read", "Reads a text file", |at: Place| async { spawn_blocking(|| read(at)).await? });

    let question = common::argument().unwrap_or_else(|| "What is this project?".to_owned());
    let request = client.provider().request(MINIMAX_M3_1_FLASH).effort(Effort::Low).user(question);
    let mut conversation = Conversation::new(request)?;
    let run = client.run(&mut conversation, &tools).on_event(|event| {
        if let RunEvent::CallFinished(call, output) = event {
            let ending = if output.is_error() { "failed" } else { "done" };
            eprintln!("{}", common::printable(&format!("{} {}: {ending}", call.name, call.input)));
        }
    });
    println!("{}", common::printable(&run.await?.answer()?));
    eprintln!("{} tokens", conversation.usage().total_tokens());
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// Relative to the project's root, which is `.`.
    path: PathBuf,
}

impl Place {
    /// The model chooses the path, so keep it inside the project and away from files like `.env`.
    fn resolve(&self) -> io::Result<PathBuf> {
        let path = self.path.canonicalize()?;
        match path.strip_prefix(env::current_dir()?.canonicalize()?) {
            Ok(inner) if !inner.iter().any(|name| name.as_encoded_bytes().starts_with(b".")) => {
                Ok(path)
            }
            _ => Err(io::Error::other("that is hidden, or outside the project")),
        }
    }
}

fn list(folder: Place) -> io::Result<String> {
    let entries = fs::read_dir(folder.resolve()?)?;
    entries.map(|entry| Ok(format!("{}\n", entry?.file_name().display()))).collect()
}

fn read(file: Place) -> io::Result<String> {
    let path = file.resolve()?;
    match fs::metadata(&path)?.len() {
        ..=100_000 => fs::read_to_string(path),
        bytes => Err(io::Error::other(format!("at {bytes} bytes, that is too long to read"))),
    }
}
