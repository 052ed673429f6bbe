use flashwire::protocol::{Content, ModelLimits};
use flashwire::{Effort, ErrorKind, Prices};

use super::*;

fn after(reply: &Message) -> Conversation {
    let mut conversation = started();
    conversation.commit(reply, &provider()).unwrap();
    conversation
}

#[test]
fn any_reply_leaves_a_valid_history() {
    let text = || Block::text("Hi");
    let search = Block::from_json(r#"{"type":"server_tool_use","id":"s","name":"web"}"#).unwrap();
    // The stop reason and the blocks; then the turns that they add, and what follows.
    let cases = [
        ("end_turn", vec![text()], " A[Hi]", "finished"),
        ("max_tokens", vec![Block::thinking("Hm", None)], "", "finished"),
        ("end_turn", vec![], "", "finished"),
        ("end_turn", vec![Block::text("")], "", "finished"),
        ("pause_turn", vec![text()], " A[Hi]", "a request"),
        ("compaction", vec![text()], " A[Hi]", "a request"),
        ("tool_use", vec![text()], " A[Hi]", "finished"),
        ("end_turn", vec![call("a", "t")], " A[?a]", "a"),
        ("max_tokens", vec![incomplete("a", "t")], " A[?a] U[!a]", "a request"),
        ("max_tokens", vec![call("a", "t"), incomplete("b", "t")], " A[?a ?b]", "a"),
        ("refusal", vec![call("a", "t")], " A[?a] U[!a]", "finished"),
        ("schema_enforcement_failed", vec![text(), call("a", "t")], "", "finished"),
        ("tool_use", vec![incomplete("a", "t"), call("a", "t")], " A[?a ?a_2]", "a_2"),
        (
            "tool_use",
            vec![call("a", "t"), call("a", "t"), call("a_2", "t")],
            " A[?a ?a_3 ?a_2]",
            "a a_3 a_2",
        ),
        ("end_turn", vec![Block::tool_result("x", "stray")], "", "finished"),
        (
            "end_turn",
            vec![search, Block::tool_result("s", "found")],
            " A[server_tool_use =s]",
            "finished",
        ),
    ];
    for (stop_reason, blocks, added, next) in cases {
        let reply = message(stop_reason, blocks);
        let mut conversation = after(&reply);
        assert_eq!(outline(conversation.turns()), format!("U[Hello]{added}"), "{reply:?}");
        let follows = match conversation.next_request(&provider()) {
            Ok(_) => "a request".to_owned(),
            Err(_) if conversation.is_finished() => "finished".to_owned(),
            Err(_) => pending(&conversation).join(" "),
        };
        assert_eq!(follows, next, "{reply:?}");
        assert_eq!(*conversation.usage(), reply.usage);

        conversation.push_user("More.").unwrap();
        conversation.next_request(&provider()).unwrap().check(&ModelLimits::NONE).unwrap();
    }
}

#[test]
fn results_stand_in_call_order_and_before_the_users_words() {
    let calls = ["a", "b", "c"].map(|id| call(id, "t"));
    let mut conversation = after(&message("tool_use", calls));
    conversation.push_result("c", "3").unwrap();
    conversation.push_result("a", "1").unwrap();
    assert_eq!(pending(&conversation), ["b"]);
    assert_says(conversation.next_request(&provider()).unwrap_err(), "\"b\"");

    conversation.push_user("Stop.").unwrap();
    assert_eq!(outline(conversation.turns()), "U[Hello] A[?a ?b ?c] U[=a !b =c] U[Stop.]");
}

#[test]
fn a_second_reply_gives_up_the_calls_of_the_first() {
    let mut conversation = after(&message("tool_use", [call("a", "t")]));
    conversation.commit(&message("tool_use", [call("a", "t")]), &provider()).unwrap();
    assert_eq!(outline(conversation.turns()), "U[Hello] A[?a] U[!a] A[?a]");
    assert_eq!(pending(&conversation), ["a"]);
}

#[test]
fn what_would_spoil_the_history_is_refused_and_changes_nothing() {
    type Change = fn(&mut Conversation) -> Result<(), flashwire::Error>;
    let cases: [(Change, &str); 9] = [
        (|it| it.push_user(" \n"), "blank"),
        (|it| it.push_user([Block::text("")]), "blank"),
        (|it| it.push_user(Content::default()), "blank"),
        (|it| it.push_user(Block::tool_result("b", "2")), "push_result"),
        (|it| it.push_user(incomplete("z", "t")), "incomplete_tool_use"),
        (|it| it.push_result("a", "again"), "\"a\""),
        (|it| it.push_result("z", "stray"), "\"z\""),
        (|it| it.push_result("b", call("z", "t")), "tool_use"),
        (|it| it.configure(|settings| settings.max_tokens(1).user("Hi")), "push_user"),
    ];
    let mut before = after(&message("tool_use", [call("a", "t"), call("b", "t")]));
    before.push_result("a", "1").unwrap();
    for (change, words) in cases {
        let mut conversation = before.clone();
        let error = change(&mut conversation).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest);
        assert_says(error, words);
        assert_eq!(conversation, before);
    }
}

#[test]
fn a_request_is_checked_and_put_in_order() {
    let asked = hello().assistant([call("a", "t"), call("b", "t")]);
    let jumbled = [Block::text("Hi"), Block::tool_result("b", "2"), Block::tool_result("a", "1")];
    let conversation = Conversation::new(asked.clone().user(jumbled)).unwrap();
    assert_eq!(outline(conversation.turns()), "U[Hello] A[?a ?b] U[=a =b Hi]");

    assert_eq!(pending(&Conversation::new(asked.clone()).unwrap()), ["a", "b"]);
    assert_says(Conversation::new(asked.user("Hi")).unwrap_err(), "no tool_result");

    let cut = hello().reply(&message("max_tokens", [incomplete("a", "t")]));
    assert_eq!(outline(Conversation::new(cut).unwrap().turns()), "U[Hello] A[?a] U[!a]");
}

#[test]
fn settings_change_and_turns_stay() {
    let mut conversation = started();
    conversation.configure(|settings| settings.system("Be brief.").effort(Effort::Low)).unwrap();
    assert_eq!(*conversation.request(), hello().system("Be brief.").effort(Effort::Low));
}

#[test]
fn truncating_never_makes_a_call_pending_again() {
    let mut whole = after(&message("end_turn", [Block::text("Hi")]));
    whole.push_user("More.").unwrap();
    whole.commit(&message("tool_use", [call("a", "t")]), &provider()).unwrap();
    whole.push_result("a", "huge").unwrap();
    whole.commit(&message("tool_use", [call("b", "t"), call("c", "t")]), &provider()).unwrap();
    whole.push_result("c", "3").unwrap();
    let cases = [
        (0, "", false),
        (2, "U[Hello] A[Hi]", true),
        (4, "U[Hello] A[Hi] U[More.] A[?a] U[!a]", false),
        (5, "U[Hello] A[Hi] U[More.] A[?a] U[=a]", false),
    ];
    for (len, turns, finished) in cases {
        let mut conversation = whole.clone();
        conversation.truncate(len);
        assert_eq!(outline(conversation.turns()), turns);
        assert_eq!((conversation.is_finished(), pending(&conversation).len()), (finished, 0));
        assert_eq!(Conversation::from_json(&conversation.to_json()).unwrap(), conversation);
    }
    let mut untouched = whole.clone();
    untouched.truncate(6);
    assert_eq!(untouched, whole);
}

#[test]
fn usage_and_cost_add_up() {
    let mut reply = message("pause_turn", [Block::text("Hi")]);
    reply.usage = Usage::new(1_000_000, 500_000);
    reply.usage.cache_read_input_tokens = Some(2_000_000);
    reply.usage.cache_creation_input_tokens = Some(250_000);
    let mut conversation = after(&reply);
    conversation.commit(&reply, &provider()).unwrap();

    assert_eq!(conversation.usage().total_tokens(), 7_500_000);
    let prices = Prices::per_million(1.0, 4.0);
    assert_eq!(conversation.cost(&prices), 10.5);
    assert_eq!(conversation.cost(&prices.cache_read(0.25).cache_write(2.0)), 8.0);
}

#[test]
fn a_cut_answer_is_still_cut_after_saving() {
    for (stop_reason, wanted) in
        [("end_turn", Some("Hi")), ("max_tokens", None), ("pause_turn", None)]
    {
        let saved = after(&message(stop_reason, [Block::text("Hi")])).to_json();
        assert_eq!(Conversation::from_json(&saved).unwrap().answer().ok().as_deref(), wanted);
    }
    assert_says(Conversation::new(hello().user(" ")).unwrap_err(), "blank");
}

#[test]
fn scripted_and_real_replies_never_mix() {
    let reply = message("pause_turn", [Block::text("Hi")]);
    for (first, second) in
        [(provider(), provider().scripted()), (provider().scripted(), provider())]
    {
        let mut conversation = started();
        conversation.commit(&reply, &first).unwrap();
        let mut loaded = Conversation::from_json(&conversation.to_json()).unwrap();
        assert_eq!(loaded.is_scripted(), first.is_scripted());
        assert!(loaded.next_request(&first).is_ok());
        assert_eq!(loaded.next_request(&second).unwrap_err().kind(), ErrorKind::Config);
        assert_says(loaded.commit(&reply, &second).unwrap_err(), "scripted");
        assert_eq!(loaded, conversation);
    }
}
