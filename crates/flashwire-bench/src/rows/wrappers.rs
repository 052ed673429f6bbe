//! That each convenience costs at most twice the path that it wraps, which stands as its floor.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flashwire::decode::MessageDecoder;
use flashwire::protocol::Tool;
use flashwire::{Conversation, Message, Request, Tools, blocking};
use flashwire_bench::inputs::{self, HISTORY_BYTES, Layout, ReplySummary, SMALL_DELTAS, Script};
use futures_util::TryStreamExt;
use published_clients::{KEY, QUESTION};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::clients::{Place, stream};
use crate::clients::{self, ENTRANTS};
use crate::line::{Line, Target};
use crate::loopback::{Play, Server, text_script};
use crate::options::Options;
use crate::race::{Lap, Race, Role, check};

const TWICE: Target = Target::OfFloor(2.0);

pub fn costs(options: &Options) -> Result<Vec<Line>> {
    let binary = Binary::build()?;
    let mut lines = streams(options, &binary)?;
    lines.extend(decode(options, &binary)?);
    lines.extend(tool_loop(options)?);
    Ok(lines)
}

fn streams(options: &Options, binary: &Binary) -> Result<Vec<Line>> {
    let server = Server::start(Play::Burst { deltas: SMALL_DELTAS })?;
    let (url, want) = (server.url(false), text_script(SMALL_DELTAS).words());
    let runtime = Place::CurrentThread.runtime()?;
    let (client, request) = (clients::connect(&url)?, clients::request(QUESTION));
    let blocking = blocking::Client::new(clients::connect(&url)?)?;

    let mut lines = Vec::new();
    let mut measure = |case: &str, work: &dyn Fn(&mut Lap) -> Result<()>| -> Result<()> {
        let mut race = Race::new(options, case, SMALL_DELTAS);
        race.add(Role::Ours, "wrapper", work);
        let wrapped = stream(ENTRANTS[0], Place::CurrentThread, &runtime, &url, SMALL_DELTAS)?;
        race.add(Role::Floor, "borrowed events", wrapped);
        lines.extend(Line::timed(&race.run()?, TWICE));
        Ok(())
    };
    measure("Owned Stream of events", &|lap| {
        lap.expect_text(&want, |sink| {
            runtime.block_on(async {
                let mut events = client.stream(&request).await?.into_events();
                while let Some(event) = events.try_next().await? {
                    sink.take(event.text().unwrap_or_default());
                }
                Ok(())
            })
        })
    })?;
    measure("Blocking client", &|lap| {
        lap.expect_text(&want, |sink| {
            let mut stream = blocking.stream(&request)?;
            while let Some(event) = stream.next()? {
                sink.take(event.text().unwrap_or_default());
            }
            Ok(())
        })
    })?;
    measure("Command line: ask, start-up included", &|lap| {
        check(
            binary.run(lap, &["ask", QUESTION, "--base-url", &url])?.trim_end() == want.trim_end(),
        )
    })?;
    Ok(lines)
}

fn decode(options: &Options, binary: &Binary) -> Result<Option<Line>> {
    let script = Script::small(4 * SMALL_DELTAS);
    let (wire, want) = (script.wire(Layout::Compact), script.outcome());
    let path = binary.folder.path().join("reply.sse");
    fs::write(&path, &wire.body)?;
    let is_right = |json: String| check(ReplySummary::from(&Message::from_json(&json)?) == want);

    let mut race = Race::new(options, "Command line: decode, a 50 MB file", wire.events());
    race.add(Role::Ours, "wrapper", |lap| is_right(binary.run(lap, &["decode", "reply.sse"])?));
    race.add(Role::Floor, "read, decode and write", |lap| {
        is_right(lap.time(|| decode_file(&path))?)
    });
    Ok(Line::timed(&race.run()?, Target::OfFloor(1.5)))
}

fn decode_file(path: &Path) -> Result<String> {
    let (mut file, mut buffer) = (File::open(path)?, vec![0; 64 << 10]);
    let mut decoder = MessageDecoder::new();
    while let len @ 1.. = file.read(&mut buffer)? {
        decoder.push_slice(&buffer[..len]);
        while decoder.advance()? {}
    }
    Ok(decoder.finish()?.message.to_json())
}

fn tool_loop(options: &Options) -> Result<Option<Line>> {
    const TURNS: usize = 10;
    let server = Server::start(Play::Call)?;
    let (client, runtime) =
        (clients::connect(&server.url(false))?, Place::CurrentThread.runtime()?);
    let request = Request::from_json(&inputs::history(HISTORY_BYTES))?;
    let clock = Tool::new("clock", "The time", json!({"type": "object"}));
    let tools = Tools::new().add_raw(clock, |_| async { "noon" });

    let mut race = Race::new(options, "Tool loop, a turn on a 4 MB history", TURNS);
    race.add(Role::Ours, "wrapper", |lap| {
        let mut conversation = Conversation::new(request.clone())?;
        let outcome = lap.time(|| {
            runtime.block_on(client.run(&mut conversation, &tools).max_turns(TURNS).into_future())
        })?;
        let added = &conversation.turns()[request.messages.len()..];
        let answered = added.iter().filter(|turn| turn.to_json().contains("noon")).count();
        check(
            outcome.answer().is_err() && added.len().div_ceil(2) == TURNS && answered >= TURNS - 1,
        )
    });
    race.add(Role::Floor, "send", |lap| {
        let send = |_| check(runtime.block_on(client.send(&request))?.tool_calls().count() == 1);
        lap.time(|| (0..TURNS).try_for_each(send))
    });
    Ok(Line::timed(&race.run()?, TWICE))
}

/// The `flashwire` binary, and a folder for it to work in.
pub(super) struct Binary {
    pub(super) path: PathBuf,
    pub(super) folder: TempDir,
}

impl Binary {
    pub(super) fn build() -> Result<Self> {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
        cargo.args([
            "build",
            "--release",
            "--bin",
            "flashwire",
            "--message-format=json-render-diagnostics",
        ]);
        let output = cargo.output().context("cannot run cargo")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        let path = messages
            .flatten()
            .find_map(|message| message["executable"].as_str().map(PathBuf::from));
        Ok(Self { path: path.context("cargo named no binary")?, folder: TempDir::new()? })
    }

    /// Times one run, and gives its stdout, which goes to a file.
    fn run(&self, lap: &mut Lap, args: &[&str]) -> Result<String> {
        let stdout = self.folder.path().join("stdout");
        let mut command = Command::new(&self.path);
        command
            .args(args)
            .current_dir(&self.folder)
            .env("FLASHWIRE_API_KEY", KEY)
            .stdout(File::create(&stdout)?);
        let output = lap.time(|| command.output())?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(fs::read_to_string(stdout)?)
    }
}
