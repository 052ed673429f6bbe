//! Making a history shorter, by the client and by hand.

use flashwire::{Compaction, ErrorKind, RunEvent};

use super::*;

/// A task and `rounds` calls, with arguments and results of these lengths.
fn worked(rounds: usize, input: usize, result: usize) -> Conversation {
    let mut conversation =
        Conversation::new(hello().system("Be brief.").tool(definition("t"))).unwrap();
    for round in 0..rounds {
        let id = round.to_string();
        let mut reply =
            message("tool_use", [Block::tool_use(&id, "t", json!({"x": "x".repeat(input)}))]);
        reply.usage = Usage::new(((input + result) * (round + 1) / 3) as u64, 1);
        conversation.commit(&reply, &Provider::evolink()).unwrap();
        conversation.push_result(&id, "r".repeat(result)).unwrap();
    }
    conversation
}

fn too_long() -> Reply {
    Reply::error(400, "context window exceeds limit (2013)")
}

#[tokio::test]
async fn nothing_is_compacted_unasked_or_far_from_the_window() {
    let (mock, client) = serve([too_long(), Reply::text("Hi")]);
    let (mut conversation, tools) = (worked(8, 0, 3000), giving(()));
    let error = client.run(&mut conversation, &tools).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ContextOverflow);
    client
        .run(&mut conversation, &tools)
        .compact(Compaction::default())
        .await
        .unwrap()
        .answer()
        .unwrap();
    assert_eq!(sent(&mock)[1].messages, worked(8, 0, 3000).turns());
}

#[tokio::test]
async fn old_results_are_cleared_first_and_that_costs_nothing() {
    let (mock, client) = serve([Reply::text("Hi")]);
    let (mut conversation, tools) = (worked(9, 0, 3000), giving(()));
    let run = client.run(&mut conversation, &tools).compact(Compaction::default().window(12_000));
    run.await.unwrap().answer().unwrap();
    let turns = &sent(&mock)[0].messages;
    let is_cleared = |round: usize| result_of(turns, &round.to_string()).contains("cleared");
    assert!((0..7).all(is_cleared) && !is_cleared(7) && !is_cleared(8));
    assert_eq!(conversation.ledger().total().replies, 10);
}

#[tokio::test]
async fn an_overflow_has_the_oldest_exchanges_summarised_from_the_cached_prefix() {
    let (mock, client) =
        serve([too_long(), calls_to_t(&["no"]), Reply::text("So far."), Reply::text("Hi")]);
    let (mut conversation, tools, mut told) = (worked(9, 3000, 9), giving(()), Vec::new());
    let run = client.run(&mut conversation, &tools).compact(Compaction::default());
    let run = run.on_event(|event| match event {
        RunEvent::Stream(event) => told.extend(event.text().map(str::to_owned)),
        RunEvent::Compacted(it) => told.push(format!("{} turns", it.summarised_turns)),
        RunEvent::CallStarted(_) => panic!("a summary runs no call"),
        _ => {}
    });
    run.await.unwrap().answer().unwrap();

    assert_eq!(told, ["14 turns", "Hi"]);
    let [before, summary, _, after] = &sent(&mock)[..] else { panic!() };
    assert_eq!((&summary.system, &summary.tools), (&before.system, &before.tools));
    assert_eq!(summary.messages[..15], before.messages[..15]);
    assert_eq!(
        (&after.messages[0], &after.messages[2..]),
        (&before.messages[0], &before.messages[15..])
    );
    assert_says(after.messages[1].content.text(), "So far.");
    let total = conversation.ledger().total();
    assert_eq!((total.replies, total.summaries, total.failed), (10, 2, 1));
}

#[tokio::test]
async fn a_summary_that_overflows_is_asked_of_less() {
    let (mock, client) = serve([too_long(), too_long(), Reply::text("So far.")]);
    let mut conversation = worked(9, 3000, 900);
    let compacted =
        client.compact(&mut conversation, &Compaction::default()).await.unwrap().unwrap();
    let lengths: Vec<_> = mock.requests().iter().map(|it| it.body.len()).collect();
    assert!(lengths.is_sorted_by(|a, b| a > b), "{lengths:?}");
    assert!(compacted.summarised_turns > 0 && compacted.cleared_results > 0);
    assert!(compacted.tokens_after < compacted.tokens_before);
}

#[tokio::test]
async fn a_failed_summary_changes_nothing_but_the_ledger() {
    let cut = Reply::text("So f").stop_reason("max_tokens".into());
    let (wordy, broken) = (Reply::text("x".repeat(40_000)), Reply::text("So far.").cut_after(500));
    let garbled =
        Reply::message(message("tool_use", ["Let me look.".into(), incomplete("a", "t")]));
    let promised = Reply::text("Let me look.").stop_reason("tool_use".into());
    for failure in
        [Reply::error(500, "Oops"), cut, wordy, broken, Reply::text(" "), garbled, promised]
    {
        let (mock, client) = serve([failure.clone(), failure]);
        let mut conversation = worked(9, 3000, 900);
        client.compact(&mut conversation, &Compaction::default()).await.unwrap_err();
        assert_eq!(conversation.request(), worked(9, 3000, 900).request());
        let total = conversation.ledger().total();
        assert_eq!(total.summaries + total.failed, mock.request_count() as u64);
    }
}

#[tokio::test]
async fn a_run_goes_on_after_a_failed_summary_and_does_not_pay_for_one_each_turn() {
    let mut calling = message("tool_use", [call("a", "t")]);
    calling.usage = Usage::new(9000, 1);
    let (mock, client) = serve([Reply::text(" "), Reply::message(calling), Reply::text("Hi")]);
    let (mut conversation, tools, mut failures) = (worked(9, 3000, 9), giving(()), 0);
    let run = client.run(&mut conversation, &tools).compact(Compaction::default().window(11_000));
    let run =
        run.on_event(|event| failures += u8::from(matches!(event, RunEvent::CompactionFailed(_))));
    assert_eq!(run.await.unwrap().answer().unwrap(), "Hi");
    assert_eq!((failures, mock.request_count()), (1, 3));
}

/// A server with a window of `bytes`, not counting base64, whose model summarises as `summary`.
fn windowed(bytes: usize, summary: Reply, turn: Reply) -> (Mock, Client) {
    let mock = Mock::builder().respond(move |received| {
        let text = String::from_utf8_lossy(&received.body).replace("AAAA", "");
        match received.prompt() {
            _ if text.len() > bytes => too_long(),
            prompt if prompt.contains("ummar") && !prompt.contains("<summary>") => summary.clone(),
            _ => turn.clone(),
        }
    });
    let mock = mock.start().unwrap();
    let client = client_of(Provider::custom(mock.url()));
    (mock, client)
}

#[tokio::test]
async fn one_run_gets_past_any_overflow_that_can_be_mended() {
    let reading = |task: Vec<Block>, earlier: usize, reads: usize| {
        let mut conversation =
            Conversation::new(Request::new("m").max_tokens(4096).user(task)).unwrap();
        for _ in 0..earlier {
            conversation
                .commit(&message("end_turn", ["x".repeat(2000).into()]), &provider())
                .unwrap();
            conversation.push_user("On").unwrap();
        }
        let ids = Vec::from_iter((0..reads).map(|id| id.to_string()));
        let calls = ids.iter().map(|id| call(id, "t"));
        conversation.commit(&message("tool_use", calls), &provider()).unwrap();
        conversation
    };
    let png = [&b"\x89PNG\r\n\x1a\n\0"[..], &[0; 99_999]].concat();
    let picture = flashwire::Attachment::from_bytes(png).unwrap().into();
    let (sound, working) = (Reply::text("So far."), calls_to_t(&["no"]));
    // The conversation, the model's summary, and the most requests for one that it may take.
    for (mut conversation, summary, most) in [
        (reading(vec![picture, "Fix".into()], 0, 5), sound.clone(), 0),
        (reading(vec!["x".repeat(18_000).into()], 0, 2), sound.clone(), 0),
        (reading(vec!["Fix".into()], 0, 40), sound.clone(), 0),
        (reading(vec!["Fix".into()], 150, 1), sound, 30),
        (reading(vec!["Fix".into()], 6, 4), working, 2),
    ] {
        let (_mock, client) = windowed(24_000, summary, Reply::text("Done"));
        let tools = giving("r".repeat(7000));
        let run = client.run(&mut conversation, &tools).compact(Compaction::default().window(8000));
        assert_eq!(run.await.unwrap().answer().unwrap(), "Done");
        assert!(conversation.ledger().total().summaries <= most, "{:?}", conversation.ledger());
    }
}

#[tokio::test]
async fn results_that_were_dropped_in_vain_are_put_back() {
    let (_mock, client) = windowed(24_000, Reply::text("So far."), Reply::text("Done"));
    let (mut conversation, tools) = (worked(9, 0, 1000), giving(()));
    conversation.push_user("x".repeat(30_000)).unwrap();
    let before = conversation.clone();
    let run = client.run(&mut conversation, &tools).compact(Compaction::default());
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::ContextOverflow);
    assert!(conversation.turns() == before.turns() && conversation.ledger().total().failed > 1);
}

#[tokio::test]
async fn a_long_first_task_does_not_bring_a_summary_each_turn() {
    let mut turn = message("tool_use", ["x".repeat(600).into(), call("a", "t")]);
    turn.usage = Usage::default();
    let (_mock, client) =
        windowed(99_000, Reply::text("s".repeat(500)), Reply::raw(turn.to_json()));
    let task = Request::new("m").max_tokens(4096).user("x".repeat(21_000));
    let (mut conversation, tools) = (Conversation::new(task).unwrap(), giving(()));
    let run = client.run(&mut conversation, &tools).compact(Compaction::default().window(10_000));
    assert!(run.max_turns(60).await.unwrap().reply().is_none());
    assert!(
        (4..=10).contains(&conversation.ledger().total().summaries),
        "{:?}",
        conversation.ledger()
    );
}

#[tokio::test]
async fn compacting_keeps_pending_calls_and_a_finished_answer() {
    let (_mock, client) = serve([Reply::text("So far."), Reply::text("So far.")]);
    let mut waiting = worked(9, 3000, 9);
    waiting
        .commit(&message("tool_use", [call("a", "t"), call("b", "t")]), client.provider())
        .unwrap();
    waiting.push_result("b", "ran").unwrap();
    waiting.steer("Faster").unwrap();
    assert!(client.compact(&mut waiting, &Compaction::default()).await.unwrap().is_some());
    waiting.push_result("a", "ran").unwrap();
    assert!(outline(waiting.turns()).ends_with("A[?a ?b] U[=a =b Faster]"));

    let mut finished = worked(9, 3000, 9);
    finished.commit(&message("end_turn", ["Done".into()]), client.provider()).unwrap();
    assert!(client.compact(&mut finished, &Compaction::default()).await.unwrap().is_some());
    assert_eq!(finished.answer().unwrap(), "Done");
    assert_eq!(client.compact(&mut started(), &Compaction::default()).await.unwrap(), None);
}

#[test]
fn an_edit_is_checked_keeps_the_ledger_and_never_makes_a_call_pending_again() {
    let before = worked(3, 0, 9);
    let mut conversation = before.clone();
    assert_says(conversation.edit(|turns| drop(turns.remove(2))).unwrap_err(), "no tool_result");
    assert_says(conversation.edit(|turns| turns.push(Turn::user(" "))).unwrap_err(), "blank");
    assert_eq!(conversation, before);

    conversation.edit(|turns| drop(turns.pop())).unwrap();
    assert!(outline(conversation.turns()).ends_with("A[?2] U[!2]"));
    assert_eq!(conversation.ledger(), before.ledger());
}
