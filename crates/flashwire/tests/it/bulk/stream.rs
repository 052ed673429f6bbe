use std::cell::Cell;
use std::time::Duration;

use flashwire::bulk::{Bulk, Halt};
use flashwire::{ErrorKind, Pacer, Provider, Request};
use flashwire_mock::{Mock, Reply};
use futures_util::{Stream, StreamExt, stream};
use tokio::time::sleep;

use super::{bulk, client, echo, prompts, too_fast};

fn items(count: usize) -> impl Stream<Item = (usize, Request)> {
    stream::iter((0..count).map(|n| (n, Request::new("model").max_tokens(99).user(n.to_string()))))
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(Duration::from_millis(2)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_id_gets_its_own_answer() {
    let mock = echo();
    let results = tokio::spawn(bulk(&mock).concurrency(16).send(items(300)).collect::<Vec<_>>());
    let mut answers: Vec<_> =
        results.await.unwrap().into_iter().map(|(id, reply)| (id, reply.unwrap().text())).collect();
    answers.sort();
    assert_eq!(answers, (0..300).map(|n| (n, n.to_string())).collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn items_pass_the_pacer_in_order() {
    let mock = echo();
    let client =
        client(Provider::evolink(), &mock).with(|options| options.pacer(Pacer::new().in_flight(1)));
    assert_eq!(Bulk::new(&client).concurrency(200).send(items(200)).count().await, 200);
    assert_eq!(prompts(&mock), (0..200).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_slow_reader_holds_back_new_items_but_not_those_in_flight() {
    let (mock, taken) = (echo(), Cell::new(0));
    let mut results =
        bulk(&mock).concurrency(4).send(items(100).inspect(|_| taken.set(taken.get() + 1)));
    results.next().await.unwrap().1.unwrap();
    until(|| mock.request_count() == 4).await;
    assert_eq!(taken.get(), 4);
    results.next().await.unwrap().1.unwrap();
    assert_eq!(taken.get(), 5);
}

#[tokio::test]
async fn rate_limits_do_not_count_against_the_retries() {
    let mock = Mock::builder().script([too_fast(), too_fast(), too_fast()]).start().unwrap();
    let results: Vec<_> = bulk(&mock).send(items(1)).collect().await;
    assert!(matches!(results[..], [(0, Ok(_))]));
}

#[tokio::test]
async fn items_that_are_always_refused_starve_no_other_and_end_with_the_patience() {
    let respond = |prompt: String| {
        if prompt == "0" || prompt == "1" { too_fast() } else { Reply::text(prompt) }
    };
    let mock = Mock::builder().respond(move |received| respond(received.prompt())).start().unwrap();
    let bulk = bulk(&mock).patience(Duration::from_secs(2));
    let results = bulk.send(items(30)).map(|(id, result)| (id < 2, result.is_ok()));
    let want = [vec![(false, true); 28], vec![(true, false); 2]].concat();
    assert_eq!(results.collect::<Vec<_>>().await, want);
    assert!(matches!(bulk.halt(), Some(Halt::NoSuccess(..))));
}

#[tokio::test]
async fn a_long_reply_is_not_a_lack_of_success() {
    let slow = Reply::text("late").delay(Duration::from_millis(200));
    let mock = Mock::builder().script([Reply::error(400, "no"), slow]).start().unwrap();
    let bulk = bulk(&mock).patience(Duration::from_millis(50));
    assert_eq!(bulk.send(items(3)).count().await, 3);
    assert!(bulk.halt().is_none());
}

#[tokio::test]
async fn a_fatal_error_lets_those_in_flight_finish_and_starts_no_retry() {
    for (status, kind) in [(402, ErrorKind::Quota), (401, ErrorKind::Authentication)] {
        let respond = move |prompt: &str| match prompt {
            "0" => Reply::text("late").delay(Duration::from_millis(200)),
            "1" => Reply::error(500, "oops").header("retry-after", 50),
            _ => Reply::error(status, "no").delay(Duration::from_millis(50)),
        };
        let mock =
            Mock::builder().respond(move |received| respond(&received.prompt())).start().unwrap();
        let client = client(Provider::evolink(), &mock).with(|options| options.retries(5));
        let bulk = Bulk::new(&client).concurrency(3);
        let mut results: Vec<_> = bulk.send(items(50)).collect().await;
        results.sort_by_key(|(id, _)| *id);
        let kinds: Vec<_> =
            results.into_iter().map(|(_, result)| result.err().map(|error| error.kind())).collect();
        assert_eq!(kinds[..3], [None, Some(ErrorKind::Server), Some(kind)]);
        assert_eq!(prompts(&mock).iter().filter(|prompt| *prompt == "1").count(), 1);
        // On a busy machine, the first reply may make room for one more before the failure comes.
        assert!(
            kinds.len() <= 4
                && matches!(bulk.halt(), Some(Halt::Fatal(error)) if error.kind() == kind)
        );
    }
}

#[tokio::test]
async fn a_stop_hands_back_the_items_that_wait_and_wakes_an_idle_reader() {
    let mock = echo();
    let client = client(Provider::evolink(), &mock);
    let bulk =
        Bulk::new(&client.with(|options| options.pacer(Pacer::new().requests_per_minute(1))));
    let mut results = bulk.send(items(3).chain(stream::pending()));
    assert!(matches!(results.next().await, Some((0, Ok(_)))));
    let idle = tokio::spawn(bulk.send(stream::pending::<((), Request)>()).count());
    tokio::task::yield_now().await;

    bulk.stop();
    let unsent =
        results.map(|(_, result)| result.unwrap_err().delivery() == flashwire::Delivery::NotSent);
    assert_eq!(unsent.collect::<Vec<_>>().await, [true, true]);
    assert_eq!((idle.await.unwrap(), mock.request_count()), (0, 1));
}
