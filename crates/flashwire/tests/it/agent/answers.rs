//! One rule for answers, and what a reply that broke off can and cannot do.

use std::sync::{Arc, Mutex};

use flashwire::{Event, Outcome, Session, Tools};

use super::*;

#[tokio::test]
async fn the_message_the_run_and_the_conversation_agree_on_what_answers() {
    let thought = || Block::thinking("Hm.", Some("seal".to_owned()));
    for (reply, answers) in [
        (message("end_turn", [thought(), "Yes.".into()]), true),
        (message("end_turn", []), false),
        (message("end_turn", [thought(), " \n".into()]), false),
        (message("tool_use", []), false),
        (message("max_tokens", ["Ye".into()]), false),
        (message("", ["Ye".into()]), false),
    ] {
        let (_mock, client) = serve([Reply::message(reply.clone())]);
        let mut conversation = started();
        let outcome = client.run(&mut conversation, &Tools::new()).await.unwrap();
        let reloaded = Conversation::from_json(&conversation.to_json()).unwrap();
        let verdicts = [
            reply.answer().is_ok(),
            matches!(outcome, Outcome::Finished(_)),
            outcome.answer().is_ok(),
            reloaded.answer().is_ok(),
        ];
        assert_eq!(verdicts, [answers; 4], "{reply:?}");
    }
}

#[tokio::test]
async fn a_partial_message_keeps_its_text_and_finishes_nothing() {
    let whole = message("end_turn", ["The dose is".into(), Block::thinking("Let me see", None)]);
    let events = whole.to_events(100).into_iter().take(6);
    let (mock, client) = serve([Reply::events(events), Reply::text("The dose is 10.")]);
    let error = client.send(&hello()).await.unwrap_err();
    let mut conversation = started();
    conversation.commit(error.partial().unwrap(), client.provider()).unwrap();
    assert_eq!(outline(conversation.turns()), "U[Hello] A[The dose is]");
    assert!(!conversation.is_finished() && conversation.answer().is_err());
    assert!(!conversation.usage().is_final());

    let outcome = client.run(&mut conversation, &Tools::new()).await.unwrap();
    assert_eq!(outcome.answer().unwrap(), "The dose is 10.");
    assert_says(mock.requests()[1].prompt(), "whole");
}

/// Cuts replies at every event, and closes each in the ways that gateways do.
#[tokio::test]
async fn no_cut_reply_answers_or_runs_a_call_whose_input_had_not_all_come() {
    let stop = "data: {\"type\":\"message_stop\"}\n\n";
    let error =
        "data: {\"type\":\"error\",\"error\":{\"type\":\"api_error\",\"message\":\"x\"}}\n\n";
    let ran = Arc::new(Mutex::new(Vec::new()));
    let seen = ran.clone();
    let tools = Tools::new().add_raw(definition("write"), move |input| {
        seen.lock().unwrap().push(input);
        async {}
    });
    let (mock, client) = serve([]);
    let mut rng = fastrand::Rng::with_seed(11);
    for _ in 0..12 {
        let blocks = (0..rng.usize(1..4)).map(|n| match rng.u8(..3) {
            0 => Block::thinking("Thinking it over", Some("seal".to_owned())),
            1 => Block::text("Some words"),
            _ => Block::tool_use(format!("c{n}"), "write", json!({"incomplete_json": "a.rs"})),
        });
        let whole = message("end_turn", blocks.collect::<Vec<_>>());
        let events = whole.to_events(rng.usize(6..20));
        for cut in 0..events.len() - 2 {
            let arrived: String = events[..cut].iter().map(Event::to_frame).collect();
            let index = events[..cut].iter().filter(|it| it.kind() == "content_block_stop").count();
            let block_stop =
                format!("data: {{\"type\":\"content_block_stop\",\"index\":{index}}}\n\n{stop}");
            for ending in ["", stop, &block_stop, "data: [DONE]\n\n", error] {
                mock.push(Reply::raw(format!("{arrived}{ending}")));
                let mut conversation = started();
                let outcome = client.run(&mut conversation, &tools).max_turns(1).await;
                match &outcome {
                    Ok(outcome) => assert!(outcome.answer().is_err(), "{arrived}{ending}"),
                    Err(error) => {
                        let Some(partial) = error.partial() else { continue };
                        assert!(partial.answer().is_err(), "{arrived}{ending}");
                        conversation.commit(partial, client.provider()).unwrap();
                    }
                }
                assert!(conversation.answer().is_err(), "{arrived}{ending}");
                if !conversation.is_finished() {
                    client.run(&mut conversation, &tools).max_turns(1).await.map(drop).unwrap();
                }
            }
        }
    }
    let ran = ran.lock().unwrap();
    assert!(!ran.is_empty());
    assert_eq!(ran.iter().find(|input| input.as_str() != r#"{"incomplete_json":"a.rs"}"#), None);
}

#[test]
fn sessions_on_one_file_take_turns_and_leave_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chat.json");
    let add_turns = || {
        for _ in 0..10 {
            let mut session = Session::open(&path).unwrap();
            assert!(Session::try_open(&path).unwrap().is_none() && started().save(&path).is_err());
            let mut conversation = session.load().unwrap().unwrap_or_else(started);
            conversation.push_user("More").unwrap();
            session.save(&conversation).unwrap();
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(add_turns))));
    assert_eq!(Conversation::load(&path).unwrap().unwrap().turns().len(), 41);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
