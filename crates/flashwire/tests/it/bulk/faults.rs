//! Jobs under faults, end to end. The policy's own tests cover long times.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use flashwire::bulk::{Bulk, Halt, Report, Trouble};
use flashwire::protocol::StopReason;
use flashwire::{Prices, Provider};
use flashwire_mock::{Mock, Reply};
use serde_json::Value;

use super::{Files, bulk, client, echo, line, prompts, too_fast};
use crate::support::hasty;

fn numbered(count: usize) -> Files {
    Files::new((0..count).map(|n| line(&n.to_string(), &n.to_string())).collect::<String>())
}

fn retrying(mock: &Mock) -> Bulk {
    let client = client(Provider::evolink(), mock).with(|options| hasty(options).retries(2));
    Bulk::new(&client).concurrency(4)
}

#[tokio::test]
async fn a_wrong_address_stops_the_job_early_and_a_rerun_sends_the_untried_first() {
    let (files, wrong) = (numbered(100), Mock::builder().respond(|_| Reply::error(404, "no")));
    let wrong = wrong.start().unwrap();
    let bulk = bulk(&wrong);
    assert_eq!(files.job(&bulk).run().await.unwrap().failed, 10);
    assert!(matches!(bulk.halt(), Some(Halt::Repeated(_))));
    let order: Vec<_> = (10..100).chain(0..10).map(|n| n.to_string()).collect();
    assert_eq!(files.resume().await, order);
}

#[tokio::test]
async fn words_that_quote_a_prompt_stop_nothing() {
    for words in ["why does it say insufficient funds?", "bad input: call me (1008)"] {
        let respond = move |prompt: String| {
            if prompt == "1" || prompt == "2" {
                Reply::error(400, words)
            } else {
                Reply::text(prompt)
            }
        };
        let mock = Mock::builder().respond(move |it| respond(it.prompt())).start().unwrap();
        assert_eq!(numbered(20).run(&mock).await.unwrap().answered, 18, "{words}");
    }
}

#[tokio::test]
async fn an_outage_pauses_the_job_and_fails_no_item_that_was_refused() {
    let down = Arc::new(AtomicBool::new(true));
    let is_down = down.clone();
    let mock = Mock::builder().respond(move |received| {
        if is_down.load(SeqCst) {
            Reply::error(500, "down")
        } else {
            Reply::text(received.prompt())
        }
    });
    let (files, mock) = (numbered(200), mock.start().unwrap());
    let client = client(Provider::evolink(), &mock).with(|options| options.retries(2));
    let bulk = Bulk::new(&client).concurrency(4);
    let job = tokio::spawn(files.job(&bulk).run());
    while !matches!(bulk.trouble(), Some(Trouble::Paused(_))) {
        tokio::task::yield_now().await;
    }
    assert!(mock.request_count() < 30 && bulk.trouble().unwrap().to_string().contains("down"));
    down.store(false, SeqCst);
    assert!(job.await.unwrap().unwrap().is_complete());
}

#[tokio::test]
async fn a_reply_that_is_no_answer_is_kept_and_sent_again_only_on_request() {
    for reply in [Reply::text("half").stop_reason(StopReason::MaxTokens), Reply::text(" ")] {
        let (files, mock) = (numbered(1), Mock::builder().reply(reply).start().unwrap());
        for _ in 0..2 {
            let progress = files.run(&mock).await.unwrap();
            assert_eq!(
                (progress.unanswered, progress.is_complete(), mock.request_count()),
                (1, false, 1)
            );
        }
        assert!(files.rows()["0"]["message"].is_object());
        assert!(files.job(&bulk(&mock)).retry_failed(true).run().await.unwrap().is_complete());
    }
}

#[tokio::test]
async fn the_cost_limit_counts_all_runs() {
    // Each reply has one token of output.
    let (files, mock, prices) = (numbered(20), echo(), Prices::per_million(0.0, 1e6));
    for (limit, sent) in [(5.0, 5), (5.0, 5), (8.0, 8)] {
        let bulk = bulk(&mock).max_cost(prices, limit);
        let progress = files.job(&bulk).run().await.unwrap();
        assert!(matches!(bulk.halt(), Some(Halt::CostLimit(_))));
        assert_eq!((mock.request_count(), prices.cost(&progress.total_usage)), (sent, limit));
    }
}

#[tokio::test]
async fn work_of_several_requests_is_never_started_over() {
    let script = [
        Reply::text("one"),
        too_fast(),
        Reply::text("two"),
        Reply::text("one"),
        Reply::error(400, "no"),
    ];
    let (files, mock) = (numbered(2), Mock::builder().script(script).start().unwrap());
    let run = async |count| {
        std::fs::write(
            files.input(),
            (0..count).map(|n| line(&n.to_string(), "a")).collect::<String>(),
        )
        .unwrap();
        let job = files.job(&retrying(&mock)).work(|client, item| async move {
            let first = client.send(&item.request).await?;
            let second = client.send(&item.request.reply(&first).user("b")).await?;
            Ok([first.answer()?, second.answer()?])
        });
        job.run().await.unwrap()
    };
    assert!(run(1).await.is_complete());
    // The second item's first request was paid for, so a plain rerun leaves it.
    assert_eq!((run(2).await.failed, run(2).await.failed), (1, 1));
    assert_eq!(prompts(&mock), ["a", "b", "b", "a", "b"]);

    let mut text = Vec::new();
    let progress = Report::new(files.output()).write_json_lines(&mut text).unwrap();
    let first: Value =
        serde_json::from_slice(text.split(|it| *it == b'\n').next().unwrap()).unwrap();
    assert_eq!((&first["answer"], &first["output_tokens"]), (&["one", "two"].into(), &2.into()));
    assert_eq!(progress.total_usage.output_tokens, Some(3));
}
