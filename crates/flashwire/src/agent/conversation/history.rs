//! A request's turns, and the rule that every call gets one result, in call order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem;
use std::sync::OnceLock;

use flashwire_protocol::{Block, Content, ErrorKind, ModelLimits, Request, Role, ToolUse, Turn};

use super::authors::Authors;
use crate::Error;

/// Invariant: only the last turn can have calls without results. Their results wait in `early`
/// until all have come, so a turn never changes once it is in `request`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct History {
    request: Request,
    /// The place among the last turn's calls of each that has no result, by id.
    unanswered: HashMap<String, usize>,
    /// Results, by the place of their call.
    early: BTreeMap<usize, Block>,
    /// What the user said meanwhile, which will follow the results.
    pub(super) steering: Vec<Block>,
    pub(super) authors: Authors,
    adapted: Adapted,
}

/// The request as it goes out while it has other models' turns. Every change must empty it.
#[derive(Clone, Debug, Default)]
struct Adapted(OnceLock<Box<Request>>);

impl PartialEq for Adapted {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl History {
    /// Takes a request, and the `results` that some calls of its last turn have already.
    pub(crate) fn new(mut request: Request, results: Vec<Block>) -> Result<Self, Error> {
        if !request.messages.is_empty() {
            request.check(&ModelLimits::NONE)?;
        }
        put_results_first(&mut request.messages);
        let reply = request.messages.pop_if(|turn| turn.role == Role::Assistant);
        let mut history = Self { request, ..Self::default() };
        if let Some(reply) = reply {
            history.open(reply);
        }
        for block in results {
            let Block::ToolResult(result) = &block else {
                return Err(invalid(format!("a block of type {:?} is no result", block.kind())));
            };
            history.answer(&result.tool_use_id.clone(), block)?;
        }
        history.fail_where(ToolUse::is_stand_in, INCOMPLETE);
        Ok(history)
    }

    pub(crate) fn request(&self) -> &Request {
        &self.request
    }

    /// The request in the form that its model takes.
    pub(crate) fn outgoing(&self) -> &Request {
        if self.authors.is_empty() {
            return &self.request;
        }
        self.adapted.0.get_or_init(|| {
            let mut request = self.request.clone();
            self.authors.adapt(&mut request.messages);
            Box::new(request)
        })
    }

    /// A copy of all but the turns.
    pub(crate) fn settings(&mut self) -> Request {
        let turns = mem::take(&mut self.request.messages);
        let settings = self.request.clone();
        self.request.messages = turns;
        settings
    }

    /// Replaces all but the turns.
    pub(crate) fn change_settings(&mut self, change: impl FnOnce(Request) -> Request) {
        let mut settings = change(self.settings());
        settings.messages = mem::take(self.turns_mut());
        if !settings.model.eq_ignore_ascii_case(&self.request.model) {
            self.authors.model_changed(&settings.messages, &self.request.model, &settings.model);
        }
        self.request = settings;
    }

    pub(crate) fn pending_calls(&self) -> impl Iterator<Item = &ToolUse> {
        let calls = self.request.messages.last().into_iter().flat_map(calls);
        calls.filter(|call| self.unanswered.contains_key(&call.id))
    }

    pub(crate) fn is_pending(&self, id: &str) -> bool {
        self.unanswered.contains_key(id)
    }

    pub(crate) fn early_results(&self) -> impl Iterator<Item = &Block> {
        self.early.values()
    }

    /// Adds a turn, after giving up on the calls that are pending.
    pub(crate) fn push(&mut self, turn: Turn) {
        self.abandon_pending();
        self.open(turn);
    }

    /// Adds the user's words, after the results of any calls that are pending.
    pub(crate) fn steer(&mut self, content: Content) {
        if self.unanswered.is_empty() {
            self.open(Turn::user(content));
        } else {
            self.steering.extend(content.into_blocks());
        }
    }

    /// This history with other turns. No call is pending in it that is not pending here.
    pub(crate) fn with_turns(&mut self, turns: Vec<Turn>) -> Result<Self, Error> {
        let mut request = self.settings();
        request.messages = turns;
        let mut edited = Self::new(request, Vec::new())?;
        edited.authors = self.authors.after_edit(&self.request.messages, &edited.request.messages);
        if !self.steering.is_empty() {
            edited.steer(self.steering.clone().into());
        }
        let calls_before: Vec<_> =
            self.request.messages.last().into_iter().flat_map(calls).collect();
        edited.fail_where(
            |call| self.unanswered.is_empty() || !calls_before.contains(&call),
            DROPPED,
        );
        for (place, result) in &self.early {
            // The edit may have removed the call.
            let _ = edited.answer(&calls_before[*place].id, result.clone());
        }
        Ok(edited)
    }

    /// Takes the result of the pending call `id`.
    pub(crate) fn answer(&mut self, id: &str, result: Block) -> Result<(), Error> {
        let Some(place) = self.unanswered.remove(id) else {
            return Err(invalid(format!("no call with the id {id:?} waits for a result")));
        };
        self.early.insert(place, result);
        if self.unanswered.is_empty() {
            let mut blocks: Vec<Block> = mem::take(&mut self.early).into_values().collect();
            blocks.append(&mut self.steering);
            self.turns_mut().push(Turn::user(blocks));
        }
        Ok(())
    }

    pub(crate) fn abandon_pending(&mut self) {
        self.fail_pending(ABANDONED);
    }

    pub(crate) fn fail_pending(&mut self, reason: &str) {
        self.fail_where(|_| true, reason);
    }

    /// Drops the turns from `len` on. Calls that lose their results get errors in their place.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.authors.truncate(len);
        let turns = self.turns_mut();
        turns.truncate(len);
        // A history made elsewhere may have spread one reply's calls, or results, over several turns.
        let mut answered = HashSet::new();
        let mut orphans = Vec::new();
        for block in turns.iter().rev().flat_map(|turn| turn.content.blocks().iter().rev()) {
            match block {
                Block::ToolResult(result) => _ = answered.insert(&result.tool_use_id),
                Block::ToolUse(call) if !answered.remove(&call.id) => {
                    orphans.push(Block::tool_error(&call.id, DROPPED));
                }
                _ => {}
            }
        }
        if !orphans.is_empty() {
            orphans.reverse();
            turns.push(Turn::user(orphans));
        }
        self.unanswered.clear();
        self.early.clear();
        self.steering.clear();
    }

    fn turns_mut(&mut self) -> &mut Vec<Turn> {
        self.adapted = Adapted::default();
        &mut self.request.messages
    }

    fn open(&mut self, mut turn: Turn) {
        if let Content::Blocks(blocks) = &mut turn.content {
            make_ids_unique(blocks);
        }
        self.unanswered = calls(&turn).map(|call| call.id.clone()).zip(0..).collect();
        self.turns_mut().push(turn);
    }

    /// Answers the calls of the last turn that were incomplete in `reply`, which it was made from.
    pub(crate) fn fail_incomplete(&mut self, reply: &[Block]) {
        let is_incomplete = reply.iter().filter_map(|block| match block {
            Block::ToolUse(_) => Some(false),
            Block::IncompleteToolUse(_) => Some(true),
            _ => None,
        });
        let calls = self.request.messages.last().into_iter().flat_map(calls).zip(is_incomplete);
        let ids: HashSet<_> = calls.filter(|it| it.1).map(|(call, _)| call.id.clone()).collect();
        self.fail_where(|call| ids.contains(&call.id), INCOMPLETE);
    }

    fn fail_where(&mut self, fails: impl Fn(&ToolUse) -> bool, reason: &str) {
        let failed = self.pending_calls().filter(|call| fails(call));
        for id in failed.map(|call| call.id.clone()).collect::<Vec<_>>() {
            self.answer(&id, Block::tool_error(&id, reason)).expect("the call is pending");
        }
    }
}

/// Readies what a user or a tool said for the history, which one bad block would spoil for good.
pub(crate) fn admit(mut content: Content) -> Result<Content, Error> {
    if let Content::Blocks(blocks) = &mut content {
        blocks.retain(|block| !block.as_text().is_some_and(|text| text.trim().is_empty()));
    }
    let is_about_a_call = |block: &&Block| {
        matches!(block, Block::ToolUse(_) | Block::ToolResult(_) | Block::IncompleteToolUse(_))
    };
    match content.blocks().iter().find(is_about_a_call) {
        Some(block) => Err(invalid(format!(
            "a {} block cannot stand here: add calls with `commit`, and results with `push_result`",
            block.kind()
        ))),
        None => Ok(content),
    }
}

/// Readies what a user said for the history.
pub(crate) fn spoken(content: Content) -> Result<Content, Error> {
    Some(admit(content)?).filter(|content| !is_blank(content)).ok_or_else(|| invalid(BLANK))
}

pub(crate) fn is_blank(content: &Content) -> bool {
    match content {
        Content::Text(text) => text.trim().is_empty(),
        Content::Blocks(blocks) => blocks.is_empty(),
    }
}

pub(crate) fn invalid(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidRequest, problem)
}

fn calls(turn: &Turn) -> impl Iterator<Item = &ToolUse> {
    turn.content.blocks().iter().filter_map(|block| match block {
        Block::ToolUse(call) => Some(call),
        _ => None,
    })
}

/// A result names its call by id, so calls that share one could not be told apart.
fn make_ids_unique(blocks: &mut [Block]) {
    let mut taken = HashSet::new();
    let mut repeats = Vec::new();
    for block in blocks {
        if let Block::ToolUse(call) = block
            && !taken.insert(call.id.clone())
        {
            repeats.push(&mut call.id);
        }
    }
    let mut suffixes = 2_usize..;
    for id in repeats {
        let mut candidates = suffixes.by_ref().map(|suffix| format!("{id}_{suffix}"));
        *id = candidates.find(|free| !taken.contains(free)).expect("the suffixes have no end");
    }
}

fn put_results_first(turns: &mut [Turn]) {
    let mut places = HashMap::new();
    let mut count = 0_usize..;
    for turn in turns {
        places.extend(calls(turn).map(|call| call.id.clone()).zip(&mut count));
        if let (Role::User, Content::Blocks(blocks)) = (&turn.role, &mut turn.content) {
            blocks.sort_by_key(|block| match block {
                Block::ToolResult(result) => places.get(&result.tool_use_id).copied(),
                _ => Some(usize::MAX),
            });
        }
    }
}

pub(super) const BLANK: &str = "the user's turn is blank";
const ABANDONED: &str =
    "The conversation went on before this call had a result. It may or may not have taken effect.";
const DROPPED: &str = "The result of this call was removed from the conversation.";
const INCOMPLETE: &str = "This call was not run: its input was cut short or was not one valid JSON \
    object. Make the call again, with less input if it was long.";
