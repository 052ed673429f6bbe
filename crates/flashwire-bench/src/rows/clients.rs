//! Rows 8 to 11: whole clients, plain and over TLS. The targets are for plain HTTP.

use std::mem;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use flashwire::Block;
use flashwire::protocol::{Data, Source};
use flashwire_bench::inputs::{Layout, SMALL_DELTAS};
use published_clients::QUESTION;
use tokio::runtime::{self, Runtime};

use super::linear::{Work, tenfold};
use crate::clients::{self, ENTRANTS, Entrant};
use crate::line::{Line, Target, Unit};
use crate::loopback::{ANSWER, Play, Server, text_script};
use crate::options::Options;
use crate::race::{Race, Results, Role, check};

pub fn burst(options: &Options) -> Result<Vec<Line>> {
    let server = Server::start(Play::Burst { deltas: SMALL_DELTAS })?;
    let mut lines = Vec::new();
    for &(suffix, tls) in schemes(options) {
        for (place, target) in Place::ALL.into_iter().zip([12.0, 20.0, 35.0]) {
            let case = format!("Client, burst, {}{suffix}", place.name());
            let results = streams(options, case, place, &server.url(tls), SMALL_DELTAS)?;
            let Some(line) = Line::timed(&results, plain_only(Target::Better(target), tls)) else {
                continue;
            };
            let hand_made = results.best(Role::Other).filter(|_| !tls).map(|it| Line {
                work: format!("{}, against the hand-made one", line.work),
                peer: Some((it.name.clone(), it.nanos())),
                target: Target::Better(2.0),
                ..line.clone()
            });
            lines.extend([line].into_iter().chain(hand_made));
        }
    }
    let runtime = Place::CurrentThread.runtime()?;
    lines.extend(tenfold(options, "client, burst", |times| {
        let deltas = SMALL_DELTAS * times;
        let server = Server::start(Play::Burst { deltas })?;
        let mut work =
            stream(ENTRANTS[0], Place::CurrentThread, &runtime, &server.url(false), deltas)?;
        Ok(Box::new(move |lap| {
            let _running = &server;
            work(lap)
        }))
    })?);
    Ok(lines)
}

pub fn paced(options: &Options) -> Result<Vec<Line>> {
    const DELTAS: usize = 300;
    let server =
        Server::start(Play::Paced { deltas: DELTAS, gap: Duration::from_micros(300), crowd: 1 })?;
    let mut lines = Vec::new();
    for &(suffix, tls) in schemes(options) {
        for place in Place::ALL {
            let case = format!("Client, paced, {}{suffix}", place.name());
            let results = streams(options, case, place, &server.url(tls), DELTAS)?;
            lines.extend(Line::timed(&results, plain_only(Target::OfFloor(1.1), tls)));
        }
    }
    Ok(lines)
}

pub fn small_request(options: &Options) -> Result<Vec<Line>> {
    const REQUESTS: usize = 1000;
    let server = Server::start(Play::Plain { least: QUESTION.len() as u64 })?;
    let mut lines = Vec::new();
    for &(suffix, tls) in schemes(options) {
        let runtime = &Place::CurrentThread.runtime()?;
        let mut race = Race::new(options, format!("Small plain request{suffix}"), REQUESTS);
        for entrant in ENTRANTS {
            let client = entrant.connect(&server.url(tls))?;
            race.add(entrant.role, entrant.name, move |lap| {
                lap.time(|| {
                    runtime.block_on(async {
                        for _ in 0..REQUESTS {
                            check(client.ask(QUESTION.into()).await?.contains(ANSWER))?;
                        }
                        Ok(())
                    })
                })
            });
        }
        lines.extend(Line::timed(&race.run()?, plain_only(Target::BetterAboveFloor(2.0), tls)));
    }
    Ok(lines)
}

pub fn large_request(options: &Options) -> Result<Vec<Line>> {
    let mut file = vec![0; 30_000_000];
    fastrand::Rng::with_seed(6).fill(&mut file);
    let file = Bytes::from(file);
    let base64 = &Data::from_bytes(file.clone()).to_text().into_owned();
    let server = Server::start(Play::Plain { least: base64.len() as u64 })?;
    let mut lines = Vec::new();
    for &(suffix, tls) in schemes(options) {
        let runtime = &Place::CurrentThread.runtime()?;
        let mut race = Race::new(options, format!("Sending 40 MB of base64{suffix}"), 1);
        // claudius refuses a message of over 1 MB.
        for entrant in ENTRANTS.into_iter().filter(|entrant| entrant.name != "claudius") {
            let client = entrant.connect(&server.url(tls))?;
            race.add(entrant.role, entrant.name, move |lap| {
                let callers_copy = base64.clone();
                check(lap.time(|| runtime.block_on(client.show(callers_copy)))?.contains(ANSWER))
            });
        }
        let (client, file) = (clients::connect(&server.url(tls))?, &file);
        race.add(Role::Variant, "flashwire, encoding as it sends", move |lap| {
            let video = Block::video(Source::base64("video/mp4", Data::from_bytes(file.clone())));
            let request = clients::request(video).stream(false);
            check(lap.time(|| runtime.block_on(client.send(&request)))?.answer()? == ANSWER)
        });

        let results = race.run()?;
        let Some(line) = Line::timed(&results, plain_only(Target::OfFloor(1.1), tls)) else {
            continue;
        };
        lines.push(line.clone());
        if let Some(variant) = results.best(Role::Variant).filter(|_| !tls) {
            let work = "The same from the file's 30 MB, encoded while sending".to_owned();
            lines.push(Line { work, ours: variant.nanos(), target: Target::Unset, ..line });
            lines.push(extra_memory(&results));
        }
    }
    Ok(lines)
}

/// Where the caller's future runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    CurrentThread,
    Spawned,
    /// The thread that blocks on a multi-thread runtime, as under `#[tokio::main]`.
    Main,
}

impl Place {
    const ALL: [Self; 3] = [Self::CurrentThread, Self::Spawned, Self::Main];

    pub fn runtime(self) -> Result<Runtime> {
        Ok(match self {
            Self::CurrentThread => runtime::Builder::new_current_thread().enable_all().build()?,
            Self::Spawned | Self::Main => Runtime::new()?,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::CurrentThread => "current-thread runtime",
            Self::Spawned => "spawned task",
            Self::Main => "plain tokio::main",
        }
    }
}

fn streams(
    options: &Options,
    case: String,
    place: Place,
    url: &str,
    deltas: usize,
) -> Result<Results> {
    let runtime = place.runtime()?;
    let mut race = Race::new(options, case, deltas);
    (race.rounds, race.rival_rounds) = (race.rounds * 2 + 1, 3);
    for entrant in ENTRANTS {
        race.add(entrant.role, entrant.name, stream(entrant, place, &runtime, url, deltas)?);
    }
    race.run()
}

/// The work of reading one stream of `deltas` from `url`.
pub fn stream<'a>(
    entrant: Entrant,
    place: Place,
    runtime: &'a Runtime,
    url: &str,
    deltas: usize,
) -> Result<Work<'a>> {
    let (client, script) = (entrant.connect(url)?, text_script(deltas));
    let want = match entrant.role {
        Role::Floor => String::from_utf8(script.wire(Layout::Compact).body.into())?,
        _ => script.words(),
    };
    Ok(Box::new(move |lap| {
        lap.expect_text(&want, |sink| {
            if place != Place::Spawned {
                return runtime.block_on(client.stream(&mut |text| sink.take(text)));
            }
            let (client, mut moved) = (client.clone(), mem::take(sink));
            let task = runtime.spawn(async move {
                let read = client.stream(&mut |text| moved.take(text)).await;
                read.map(|()| moved)
            });
            *sink = runtime.block_on(task)??;
            Ok(())
        })
    }))
}

fn extra_memory(results: &Results) -> Line {
    let of =
        |roles: &'static [Role]| results.standings.iter().filter(|it| roles.contains(&it.role));
    let ours = of(&[Role::Ours, Role::Variant]).map(|it| it.heap.peak).max().unwrap_or(0);
    let peer = of(&[Role::Peer]).min_by_key(|it| it.heap.peak);
    Line {
        peer: peer.map(|it| (it.name.clone(), it.heap.peak as f64)),
        ..Line::new(
            "Memory beyond the caller's copy",
            Unit::Bytes,
            ours as f64,
            Target::AtMost(4.0 * MIB),
        )
    }
}

fn schemes(options: &Options) -> &'static [(&'static str, bool)] {
    if options.quick { &[("", false)] } else { &[("", false), (", TLS", true)] }
}

fn plain_only(target: Target, tls: bool) -> Target {
    if tls { Target::Unset } else { target }
}

pub const MIB: f64 = 1024.0 * 1024.0;
