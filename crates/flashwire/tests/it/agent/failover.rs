//! Other providers and models, repeats, and what they cost.

use flashwire::protocol::{ThinkingConfig, ToolChoice};
use flashwire::{Effort, ErrorKind, Outcome, PriceList, Prices, RunEvent};

use super::*;

fn other(script: impl IntoIterator<Item = Reply>) -> (Mock, Client) {
    let mock = Mock::builder().key("other-key").script(script).start().unwrap();
    let client = Client::builder().base_url(mock.url()).key("other-key").build().unwrap();
    (mock, client.with(|options| options.retries(0)))
}

fn thoughtful(id: &str) -> Reply {
    Reply::message(message("tool_use", [Block::thinking(id, Some(id.into())), call(id, "t")]))
}

fn no_credit() -> Reply {
    Reply::error(402, "insufficient balance")
}

#[tokio::test]
async fn a_conversation_moves_on_stays_there_and_comes_round_again() {
    let (first, client) = serve([thoughtful("f.t:0"), no_credit(), Reply::text("Home")]);
    let (second, fallback) = other([thoughtful("b"), Reply::text("Away"), no_credit()]);
    let (mut conversation, tools, mut moves) = (started(), giving("ran"), Vec::new());
    for answer in ["Away", "Home"] {
        let run = client.run(&mut conversation, &tools).failover(&fallback, "other");
        let outcome = run.on_event(|event| {
            if let RunEvent::FailingOver { error, provider, model, .. } = event {
                moves.push(format!("{} {} {model}", error.kind(), provider.name()));
            }
        });
        assert_eq!(outcome.await.unwrap().answer().unwrap(), answer);
        conversation = Conversation::from_json(&conversation.to_json()).unwrap();
        conversation.push_user("More").unwrap();
    }

    assert_eq!(moves, ["quota custom other", "quota evolink MiniMax-M3.1-Flash"]);
    let (home, away) = (sent(&first), sent(&second));
    assert_eq!(outline(&away[1].messages), "U[Hello] A[?f_t_0] U[=f_t_0] A[thinking ?b] U[=b]");
    let back = "U[Hello] A[thinking ?f.t:0] U[=f.t:0] A[?b] U[=b] A[Away] U[More]";
    assert_eq!((home.len(), outline(&home[2].messages)), (3, back.to_owned()));
    assert_eq!(outline(conversation.turns()).matches("thinking").count(), 2);
    let models = conversation.ledger().models().map(|(model, it)| (model, it.replies, it.failed));
    assert_eq!(models.collect::<Vec<_>>(), [(MINIMAX_M3_1_FLASH, 2, 1), ("other", 2, 1)]);
}

#[tokio::test]
async fn what_may_be_billed_or_is_wrong_anywhere_goes_nowhere_else() {
    let cut = Reply::text("A long enough answer").cut_after(600);
    for failure in [Reply::hang_up(), cut, Reply::error(504, "Late"), Reply::error(400, "Bad")] {
        let ((_first, client), (second, fallback)) = (serve([failure]), other([]));
        let (mut conversation, tools) = (started(), Tools::new());
        client.run(&mut conversation, &tools).failover(&fallback, "other").await.unwrap_err();
        assert_eq!(second.request_count(), 0);
    }
}

#[tokio::test]
async fn a_conversation_stays_as_it_was_if_every_provider_refuses() {
    let ((_first, client), (_second, fallback)) = (serve([no_credit()]), other([no_credit()]));
    let nobody = client_of(provider());
    let (mut conversation, tools) = (started(), giving(()));
    let run = client.run(&mut conversation, &tools).failover(&nobody, "a").failover(&fallback, "b");
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Quota);
    assert_eq!(conversation.request(), started().request());
    assert_eq!(conversation.ledger().total().failed, 2);
}

#[tokio::test]
async fn settings_are_adapted_only_while_away_and_an_unfit_fallback_is_passed_over() {
    let (first, client) = other([no_credit(), Reply::text("Home")]);
    let ((_second, unfit), (third, fallback)) = (serve([]), other([Reply::text("Away")]));
    let request = Request::new("home").max_tokens(8192).user("Hello");
    let mut conversation =
        Conversation::new(request.thinking(ThinkingConfig::budget(4000))).unwrap();
    let tools = Tools::new().add_raw(definition("fs.read"), |_| async {});
    let run = client.run(&mut conversation, &tools).failover(&unfit, MINIMAX_M3_1_FLASH);
    run.failover(&fallback, "MiniMax-M3").await.unwrap().answer().unwrap();
    assert_eq!(sent(&third)[0].max_tokens, Some(131_072));

    conversation.push_user("More").unwrap();
    assert_eq!(conversation.next_request(client.provider()).unwrap().model, "home");
    client.run(&mut conversation, &tools).await.unwrap().answer().unwrap();
    let [before, after] = &sent(&first)[..] else { panic!() };
    assert_eq!((&after.thinking, after.max_tokens), (&before.thinking, Some(8192)));
}

#[tokio::test]
async fn repeats_are_saved_and_stop_at_the_cost_limit() {
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 1}}});
    let start = format!("data: {start}\n\n");
    let (mock, client) = serve((0..9).map(|_| Reply::raw(start.clone())));
    let (mut conversation, tools, mut saves) = (started(), giving(()), 0);
    let run = client.run(&mut conversation, &tools).repeat_broken(9).on_commit(|_| {
        saves += 1;
        Ok(())
    });
    let outcome = run.max_cost(1.0, Prices::per_million(1e6, 0.0)).await.unwrap();
    assert!(matches!(outcome, Outcome::CostLimit));
    assert_eq!((mock.request_count(), saves), (1, 1));
}

#[test]
fn moving_brings_the_settings_within_the_new_models_limits() {
    let strict = hello().max_tokens(600_000).temperature(3.0).effort(Effort::from("odd"));
    let strict = strict.thinking(ThinkingConfig::budget(2000)).tool_choice(ToolChoice::tool("t"));
    let mut conversation = Conversation::new(strict).unwrap();
    conversation.move_to(&Provider::evolink(), MINIMAX_M3_1_FLASH);
    let moved = conversation.request();
    assert_eq!(moved.check(Provider::evolink().limits(MINIMAX_M3_1_FLASH)), Ok(()));
    assert_eq!(moved.max_tokens, Some(524_288));

    let usual = Provider::evolink().request(MINIMAX_M3_1_FLASH).temperature(1.5);
    let adapted = Provider::anthropic().adapt(usual, "claude");
    assert_eq!(adapted, Request::new("claude").max_tokens(8192).temperature(1.0));
}

#[test]
fn an_edit_keeps_the_authors_and_ids_stay_distinct() {
    let mut conversation = started();
    for id in ["dropped", "a.b", "a:b", "a.b"] {
        let reply = message("tool_use", [Block::thinking("Hm", Some(id.into())), call(id, "t")]);
        conversation.commit(&reply, &provider()).unwrap();
        conversation.push_result(id, "ran").unwrap();
    }
    conversation
        .configure(|settings| Request::new("other").max_tokens(settings.max_tokens.unwrap_or(9)))
        .unwrap();
    conversation.edit(|turns| drop(turns.drain(1..3))).unwrap();
    assert_eq!(
        outline(&conversation.next_request(&provider()).unwrap().messages),
        "U[Hello] A[?a_b] U[=a_b] A[?a_b_1] U[=a_b_1] A[?a_b_2] U[=a_b_2]"
    );
}

#[tokio::test]
async fn a_broken_turn_is_repeated_only_on_request_and_is_counted_and_told() {
    let broken = || calls_to_t(&["lost"]).fail_after(4, flashwire_mock::Failure::overloaded());
    let refused = Reply::error(529, "Busy").header("retry-after-ms", 1);
    let (_mock, client) = serve([
        refused,
        broken(),
        Reply::hang_up(),
        Reply::text("Hi"),
        broken(),
        broken(),
        broken(),
    ]);
    let client = client.with(|options| options.retries(1));
    let (mut conversation, tools, mut told) = (started(), giving(()), Vec::new());
    let run =
        client.run(&mut conversation, &tools).repeat_broken(2).on_event(|event| match event {
            RunEvent::Retrying(error, _) => told.push(format!("retry {}", error.kind())),
            RunEvent::Repeating(error) => told.push(format!("repeat {}", error.kind())),
            _ => {}
        });
    assert_eq!(run.await.unwrap().answer().unwrap(), "Hi");
    assert_eq!(told, ["retry overloaded", "repeat overloaded", "repeat connect"]);
    assert_eq!(outline(conversation.turns()), "U[Hello] A[Hi]");

    conversation.push_user("More").unwrap();
    assert!(
        client.run(&mut conversation, &tools).repeat_broken(2).await.unwrap_err().may_be_billed()
    );
    let total = conversation.ledger().total();
    assert_eq!((total.replies, total.failed, total.unknown), (1, 6, 5));
}

#[tokio::test]
async fn each_model_has_its_prices_and_a_run_stops_at_its_cost() {
    let (first, client) = serve([calls_to_t(&["a"]), no_credit()]);
    let (second, fallback) = other((0..9).map(|_| calls_to_t(&["b"])));
    let (mut conversation, tools) = (started(), giving(()));
    let prices = PriceList::new().model("minimax-m3.1-flash", Prices::per_million(1e5, 0.0));

    let run = client.run(&mut conversation, &tools).failover(&fallback, "other");
    assert_says(run.max_cost(9.0, prices.clone()).await.unwrap_err(), "no prices for \"other\"");
    assert_eq!(first.request_count(), 0);

    let prices = prices.model("other", Prices::per_million(0.0, 1e6));
    let run = client.run(&mut conversation, &tools).failover(&fallback, "other");
    let outcome = run.max_cost(9.0, prices.clone()).await.unwrap();
    assert!(matches!(outcome, Outcome::CostLimit) && second.request_count() == 2);
    assert_eq!(
        (conversation.ledger().cost(&prices).unwrap(), pending(&conversation)),
        (11.0, vec!["b"])
    );
}

#[tokio::test]
async fn a_cost_limit_that_cannot_be_measured_stops_the_run() {
    let mut silent = message("tool_use", [call("a", "t")]);
    silent.usage = Usage::default();
    let (mock, client) = serve((0..3).map(|_| Reply::raw(silent.to_json())));
    let (mut conversation, tools) = (started(), giving(()));
    let run = client.run(&mut conversation, &tools).max_cost(1.0, Prices::per_million(1.0, 1.0));
    assert_says(run.await.unwrap_err(), "reports no usage");
    assert_eq!(mock.request_count(), 1);
}
