//! Anthropic's SDKs through `flashwire relay`, with their own retries on.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use flashwire_mock::{Envelope, Failure, Mock, Reply};

use super::sdk::{Sdk, in_both_forms};
use super::servers::Running;
use super::{KEY, message_with_call, request};
use crate::shell::cargo;

const RELAY_KEY: &str = "relay-interop";

pub(super) async fn check(sdk: Sdk, mock: &Mock) -> Result<()> {
    let (_relay, url) = start(mock)?;
    sdk.builds_our_messages(&url, RELAY_KEY, mock).await?;
    let raised = sdk.send(&url, KEY, &[request("Hello!").stream(false)])?;
    ensure!(raised == ["AuthenticationError"], "the upstream's key gave {raised:?}");
    failures_raise_their_classes(sdk)
}

fn failures_raise_their_classes(sdk: Sdk) -> Result<()> {
    let in_stream = match sdk {
        Sdk::Python => "APIStatusError",
        Sdk::TypeScript => "APIError",
    };
    let in_200 = |failure: Failure| Reply::from(failure).status(200);
    let page = Failure::new(502, "Bad Gateway").envelope(Envelope::Html);
    let server = "InternalServerError";
    // The reply, the classes for a stream and for a plain call, and how often each is sent.
    let cases = [
        (Reply::error(400, "no such field"), ["BadRequestError"; 2], 1),
        (Reply::error(401, "bad key"), ["AuthenticationError"; 2], 1),
        (in_200(Failure::new(402, "insufficient balance")), ["PaymentRequiredError"; 2], 1),
        (Reply::error(403, "not yours"), ["PermissionDeniedError"; 2], 1),
        (Reply::error(404, "no such model"), ["NotFoundError"; 2], 1),
        (Reply::error(413, "too large"), ["ContentTooLargeError"; 2], 1),
        (Reply::error(429, "slow down"), ["RateLimitError"; 2], 3),
        (Reply::error(500, "try again"), [server; 2], 3),
        (Reply::default().fail_after(1, Failure::overloaded()), ["OverloadedError"; 2], 3),
        (page.into(), [server; 2], 1),
        (Reply::hang_up(), [server; 2], 1),
        (Reply::message(message_with_call()).stream(true).cut_after(900), [in_stream, server], 1),
    ];
    let replies = cases.clone().map(|(reply, ..)| reply.header("retry-after-ms", 1));
    let reply_to = move |prompt: String| replies[prompt.parse().unwrap_or(0)].clone();
    let mock = Mock::builder().key(KEY).respond(move |it| reply_to(it.prompt())).start()?;
    let (_relay, url) = start(&mock)?;

    let requests = Vec::from_iter((0..cases.len()).map(|case| request(&case.to_string())));
    let raised = sdk.send(&url, RELAY_KEY, &in_both_forms(&requests))?;
    for (case, ((_, classes, times), raised)) in cases.iter().zip(raised.chunks(2)).enumerate() {
        ensure!(raised == classes, "{sdk:?} raised {raised:?} in case {case}, not {classes:?}");
        let sent = mock.requests().iter().filter(|it| it.prompt() == case.to_string()).count();
        ensure!(sent == 2 * times, "{sdk:?} sent the two calls of case {case} {sent} times");
    }
    println!("ok: the {sdk:?} SDK raises its own class for {} failures", cases.len());
    Ok(())
}

fn start(upstream: &Mock) -> Result<(Running, String)> {
    let mut command = cargo("run --quiet --release -- relay --retries 0 --base-url");
    command.arg(upstream.url()).stdout(Stdio::piped());
    command.envs([("FLASHWIRE_API_KEY", KEY), ("FLASHWIRE_RELAY_KEY", RELAY_KEY)]);
    let mut relay = Running(command.spawn()?);
    let url = relay.0.stdout.take().and_then(|out| BufReader::new(out).lines().next());
    Ok((relay, url.context("the relay did not start")??))
}
