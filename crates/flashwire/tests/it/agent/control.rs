//! Interrupting, steering and spawning a run.

use std::future::pending as never;
use std::sync::{Arc, Mutex};

use flashwire::{Approval, Call, Control, ErrorKind, Event, Outcome, RunEvent};

use super::*;

#[tokio::test]
async fn an_interruption_keeps_the_text_so_far_and_runs_no_call() {
    let blocks = [Block::tool_use("a", "t", json!({"n": 1})), "One two three four".into()];
    let (mock, client) = serve([Reply::blocks(blocks).delta_len(8), Reply::text("Whole.")]);
    let (mut conversation, tools, mut saved) = (started(), giving("ran"), String::new());
    let run = client.run(&mut conversation, &tools);
    let control = run.control();
    let run = run.on_event(|event| match event {
        RunEvent::Stream(event) if event.text().is_some() => control.interrupt(),
        _ => {}
    });
    let save = |it: &Conversation| {
        saved = it.to_json();
        Ok(())
    };
    let outcome = run.on_commit(save).await.unwrap();

    assert!(matches!(outcome, Outcome::Interrupted));
    assert_eq!(outcome.answer().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(outline(conversation.turns()), "U[Hello] A[?a One two ] U[!a]");
    let total = conversation.ledger().total();
    assert_eq!((total.replies, total.interrupted, total.unknown), (0, 1, 1));
    assert!(saved == conversation.to_json() && conversation.answer().is_err());
    assert_eq!(client.run(&mut conversation, &tools).await.unwrap().answer().unwrap(), "Whole.");
    assert_eq!(mock.request_count(), 2);
}

#[tokio::test]
async fn an_interruption_fails_the_calls_that_run_and_leaves_the_rest_pending() {
    let (_mock, client) = serve([calls_to_t(&["done", "stuck", "later"])]);
    let tools = Tools::with_state(Mutex::new(None::<Control>));
    let tools =
        tools.add_raw(definition("t"), |call: Call<Mutex<Option<Control>>>, _| async move {
            if call.id == "stuck" {
                call.state.lock().unwrap().as_ref().unwrap().interrupt();
                never::<()>().await;
            }
        });
    let mut conversation = started();
    let run = client.run(&mut conversation, &tools).concurrency(1);
    *tools.state().lock().unwrap() = Some(run.control());
    assert!(matches!(run.await, Ok(Outcome::Interrupted)));
    assert_eq!(pending(&conversation), ["later"]);
    conversation.push_result("later", "mine").unwrap();
    assert_eq!(outline(&conversation.turns()[2..]), "U[=done !stuck =later]");
}

#[tokio::test]
async fn an_interruption_loses_nothing_that_had_ended_and_starts_nothing() {
    let (_mock, client) = serve([calls_to_t(&["a", "b", "c"]), Reply::text("Whole")]);
    let mut conversation = started();
    let tools = Tools::new().add_raw(definition("t"), |_| tokio::task::yield_now());
    let mut interrupted_at = async |is_the_moment: fn(&RunEvent<'_>) -> bool| {
        let run = client.run(&mut conversation, &tools);
        let control = run.control();
        let run = run.on_event(|event| {
            if is_the_moment(&event) {
                control.interrupt();
            }
        });
        (
            run.await.unwrap().answer().is_ok(),
            pending(&conversation).len(),
            outline(conversation.turns()),
        )
    };
    let before = interrupted_at(|it| matches!(it, RunEvent::CallStarted(call) if call.id == "c"));
    assert_eq!(before.await, (false, 3, "U[Hello] A[?a ?b ?c]".into()));
    let after = interrupted_at(|it| matches!(it, RunEvent::CallFinished(..))).await;
    assert_eq!(after, (false, 0, "U[Hello] A[?a ?b ?c] U[=a =b =c]".into()));
    let at_stop = interrupted_at(|it| matches!(it, RunEvent::Stream(Event::MessageStop(_))));
    assert!(at_stop.await.0);
}

#[test]
fn a_cut_reply_keeps_no_server_call_that_lacks_its_result() {
    let search = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}});
    for (reason, kept) in [("max_tokens", "A[So]"), ("pause_turn", "A[So server_tool_use]")] {
        let mut conversation = started();
        let blocks = ["So".into(), serde_json::from_value(search.clone()).unwrap()];
        conversation.commit(&message(reason, blocks), &provider()).unwrap();
        assert_eq!(outline(&conversation.turns()[1..]), kept);
    }
}

#[tokio::test]
async fn an_interruption_ends_any_wait() {
    let hour = std::time::Duration::from_secs(3600);
    let refusal = Reply::error(429, "Later").header("retry-after", 59);
    for reply in [
        Reply::text("Hi").delay(hour),
        Reply::text("Hi").stall_after(600),
        refusal,
        calls_to_t(&["a"]),
    ] {
        let (mock, client) = serve([reply]);
        let client = client.with(|options| options.retries(1));
        let run = client.spawn(started(), &giving(()), |run| run.approve(|_| never::<Approval>()));
        while mock.request_count() == 0 {
            tokio::task::yield_now().await;
        }
        run.control().interrupt();
        let (conversation, outcome) = run.await;
        assert!(matches!(outcome, Ok(Outcome::Interrupted)) && !conversation.is_finished());
        assert_eq!(mock.request_count(), 1);
    }
}

#[tokio::test]
async fn words_follow_the_results_and_are_heard_before_the_run_finishes() {
    let (mock, client) = serve([calls_to_t(&["a", "b"]), Reply::text("Done"), Reply::text("Too")]);
    let (mut conversation, tools) = (started(), giving("ran"));
    let run = client.run(&mut conversation, &tools);
    let control = run.control();
    let outcome = run.on_event(|event| match event {
        RunEvent::CallStarted(call) if call.id == "a" => control.steer("Faster").unwrap(),
        RunEvent::Reply(reply) if reply.text() == "Done" => control.steer("More").unwrap(),
        _ => {}
    });
    assert_eq!(outcome.await.unwrap().answer().unwrap(), "Too");
    let expected = "U[Hello] A[?a ?b] U[=a =b Faster] A[Done] U[More]";
    assert_eq!(outline(&sent(&mock)[2].messages), expected);
    assert_eq!(control.steer("Late").unwrap_err().kind(), ErrorKind::Misuse);
}

#[tokio::test]
async fn words_are_kept_when_the_run_stops_first() {
    let (_mock, client) = serve([calls_to_t(&["a"])]);
    let (mut conversation, tools) = (started(), giving("ran"));
    let mut run = client.run(&mut conversation, &tools);
    assert!(run.step().await.unwrap().is_none());
    assert_eq!(run.control().steer(" ").unwrap_err().kind(), ErrorKind::InvalidRequest);
    run.control().steer("Faster").unwrap();
    drop(run);

    let mut loaded = Conversation::from_json(&conversation.to_json()).unwrap();
    loaded.push_result("a", "ran").unwrap();
    assert_eq!(outline(&loaded.turns()[2..]), "U[=a Faster]");
}

#[tokio::test]
async fn dropping_a_spawned_run_interrupts_it() {
    let (_mock, client) = serve([calls_to_t(&["a"])]);
    let (saves, mut saved) = tokio::sync::mpsc::unbounded_channel();
    let started_calls = Arc::new(tokio::sync::Notify::new());
    let tools =
        Tools::with_state(started_calls.clone()).add_raw(definition("t"), |call, _| async move {
            call.state.notify_one();
            never::<()>().await;
        });
    let run = client.spawn(started(), &tools, |run| {
        run.on_commit(move |it| {
            saves.send(outline(it.turns())).ok();
            Ok(())
        })
    });
    started_calls.notified().await;
    drop(run);
    assert_eq!(saved.recv().await.unwrap(), "U[Hello] A[?a]");
    assert_eq!(saved.recv().await.unwrap(), "U[Hello] A[?a] U[!a]");
}

#[tokio::test]
async fn a_stream_that_is_ended_early_gives_no_answer_unless_it_was_complete() {
    for (events, text, is_answer) in [(4, "One ", false), (usize::MAX, "One two", true)] {
        let (_mock, client) = serve([Reply::text("One two").delta_len(4)]);
        let mut stream = client.stream(&hello()).await.unwrap();
        for _ in 0..events {
            if stream.next().await.unwrap().is_none() {
                break;
            }
        }
        let message = stream.end_early();
        assert_eq!((&*message.text(), message.answer().is_ok()), (text, is_answer));
        assert_eq!(message.usage.is_final(), is_answer);
    }
}
