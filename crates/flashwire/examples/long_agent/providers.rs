//! Two scripted providers, which enforce a window, check each history, and keep their own count.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::{Arc, Mutex};

use flashwire::{Block, Client, Ledger, Message, Provider, Request, StopReason, Usage};
use flashwire_mock::{Mock, Received, Reply};
use serde_json::{Value, json};

pub(crate) const STEPS: u64 = 2000;
pub(crate) const WINDOW: u64 = 32_000;
pub(crate) const FIRST_MODEL: &str = "first-model";
pub(crate) const SECOND_MODEL: &str = "second-model";
/// The start of a reply that never ends.
pub(crate) const RAMBLING: &str = "Let me muse...";

pub(crate) struct Providers {
    pub(crate) first: Client,
    pub(crate) second: Client,
    books: Arc<Mutex<Books>>,
    _mocks: [Mock; 2],
}

impl Providers {
    pub(crate) fn start() -> Result<Self, Box<dyn Error>> {
        let books = Arc::new(Mutex::new(Books::default()));
        let start = |seed| -> Result<_, Box<dyn Error>> {
            let (books, mut random) = (books.clone(), fastrand::Rng::with_seed(seed));
            let respond = move |it: &Received| books.lock().unwrap().respond(it, &mut random);
            // A mock refuses any history that fails `Request::check`.
            let mock = Mock::builder().record(false).respond(respond).start()?;
            let provider = Provider::custom(mock.url()).scripted();
            Ok((Client::builder().provider(provider).key("mock").build()?, mock))
        };
        let ((first, one), (second, two)) = (start(1)?, start(2)?);
        Ok(Self { first, second, books, _mocks: [one, two] })
    }

    pub(crate) fn check(&self, ledger: &Ledger) -> Result<(), Box<dyn Error>> {
        let books = self.books.lock().unwrap();
        let counted = ledger.models().map(|(model, it)| {
            let (tokens, complete) = (it.usage.total_tokens(), it.replies + it.summaries);
            let (failed, interrupted, unknown) = (it.failed, it.interrupted, it.unknown);
            (model.to_owned(), Account { tokens, complete, failed, interrupted, unknown })
        });
        let counted = BTreeMap::from_iter(counted);
        if counted != books.accounts {
            return Err(
                format!("the ledger has {counted:?}, the mocks {:?}", books.accounts).into()
            );
        }
        println!("The ledger agrees with the mocks: {counted:?}");
        let share = 100.0 * books.repeated_bytes as f64 / books.bytes as f64;
        println!("{share:.1} % of the prompts' bytes repeated the start of the request before");
        if share >= 90.0 { Ok(()) } else { Err("the prompt cache would miss too often".into()) }
    }
}

#[derive(Default)]
struct Books {
    accounts: BTreeMap<String, Account>,
    last_body: Vec<u8>,
    bytes: usize,
    repeated_bytes: usize,
    calls: u64,
}

#[derive(Debug, Default, PartialEq)]
struct Account {
    tokens: u64,
    complete: u64,
    failed: u64,
    interrupted: u64,
    unknown: u64,
}

impl Books {
    fn respond(&mut self, received: &Received, random: &mut fastrand::Rng) -> Reply {
        let (body, request) = (&received.body, received.request.as_ref().unwrap());
        self.repeated_bytes += body.iter().zip(&self.last_body).take_while(|(a, b)| a == b).count();
        self.bytes += body.len();
        self.last_body = body.to_vec();
        self.calls += 1;

        let account = self.accounts.entry(request.model.clone()).or_default();
        let prompt_tokens = body.len() as u64 / 4;
        let refusal = match random.u8(..100) {
            _ if has_foreign_thinking(request) => Some(Reply::error(400, "invalid signature")),
            _ if prompt_tokens > WINDOW => Some(Reply::error(400, "prompt is too long")),
            _ if request.model == FIRST_MODEL && account.complete >= STEPS / 2 => {
                Some(Reply::error(402, "insufficient balance"))
            }
            0..2 => Some(Reply::error(529, "Overloaded").header("retry-after-ms", 1)),
            _ => None,
        };
        if let Some(refusal) = refusal {
            account.failed += 1;
            return refusal;
        }

        let is_summary = received.prompt().contains("Summarise this conversation");
        let mut message = next_message(request, is_summary, self.calls, random);
        message.usage = Usage::new(prompt_tokens, message.to_json().len() as u64 / 4);
        match random.u8(..100) {
            0 => {
                (account.failed, account.unknown) = (account.failed + 1, account.unknown + 1);
                Reply::message(message).cut_after(600)
            }
            1 if !is_summary => {
                account.interrupted += 1;
                account.unknown += 1;
                Reply::text(format!("{RAMBLING}{}", " and so on".repeat(99)))
                    .delta_len(RAMBLING.len())
                    .stall_after(2000)
            }
            _ => {
                account.complete += 1;
                account.tokens += message.usage.total_tokens();
                Reply::message(message)
            }
        }
    }
}

/// The model goes on from the last step that it can see.
fn next_message(
    request: &Request,
    is_summary: bool,
    serial: u64,
    random: &mut fastrand::Rng,
) -> Message {
    let step = blocks(request).rev().find_map(|block| match block {
        Block::ToolUse(call) => call.input.deserialize_into::<Value>().ok()?["step"].as_u64(),
        _ => None,
    });
    let mut message = Message::new(format!("mock-{serial}"), &request.model);
    message.content.push(Block::thinking("One step after another.", Some(request.model.clone())));
    let (block, stop_reason) = match step.unwrap_or(0) {
        step if is_summary => (format!("Steps 1 to {step} are done.").into(), StopReason::EndTurn),
        STEPS => (format!("All {STEPS} steps are done.").into(), StopReason::EndTurn),
        step => {
            let input = json!({"plan": "Do this. ".repeat(random.usize(1..40)), "step": step + 1});
            (Block::tool_use(format!("work:{serial}"), "work", input), StopReason::ToolUse)
        }
    };
    message.content.push(block);
    message.stop_reason = Some(stop_reason);
    message
}

/// Each model signs its thinking with its own name.
fn has_foreign_thinking(request: &Request) -> bool {
    blocks(request).any(|block| {
        matches!(block, Block::Thinking(it) if it.signature.as_ref() != Some(&request.model))
    })
}

fn blocks(request: &Request) -> impl DoubleEndedIterator<Item = &Block> {
    request.messages.iter().flat_map(|turn| turn.content.blocks())
}
