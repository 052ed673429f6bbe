//! Row 17: what `flashwire relay` takes to meter a call, and nginx to pass it on unread.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use flashwire::Request;
use flashwire_bench::inputs::{self, SMALL_DELTAS};
use published_clients::{KEY, QUESTION};

use super::clients::Place;
use super::wrappers::Binary;
use crate::clients;
use crate::line::{Line, Target};
use crate::loopback::{ANSWER, Play, Server, text_script};
use crate::options::Options;
use crate::race::{Race, Role, check};

pub fn costs(options: &Options) -> Result<Vec<Line>> {
    const SHORT: usize = 10;

    let (binary, runtime) = (Binary::build()?, Place::CurrentThread.runtime()?);
    let history = Request::from_json(&inputs::history(200_000))?;
    let burst = |deltas| (Play::Burst { deltas }, text_script(deltas).words());
    let plain = (Play::Plain { least: 200_000 }, ANSWER.to_owned());
    // The work, the reply, the request, the calls of a lap, what a call counts as, and the target.
    let cases = [
        (
            "an event of a burst",
            burst(SMALL_DELTAS),
            clients::request(QUESTION),
            5,
            SMALL_DELTAS,
            1.0,
        ),
        ("200 KB with a short stream", burst(SHORT), history.clone().stream(true), 500, 1, 1.25),
        ("200 KB with a plain reply", plain, history.stream(false), 500, 1, 1.25),
    ];
    let mut lines = Vec::new();
    for (work, (play, want), request, calls, per_call, target) in cases {
        let server = Server::start(play)?;
        let upstream = server.url(false);
        let mut race = Race::new(options, format!("Relay, {work}"), calls * per_call);
        for (role, name, proxy) in [
            (Role::Ours, "Flashwire", Proxy::relay(&binary, &upstream)?),
            (Role::Floor, "nginx", Proxy::nginx(&binary, &upstream)?),
        ] {
            let client = clients::connect(&format!("http://127.0.0.1:{}", proxy.port))?;
            let (runtime, request, want) = (&runtime, &request, &want);
            race.add(role, name, move |lap| {
                let call = |_| check(runtime.block_on(client.send(request))?.answer()? == *want);
                lap.time_of(proxy.process.id(), || (0..calls).try_for_each(call))
            });
        }
        lines.extend(Line::timed(&race.run()?, Target::OfFloor(target)));
    }
    Ok(lines)
}

struct Proxy {
    process: Child,
    port: u16,
}

impl Proxy {
    fn relay(binary: &Binary, upstream: &str) -> Result<Self> {
        let (port, mut command) = (free_port()?, Command::new(&binary.path));
        command.args(["relay", "--ledger", "ledger.jsonl", "--base-url", upstream]);
        command.args(["--port", &port.to_string()]).current_dir(&binary.folder);
        Self::start(command.envs([("FLASHWIRE_API_KEY", KEY), ("FLASHWIRE_RELAY_KEY", KEY)]), port)
    }

    fn nginx(binary: &Binary, upstream: &str) -> Result<Self> {
        let port = free_port()?;
        let settings = include_str!("nginx.conf")
            .replace("PORT", &port.to_string())
            .replace("UPSTREAM", upstream.trim_start_matches("http://"));
        fs::write(binary.folder.path().join("nginx.conf"), settings)?;
        let mut command = Command::new("nginx");
        command.args(["-e", "error.log", "-c", "nginx.conf", "-p", "."]);
        Self::start(command.current_dir(&binary.folder), port)
    }

    fn start(command: &mut Command, port: u16) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let process = command.stdout(Stdio::null()).spawn();
        let proxy =
            Self { process: process.with_context(|| format!("cannot start {name}"))?, port };
        for _ in 0..500 {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return Ok(proxy);
            }
            sleep(Duration::from_millis(20));
        }
        bail!("{name} does not listen")
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
