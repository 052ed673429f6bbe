//! Many streams at once, and many requests in a row.

use std::time::Duration;

use flashwire::{ErrorKind, Provider, Request};
use flashwire_mock::{Failure, Mock, Reply};
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

use crate::support::{client, client_of, hello, transport};

pub(crate) async fn until(holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            sleep(Duration::from_millis(2)).await;
        }
    };
    timeout(Duration::from_secs(30), waiting).await.expect("it never came to hold");
}

/// A size that the environment can raise, for the full run.
fn size(variable: &str, quick: usize) -> usize {
    std::env::var(variable).map_or(quick, |size| size.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn paced_tls_streams_run_at_once_beside_a_paused_reader() {
    let streams = size("FLASHWIRE_STREAMS", 200);
    for http2 in [false, true] {
        let mock = Mock::builder()
            .record(false)
            .tls()
            .http2(100)
            .reply(Reply::text("x".repeat(4 << 20)).delta_len(64));
        let mock = mock.respond(|sent| {
            Reply::text(sent.prompt()).delta_len(2).drip(Duration::from_millis(40))
        });
        let mock = mock.start().unwrap();
        let transport = transport(&mock).http2(http2).connect_timeout(Duration::from_secs(120));
        let client = client_of(Provider::custom(mock.url()), transport.build().unwrap());
        let paused = client.stream(&hello()).await.unwrap();

        // No stream is read to its end until all of them are open.
        let opening = (0..streams).map(|n| {
            let client = client.clone();
            tokio::spawn(async move {
                client.stream(&Request::new("m").user(format!("number {n}"))).await
            })
        });
        let opened = futures_util::future::join_all(opening).await;
        for (n, stream) in opened.into_iter().enumerate() {
            let reply = stream.unwrap().unwrap().finish().await.unwrap();
            assert_eq!((reply.text(), reply.attempts()), (format!("number {n}"), 1));
        }
        assert_eq!(paused.finish().await.unwrap().text().len(), 4 << 20);
        assert_eq!(mock.connections_opened() < streams / 10, http2);
    }
}

#[tokio::test]
async fn a_server_that_closes_idle_connections_fails_no_request() {
    let mock = Mock::builder().close_idle_after(Duration::from_millis(100)).start().unwrap();
    let client = client(&mock).with(|options| options.retries(0));
    for _ in 0..3 {
        client.send(&hello()).await.unwrap();
        until(|| mock.connections_open() == 0).await;
    }
    assert_eq!(mock.request_count(), 3);
}

/// The reply to the request whose prompt is `seed`, and the failure that it must end in.
fn fate(seed: u64) -> (Reply, Option<ErrorKind>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let good = Reply::text(format!("answer {seed}")).delta_len(random.usize(1..9));
    match random.u8(..20) {
        0 => (good.cut_after(random.usize(..500)), Some(ErrorKind::Truncated)),
        1 => (good.fail_after(4, Failure::overloaded()), Some(ErrorKind::Overloaded)),
        2 => (Reply::hang_up(), Some(ErrorKind::Connect)),
        3 => (Reply::error(500, "insufficient balance (1008)"), Some(ErrorKind::Quota)),
        4 => (Reply::error(429, "slow down"), Some(ErrorKind::RateLimit)),
        5 => (Reply::raw("data: {oops}\n\n"), Some(ErrorKind::Malformed)),
        6 => (good.stall_after(random.usize(..500)), Some(ErrorKind::Timeout)),
        7 => (good.drip(Duration::from_millis(1)), None),
        8 => (good.stream(false), None),
        _ => (good, None),
    }
}

#[tokio::test]
async fn a_soak_of_faults_and_cancellations_gives_no_wrong_result_and_leaves_nothing_behind() {
    let mock = Mock::builder()
        .record(false)
        .respond(|sent| fate(sent.prompt().parse().unwrap()).0)
        .start()
        .unwrap();
    let round = async |seeds: std::ops::Range<u64>| {
        let client = client(&mock);
        let impatient = client.with(|options| options.idle_timeout(Duration::from_millis(30)));
        let one = async |seed: u64| {
            let failure = fate(seed).1;
            let client = if failure == Some(ErrorKind::Timeout) { &impatient } else { &client };
            let mut random = fastrand::Rng::with_seed(!seed);
            let patience = if random.u8(..8) == 0 { random.u64(..4) } else { 60_000 };
            let request = Request::new("m").user(seed.to_string());
            match timeout(Duration::from_millis(patience), client.send(&request)).await {
                Ok(Ok(reply)) => {
                    assert_eq!((reply.text(), failure), (format!("answer {seed}"), None))
                }
                Ok(Err(error)) => assert_eq!(Some(error.kind()), failure, "seed {seed}: {error}"),
                Err(_) => assert!(patience < 4, "seed {seed} hung"),
            }
        };
        futures_util::stream::iter(seeds).for_each_concurrent(32, one).await;
        drop((client, impatient));
        let tasks = tokio::runtime::Handle::current().metrics();
        until(|| mock.connections_open() == 0 && tasks.num_alive_tasks() == 0).await;
        crate::allocations::live_on_this_thread()
    };
    let warm = round(0..500).await;
    let after = round(500..500 + size("FLASHWIRE_SOAK", 2000) as u64).await;
    assert!(after - warm < 128 * 1024, "{} bytes were left behind", after - warm);
}
