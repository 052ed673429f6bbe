use std::future::{pending as forever, ready};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flashwire::protocol::{Data, Source};
use flashwire::{Approval, Error, ErrorKind, Outcome, RunEvent, ToolOutput, Tools};
use tokio::sync::{Barrier, Notify};

use super::*;

/// Tools that answer with their own name, and the names of those that have run.
fn logging(names: &[&'static str]) -> (Tools, Arc<Mutex<Vec<&'static str>>>) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let tools = names.iter().fold(Tools::new(), |tools, &name| {
        let log = log.clone();
        tools.add_raw(definition(name), move |_| {
            log.lock().unwrap().push(name);
            ready(name)
        })
    });
    (tools, log)
}

/// A reply that calls each tool once, with the tool's name for an id.
fn calling(names: &[&str]) -> Reply {
    Reply::blocks(names.iter().map(|name| call(name, name)))
}

#[tokio::test]
async fn each_request_begins_with_the_bytes_of_the_one_before() {
    let thought = Block::thinking("Let me see.\n", Some("c2ln".to_owned()));
    let input: Json = r#"{"z":1.50,"a":123456789012345678901234567890}"#.parse().unwrap();
    let first = [thought, Block::tool_use("a", "echo", input.clone())];
    let (mock, client) =
        serve([Reply::blocks(first.clone()), calling(&["echo"]), Reply::text("Hi")]);
    let tools = Tools::new().add_raw(definition("echo"), ready);

    // Spawning shows that the run is `Send`.
    let task = tokio::spawn(async move {
        let mut conversation = started();
        let outcome = client.run(&mut conversation, &tools).await.unwrap();
        assert_eq!(outcome.answer().unwrap(), "Hi");
        conversation
    });
    let conversation = task.await.unwrap();

    assert_eq!(conversation.turns()[1].content.blocks(), first);
    assert_eq!(result_of(conversation.turns(), "a"), input.as_str());
    assert_eq!(mock.request_count(), 3);
    for pair in mock.requests().windows(2) {
        let open = pair[0].body.strip_suffix(br#"],"stream":true}"#).unwrap();
        assert!(pair[1].body.starts_with(open));
    }
}

#[tokio::test]
async fn whatever_goes_wrong_in_a_call_goes_back_to_the_model() {
    let image = |len| Block::image(Source::base64("image/png", Data::from_bytes(vec![0; len])));
    let (tools, ran) = logging(&["cut"]);
    let tools = tools
        .add_raw(definition("fails"), |_| ready(Err::<(), _>("no such city")))
        .add_raw(definition("mute"), |_| ready(ToolOutput::error("")))
        .add_raw(
            definition("panics"),
            |input| async move { assert!(input.is_null(), "at {input}") },
        )
        .add_raw(definition("panics_early"), |_| -> std::future::Ready<()> { panic!("early") })
        .add_raw(definition("hangs"), |_| forever::<()>())
        .add_raw(definition("huge"), move |_| ready(image(11 << 20)))
        .add_raw(definition("nested"), |_| ready(Block::tool_result("x", "y")))
        .add_raw(definition("fine"), move |_| ready(vec![Block::text(""), image(8)]));
    let failures = [
        ("fails", "no such city"),
        ("mute", "failed"),
        ("panics", "panicked: at {}"),
        ("panics_early", "panicked: early"),
        ("hangs", "timed out after 10ms"),
        ("huge", "limit of 10 MiB"),
        ("nested", "tool_result"),
        ("unknown", r#"no tool "unknown". The tools are ["cut", "fails""#),
    ];
    let calls = failures.iter().map(|(name, _)| call(name, name));
    let calls = calls.chain([call("fine", "fine"), incomplete("cut", "cut")]);
    let (mock, client) = serve([Reply::message(message("max_tokens", calls)), Reply::text("Hi")]);

    let mut conversation = started();
    let run = client.run(&mut conversation, &tools).tool_timeout(Duration::from_millis(10));
    assert_eq!(run.await.unwrap().answer().unwrap(), "Hi");

    let results = &sent(&mock)[1].messages[2..];
    assert_eq!(
        outline(results),
        "U[!fails !mute !panics !panics_early !hangs !huge !nested !unknown =fine !cut]"
    );
    for (id, words) in failures.into_iter().chain([("cut", "not run")]) {
        assert_says(result_of(results, id), words);
    }
    assert_eq!(results[0].content.blocks()[8], Block::tool_result("fine", image(8)));
    assert!(ran.lock().unwrap().is_empty());
}

#[tokio::test]
async fn the_reply_decides_how_a_run_ends() {
    let cases = [
        ("end_turn", vec![], Err("empty"), 1),
        ("brand_new", vec![Block::text("Odd")], Err("brand_new"), 1),
        ("pause_turn", vec![Block::text("Wait")], Ok("Hi"), 2),
        ("max_tokens", vec![Block::text("Cu")], Err("max_tokens"), 1),
        ("refusal", vec![call("a", "t")], Err("refusal"), 1),
        ("schema_enforcement_failed", vec![call("a", "t")], Err("schema"), 1),
    ];
    for (stop_reason, blocks, want, requests) in cases {
        let (mock, client) =
            serve([Reply::message(message(stop_reason, blocks)), Reply::text("Hi")]);
        let (tools, ran) = logging(&["t"]);
        let outcome = client.run(&mut started(), &tools).await.unwrap();
        match (want, &outcome) {
            (Ok(text), Outcome::Finished(_)) => assert_eq!(outcome.answer().unwrap(), text),
            (Err(words), Outcome::CutShort(_)) => assert_says(outcome.answer().unwrap_err(), words),
            _ => panic!("{stop_reason} gave {outcome:?}"),
        }
        assert_eq!((mock.request_count(), ran.lock().unwrap().len()), (requests, 0));
    }
}

#[tokio::test]
async fn a_call_that_never_fits_the_budget_is_paid_for_only_twice() {
    for (stop_reason, requests) in [("max_tokens", 2), ("model_context_window_exceeded", 1)] {
        let cut = Reply::message(message(stop_reason, [incomplete("a", "write")]));
        let (mock, client) = serve(std::iter::repeat_n(cut, 5));
        let outcome = client.run(&mut started(), &Tools::new()).await.unwrap();
        assert_says(outcome.answer().unwrap_err(), stop_reason);
        assert_eq!(mock.request_count(), requests);
    }
}

#[tokio::test]
async fn an_endless_model_is_stopped_and_can_be_resumed() {
    let (mock, client) = serve((0..51).map(|_| calling(&["t"])).chain([Reply::text("Hi")]));
    let (tools, ran) = logging(&["t"]);
    let mut conversation = started();

    let outcome = client.run(&mut conversation, &tools).await.unwrap();
    assert!(matches!(outcome, Outcome::TurnLimit));
    assert_eq!(outcome.answer().unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!((mock.request_count(), ran.lock().unwrap().len()), (50, 49));

    let outcome = client.run(&mut conversation, &tools).max_turns(2).await.unwrap();
    assert_eq!(outcome.answer().unwrap(), "Hi");
    assert_says(client.run(&mut conversation, &tools).await.unwrap_err(), "last word");
    assert_eq!((mock.request_count(), ran.lock().unwrap().len()), (52, 51));
}

#[tokio::test]
async fn calls_run_together_up_to_the_bound() {
    let (_mock, client) = serve([Reply::blocks((0..9).map(|_| call("", "t"))), Reply::text("Hi")]);
    let shared = Arc::new((Barrier::new(3), AtomicUsize::new(0)));
    let tools = Tools::new().add_raw(definition("t"), move |_| {
        let shared = shared.clone();
        async move {
            let (three_have_begun, running) = &*shared;
            assert!(running.fetch_add(1, SeqCst) < 3);
            three_have_begun.wait().await;
            tokio::task::yield_now().await;
            running.fetch_sub(1, SeqCst);
        }
    });
    let mut conversation = started();
    let run = client.run(&mut conversation, &tools).tool_timeout(Duration::from_secs(10));
    run.concurrency(3).await.unwrap().answer().unwrap();
    assert_eq!(outline(conversation.turns()).matches('=').count(), 9);
}

#[tokio::test]
async fn the_caller_sees_everything_and_can_refuse() {
    let (_mock, client) = serve([calling(&["read", "erase", "ghost"]), Reply::text("Hi there")]);
    let (tools, ran) = logging(&["read", "erase"]);
    let (mut text, mut seen, mut asked, mut commits) = (String::new(), Vec::new(), Vec::new(), 0);
    let mut conversation = started();
    let run = client
        .run(&mut conversation, &tools)
        .concurrency(1)
        .approve(|call| {
            asked.push(call.name.clone());
            ready(match call.name.as_str() {
                "erase" => Approval::Refuse("too risky".to_owned()),
                _ => Approval::Allow,
            })
        })
        .on_commit(|_| {
            commits += 1;
            Ok(())
        })
        .on_event(|event| match event {
            RunEvent::Stream(event) => text.extend(event.text()),
            RunEvent::CallStarted(call) => seen.push(format!("start {}", call.id)),
            RunEvent::CallFinished(call, it) => seen.push(format!("{} {}", call.id, it.is_error())),
            _ => seen.push("reply".to_owned()),
        });
    assert_eq!(run.await.unwrap().answer().unwrap(), text);

    assert_eq!(
        seen,
        ["reply", "erase true", "start read", "read false", "start ghost", "ghost true", "reply"]
    );
    assert_eq!((asked.join(" "), commits), ("read erase".to_owned(), 5));
    assert_eq!(*ran.lock().unwrap(), ["read"]);
    assert_says(result_of(conversation.turns(), "erase"), "too risky");
}

#[tokio::test]
async fn between_steps_the_caller_can_answer_a_call() {
    let (_mock, client) = serve([calling(&["a", "b"]), Reply::text("Hi")]);
    let (tools, ran) = logging(&["a", "b"]);
    let mut conversation = started();
    let mut run = client.run(&mut conversation, &tools);

    assert!(run.step().await.unwrap().is_none());
    assert_eq!(pending(run.conversation()), ["a", "b"]);
    run.conversation().push_result("b", "mine").unwrap();
    assert_eq!(run.step().await.unwrap().unwrap().answer().unwrap(), "Hi");
    assert_eq!(result_of(run.conversation().turns(), "b"), "mine");
    assert_eq!(*ran.lock().unwrap(), ["a"]);
}

#[tokio::test]
async fn a_failed_or_dropped_request_changes_only_the_ledger() {
    let (tools, _) = logging(&["t"]);
    let late = calling(&["t"]).delay(Duration::from_secs(60));
    let (_mock, client) = serve([Reply::error(500, "Oops"), calling(&["t"]).cut_after(500), late]);
    let mut conversation = started();
    for kind in [ErrorKind::Server, ErrorKind::Truncated] {
        assert_eq!(client.run(&mut conversation, &tools).await.unwrap_err().kind(), kind);
    }
    let run = client.run(&mut conversation, &tools);
    assert!(tokio::time::timeout(Duration::from_millis(20), run).await.is_err());
    assert_eq!(conversation.request(), started().request());
    let total = conversation.ledger().total();
    assert_eq!((total.replies, total.failed, total.interrupted, total.unknown), (0, 2, 1, 2));
    assert!(!conversation.usage().is_final());
}

#[tokio::test]
async fn a_run_that_was_dropped_goes_on_from_what_it_saved() {
    let (_mock, client) = serve([calling(&["slow", "quick"]), Reply::text("Hi")]);
    let (tools, ran) = logging(&["slow", "quick"]);
    let stuck = tools.clone().add_raw(definition("slow"), |_| forever::<()>());
    let (mut saved, half_done) = (String::new(), Notify::new());
    let mut conversation = started();
    let run = client.run(&mut conversation, &stuck).on_commit(|conversation| {
        saved = conversation.to_json();
        if pending(conversation) == ["slow"] {
            half_done.notify_one();
        }
        Ok(())
    });
    tokio::select! {
        outcome = run => panic!("the run ended: {outcome:?}"),
        () = half_done.notified() => {}
    }

    let mut loaded = Conversation::from_json(&saved).unwrap();
    assert_eq!(loaded, conversation);
    client.run(&mut loaded, &tools).await.unwrap().answer().unwrap();
    assert_eq!(outline(&loaded.turns()[2..]), "U[=slow =quick] A[Hi]");
    assert_eq!(*ran.lock().unwrap(), ["quick", "slow"]);
}

#[tokio::test]
async fn no_call_runs_after_a_failed_hook_or_for_the_wrong_provider() {
    let (mock, real) = serve([calling(&["t"])]);
    let scripted = client_of(Provider::custom(mock.url()).scripted());
    let (tools, ran) = logging(&["t"]);
    let mut conversation = started();

    let run = scripted.run(&mut conversation, &tools);
    let failed = run.on_commit(|_| Err(Error::new(ErrorKind::Config, "disk full"))).await;
    assert_says(failed.unwrap_err(), "disk full");
    assert_says(real.run(&mut conversation, &tools).await.unwrap_err(), "scripted");
    assert_eq!(pending(&conversation), ["t"]);
    assert_eq!((mock.request_count(), ran.lock().unwrap().len()), (1, 0));
}

#[tokio::test]
async fn only_tools_that_something_can_run_are_offered() {
    let mut search = definition("search");
    search.kind = Some("web_search_20250305".to_owned());
    let (mock, client) = serve([Reply::text("Hi"), Reply::text("Hi")]);
    let request = hello().tool(definition("stale")).tool(search.clone());
    let mut conversation = Conversation::new(request).unwrap();
    client.run(&mut conversation, &logging(&["t", "t"]).0).await.unwrap().answer().unwrap();
    client.run(&mut started(), &Tools::new()).await.unwrap().answer().unwrap();

    let offered: Vec<_> = sent(&mock).into_iter().map(|request| request.tools).collect();
    assert_eq!(offered, [Some(vec![search, definition("t")]), None]);
    assert_eq!(conversation.request().tools, offered[0]);
}

#[tokio::test]
async fn a_second_cut_reply_ends_the_run_whatever_cut_it() {
    for reason in ["max_tokens", "length", "server_timeout", "error", ""] {
        let cut = move |_: &_| Reply::message(message(reason, [incomplete("a", "t")]));
        let mock = Mock::builder().respond(cut).start().unwrap();
        let (client, mut conversation) = (client_of(Provider::custom(mock.url())), started());
        let outcome = client.run(&mut conversation, &logging(&["t"]).0).await.unwrap();
        assert!(matches!(outcome, Outcome::CutShort(_)) && mock.request_count() == 2, "{reason}");
    }
}

#[tokio::test]
async fn no_call_runs_of_a_reply_that_a_filter_stopped() {
    let filtered =
        message("content_filter", [Block::tool_use("a", "t", json!({"n": 1})), "So".into()]);
    let ((_mock, client), (tools, ran)) = (serve([Reply::message(filtered)]), logging(&["t"]));
    let error = client.run(&mut started(), &tools).await.unwrap().answer().unwrap_err();
    assert!(error.kind() == ErrorKind::ContentFilter && ran.lock().unwrap().is_empty());
}
