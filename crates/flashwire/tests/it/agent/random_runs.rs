//! Seeded scripts of replies, broken calls, failures, cancellations, restarts, interruptions,
//! steering, edits, compaction and failover.

use std::collections::HashSet;
use std::future::{poll_fn, ready};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use fastrand::Rng;
use flashwire::protocol::ModelLimits;
use flashwire::{Approval, Compaction, Error, ErrorKind, RunEvent};

use super::*;

#[tokio::test]
async fn the_history_stays_valid_and_no_finished_call_runs_twice() {
    let (mut finished, mut resumed) = (0, 0);
    for seed in 0..150 {
        let ledger = Arc::new(Mutex::new(Ledger::default()));
        let (mut model_rng, model_ledger) = (Rng::with_seed(seed), ledger.clone());
        let model = move |_: &_| random_reply(&mut model_rng, &mut model_ledger.lock().unwrap());
        let mock = Mock::builder().respond(model).start().unwrap();
        let client = client_of(Provider::custom(mock.url())).with(|options| options.check(false));
        let conversation = converse(Rng::with_seed(!seed), &client, &tools(&ledger)).await;

        for request in sent(&mock) {
            assert_valid(&request, seed);
            let open = request.messages.last().unwrap().content.blocks();
            assert!(!open.iter().any(|it| matches!(it, Block::ToolUse(_))), "seed {seed}");
        }
        let ledger = ledger.lock().unwrap();
        let history = conversation.request().to_json();
        let mut ended = HashSet::new();
        for &(serial, has_ended) in &ledger.log {
            assert!(!ledger.forbidden.contains(&serial), "seed {seed}: {serial} must not run");
            assert!(!ended.contains(&serial), "seed {seed}: {serial} ran again");
            if has_ended {
                ended.insert(serial);
                assert!(history.contains(&format!("<{serial}>")), "seed {seed}: {serial} is lost");
            }
        }
        finished += ended.len();
        let starts =
            |serial: &&u32| ledger.log.iter().filter(|it| **it == (**serial, false)).count();
        resumed += ended.iter().filter(|serial| starts(serial) > 1).count();
    }
    assert!(finished > 300 && resumed > 5, "the scripts were too tame: {finished}, {resumed}");
}

#[tokio::test]
async fn every_request_is_valid_and_counted_whatever_is_done_to_a_run() {
    let (mut compactions, mut moves) = (0, 0);
    for seed in 0..100 {
        let ledger = Arc::new(Mutex::new(Ledger::default()));
        let mocks = [1, 2].map(|salt| {
            let (mut rng, ledger) = (Rng::with_seed(seed * 3 + salt), ledger.clone());
            let model = move |received: &flashwire_mock::Received| match rng.u8(..12) {
                0 => Reply::error(400, "prompt is too long"),
                1 => Reply::error(402, "insufficient balance"),
                2.. if received.prompt().contains("Summarise") && rng.bool() => {
                    Reply::text("So far.")
                }
                _ => random_reply(&mut rng, &mut ledger.lock().unwrap()),
            };
            Mock::builder().respond(model).start().unwrap()
        });
        let [first, second] = mocks.each_ref().map(|mock| client_of(Provider::custom(mock.url())));
        let (mut rng, tools, mut conversation) = (Rng::with_seed(!seed), tools(&ledger), started());
        let mut steered = Vec::new();
        for round in 0..10 {
            match rng.u8(..6) {
                0 => conversation.steer("Meanwhile.").unwrap(),
                1 => conversation.truncate(rng.usize(1..20)),
                2 => {
                    conversation.move_to(first.provider(), ["third", MINIMAX_M3_1_FLASH][round % 2])
                }
                3 => drop(conversation.edit(|turns| drop(turns.remove(rng.usize(..turns.len()))))),
                _ => conversation = Conversation::from_json(&conversation.to_json()).unwrap(),
            }
            if conversation.is_finished() || conversation.turns().is_empty() {
                conversation.push_user("More.").unwrap();
            }
            let run = first.run(&mut conversation, &tools).max_turns(6).repeat_broken(rng.u32(..2));
            let (control, mut rng) = (run.control(), rng.fork());
            let run = run.failover(&second, "second").compact(Compaction::default().window(400));
            let watched = run.on_event(|event| {
                compactions += u32::from(matches!(event, RunEvent::Compacted(_)));
                moves += u32::from(matches!(event, RunEvent::FailingOver { .. }));
                match rng.u8(..60) {
                    0 => control.interrupt(),
                    1 => steered.push(control.steer("Also this.")),
                    _ => {}
                }
            });
            drop(watched.await);
        }

        assert!(steered.iter().all(Result::is_ok), "seed {seed}");
        let requests: Vec<_> = mocks.iter().flat_map(sent).collect();
        for request in &requests {
            assert_eq!(request.check(&ModelLimits::NONE), Ok(()), "seed {seed}");
        }
        let total = conversation.ledger().total();
        let counted = total.replies + total.summaries + total.failed + total.interrupted;
        assert_eq!(counted, requests.len() as u64, "seed {seed}");
        let ledger = ledger.lock().unwrap();
        let starts: Vec<_> = ledger.log.iter().filter(|it| !it.1).map(|it| it.0).collect();
        assert_eq!(starts.iter().collect::<HashSet<_>>().len(), starts.len(), "seed {seed}");
        assert!(!starts.iter().any(|serial| ledger.forbidden.contains(serial)), "seed {seed}");
    }
    assert!(compactions > 30 && moves > 100, "the scripts were too tame: {compactions}, {moves}");
}

#[derive(Default)]
struct Ledger {
    /// Every call carries a serial number in its input, since its id can repeat.
    last_serial: u32,
    forbidden: HashSet<u32>,
    /// Each start of a call, and each end.
    log: Vec<(u32, bool)>,
}

/// Runs, interrupts and restarts one conversation.
async fn converse(mut rng: Rng, client: &Client, tools: &Tools) -> Conversation {
    let seed = !rng.get_seed();
    let mut conversation = started();
    for _ in 0..8 {
        let before = conversation.turns().to_vec();
        if conversation.is_finished() || rng.u8(..6) == 0 {
            conversation.push_user("More.").unwrap();
        }
        let mut saved = conversation.to_json();
        let (mut hook_rng, mut approval_rng) = (rng.fork(), rng.fork());
        let mut run = client
            .run(&mut conversation, tools)
            .max_turns(rng.usize(1..5))
            .concurrency(rng.usize(1..4))
            .approve(|_| match approval_rng.u8(..8) {
                0 => ready(Approval::Refuse("no".to_owned())),
                _ => ready(Approval::Allow),
            })
            .on_commit(|conversation| {
                assert_valid(conversation.request(), seed);
                saved = conversation.to_json();
                match hook_rng.u8(..12) {
                    0 => Err(Error::new(ErrorKind::Config, "stop")),
                    _ => Ok(()),
                }
            })
            .into_future();
        let mut polls_left = if rng.bool() { rng.u32(1..12) } else { u32::MAX };
        poll_fn(|cx| {
            polls_left -= 1;
            let ended = run.as_mut().poll(cx).is_ready();
            if ended || polls_left == 0 { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        drop(run);

        assert!(conversation.turns().starts_with(&before), "seed {seed}");
        let loaded = Conversation::from_json(&saved).unwrap();
        assert_eq!(loaded, conversation, "seed {seed}");
        if rng.bool() {
            conversation = loaded;
        }
    }
    conversation.push_user("Enough.").unwrap();
    conversation
}

/// Beyond the request checks: the turn after a reply's calls holds just their results, in order.
fn assert_valid(request: &Request, seed: u64) {
    assert_eq!(request.check(&ModelLimits::NONE), Ok(()), "seed {seed}");
    let ids = |turn: &Turn, role| -> Vec<String> {
        let ids = turn.content.blocks().iter().filter_map(|block| match block {
            Block::ToolUse(call) => Some(call.id.clone()),
            Block::ToolResult(result) => Some(result.tool_use_id.clone()),
            _ => None,
        });
        if turn.role == role { ids.collect() } else { Vec::new() }
    };
    for pair in request.messages.windows(2) {
        let calls = ids(&pair[0], Role::Assistant);
        assert_eq!(calls, ids(&pair[1], Role::User), "seed {seed}");
        assert_eq!(calls.iter().collect::<HashSet<_>>().len(), calls.len(), "seed {seed}");
    }
}

fn tools(ledger: &Arc<Mutex<Ledger>>) -> Tools {
    let ledger = ledger.clone();
    Tools::new().add_raw(definition("work"), move |input| {
        let ledger = ledger.clone();
        async move {
            // An incomplete call shows its number here too, however it is wrapped.
            let digits: String = input.as_str().chars().filter(char::is_ascii_digit).collect();
            let serial: u32 = digits.parse().unwrap();
            ledger.lock().unwrap().log.push((serial, false));
            for _ in 0..serial * 7 % 5 {
                tokio::task::yield_now().await;
            }
            ledger.lock().unwrap().log.push((serial, true));
            match serial % 7 {
                0 => std::panic::resume_unwind(Box::new(format!("<{serial}>"))),
                1 => Err(format!("<{serial}>")),
                _ => Ok(format!("<{serial}>")),
            }
        }
    })
}

fn random_reply(rng: &mut Rng, ledger: &mut Ledger) -> Reply {
    let odd = ["end_turn", "max_tokens", "pause_turn", "refusal", "schema_enforcement_failed"];
    let stop_reason = odd.get(rng.usize(..12)).copied().unwrap_or("tool_use");
    let fault = rng.u8(..12);
    let void = fault < 3 || matches!(stop_reason, "refusal" | "schema_enforcement_failed");

    let mut blocks = Vec::new();
    for _ in 0..rng.u8(..6) {
        ledger.last_serial += 1;
        let (serial, id, kind) = (ledger.last_serial, format!("id{}", rng.u8(..4)), rng.u8(..10));
        if void || kind < 5 {
            ledger.forbidden.insert(serial);
        }
        blocks.push(match kind {
            0 => Block::text(if rng.bool() { "" } else { "Well." }),
            1 => Block::thinking("Hm.", Some("c2ln".to_owned())),
            2 => Block::tool_use(id, "unknown", json!({"serial": serial})),
            3 | 4 => {
                Block::incomplete_tool_use(id, "work".into(), format!("{{\"serial\":{serial}"))
            }
            _ => Block::tool_use(id, "work", json!({"serial": serial})),
        });
    }
    let reply = Reply::message(message(stop_reason, blocks));
    match fault {
        0 => Reply::error(500, "Oops"),
        1 => reply.cut_after(rng.usize(..300)),
        2 => reply.fail_after(rng.usize(..2), flashwire_mock::Failure::overloaded()),
        _ => reply,
    }
}
