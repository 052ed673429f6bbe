//! Jobs under faults, end to end. The policy's own tests cover long times.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use flashwire::bulk::{Bulk, Halt, Job, Report, Trouble};
use flashwire::protocol::StopReason;
use flashwire::{Message, Prices, Provider, Request, Usage};
use flashwire_mock::{Mock, Reply};
use serde_json::{Value, json};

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

/// Answers 500 to the rows that are `bad`.
fn poisoned(bad: fn(usize) -> bool) -> Mock {
    let respond = move |prompt: String| {
        if bad(prompt.parse().unwrap()) { Reply::error(500, "oops") } else { Reply::text(prompt) }
    };
    Mock::builder().respond(move |received| respond(received.prompt())).start().unwrap()
}

#[tokio::test]
async fn rows_that_always_get_a_500_are_failed_and_hold_up_no_other() {
    let scattered: fn(usize) -> bool = |row| row % 10 == 5;
    for bad in [scattered, |row| (10..50).contains(&row)] {
        let (files, mock) = (numbered(400), poisoned(bad));
        // The retries come when all other rows are done.
        let wait = Duration::from_millis(400);
        let client =
            client(Provider::evolink(), &mock).with(|it| it.retries(1).backoff(wait, wait));
        for _ in 0..2 {
            let bulk = Bulk::new(&client).patience(Duration::from_secs(60));
            let progress = files.job(&bulk).run().await.unwrap();
            assert_eq!((progress.answered, progress.failed), (360, 40));
            assert!(bulk.halt().is_none());
        }
    }
}

#[tokio::test]
async fn bad_rows_at_the_end_pass_for_an_outage_only_once() {
    let (files, mock) = (numbered(20), poisoned(|row| row >= 8));
    for gives_up in [true, false] {
        let bulk = retrying(&mock).patience(Duration::from_secs(2));
        let progress = files.job(&bulk).run().await.unwrap();
        assert_eq!((progress.answered, progress.failed, bulk.halt().is_some()), (8, 12, gives_up));
    }
}

#[tokio::test]
async fn an_item_may_have_several_requests_refused_at_once() {
    for concurrency in [1, 4] {
        let mock = Mock::builder().script((0..8).map(|_| too_fast())).start().unwrap();
        let files = numbered(6);
        let job =
            files.job(&bulk(&mock).concurrency(concurrency)).work(|client, item| async move {
                let both =
                    tokio::try_join!(client.send(&item.request), client.send(&item.request))?;
                Ok([both.0.answer()?, both.1.answer()?])
            });
        assert!(job.run().await.unwrap().is_complete());
    }
}

#[tokio::test]
async fn a_panic_loses_no_other_result() {
    let (files, mock) = (numbered(9), echo());
    for _ in 0..2 {
        let job = files.job(&retrying(&mock)).work(|client, item| async move {
            let answer = client.send(&item.request).await?.answer()?;
            assert!(answer != "1", "bad luck");
            Ok(answer)
        });
        let progress = job.run().await.unwrap();
        assert_eq!((progress.answered, progress.failed, mock.request_count()), (8, 1, 9));
    }
    assert_eq!(files.rows()["1"]["error"]["message"], "the item's work panicked: bad luck");

    let (files, mock) = (numbered(9), echo());
    let job = files.job(&retrying(&mock)).on_progress(|progress| assert_eq!(progress.written, 0));
    assert!(tokio::spawn(job.run()).await.unwrap_err().is_panic());
    assert_eq!(files.rows().len(), mock.request_count());
}

#[tokio::test]
async fn a_request_without_counts_is_not_free() {
    let mut uncounted = Message::new("m", "m");
    (uncounted.content, uncounted.stop_reason) = (vec!["Hi".into()], Some(StopReason::EndTurn));
    uncounted.usage = Usage::default();
    let (counted, uncounted) = (Reply::text("1"), Reply::message(uncounted));
    for (first, others, sent, halt) in [
        (uncounted.clone(), uncounted.clone(), 1, "cannot be limited"),
        (counted.clone(), uncounted, 5, "limit of 5"),
        (counted, Reply::hang_up(), 5, "limit of 5"),
    ] {
        let mock = Mock::builder().reply(first).respond(move |_| others.clone()).start().unwrap();
        let files = numbered(20);
        for _ in 0..2 {
            let bulk = bulk(&mock).max_cost(Prices::per_million(0.0, 1e6), 5.0);
            assert!(!files.job(&bulk).run().await.unwrap().total_usage.is_final());
            assert!(bulk.halt().unwrap().to_string().contains(halt));
            assert_eq!(mock.request_count(), sent, "{halt}");
        }
    }
}

#[tokio::test]
async fn an_item_that_a_stop_broke_off_is_still_to_be_done() {
    let twice = |job: Job| {
        job.work(|client, item| async move {
            client.send(&item.request).await?;
            Ok(client.send(&item.request).await?.answer()?)
        })
    };
    for (second, limit) in [(too_fast(), 1.0), (too_fast(), 9.0), (Reply::error(402, "no"), 9.0)] {
        let mock = Mock::builder().reply(Reply::text("1")).respond(move |_| second.clone());
        let (files, mock) = (numbered(1), mock.start().unwrap());
        let stopping = bulk(&mock).max_cost(Prices::per_million(0.0, 1e6), limit);
        let job = twice(files.job(&stopping.patience(Duration::from_millis(100))));
        let progress = job.run().await.unwrap();
        assert_eq!((progress.failed, progress.left()), (0, 1));

        let progress = twice(files.job(&bulk(&echo()))).run().await.unwrap();
        assert_eq!((progress.answered, progress.total_usage.output_tokens), (1, Some(3)));
    }
}

#[tokio::test]
async fn a_call_answers_only_where_tools_were_offered_and_a_cut_answers_no_work() {
    let call = Reply::tool_call("f", json!({}));
    let tool = json!({"name": "f", "input_schema": {"type": "object"}});
    let offer = Request::new("m").tool(serde_json::from_value(tool).unwrap());
    let plain: fn(Job) -> Job = |job| job;
    let work: fn(Job) -> Job = |job| {
        job.work(|client, item| async move { Ok(client.send(&item.request).await?.answer()?) })
    };
    for (reply, settings, set_up, wanted) in [
        (call.clone(), offer, plain, r#""status":"answered","answer":[{"#),
        (call, Request::new("m"), plain, r#""unanswered","answer":null,"reason":"the reply is no"#),
        (
            Reply::text("a").stop_reason(StopReason::MaxTokens),
            Request::new("m"),
            work,
            "unanswered",
        ),
    ] {
        let (files, mock) = (numbered(1), Mock::builder().reply(reply).start().unwrap());
        for _ in 0..2 {
            let job = set_up(files.job(&bulk(&mock)).settings(settings.clone()));
            assert_eq!((job.run().await.unwrap().failed, mock.request_count()), (0, 1));
        }
        let mut text = Vec::new();
        Report::new(files.output()).write_json_lines(&mut text).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert!(text.contains(wanted), "{text}");
    }
}
