//! Turns that another model wrote, and the form in which this one will take them.

use std::collections::{BTreeMap, HashMap, HashSet};

use flashwire_protocol::{Block, Content, Role, Turn};

/// The models that wrote turns, by the turn's place. The conversation's own model is left out, so
/// this is empty until the conversation moves.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Authors(pub(super) BTreeMap<usize, String>);

impl Authors {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn model_changed(&mut self, turns: &[Turn], from: &str, to: &str) {
        for (place, _) in turns.iter().enumerate().filter(|it| it.1.role == Role::Assistant) {
            self.0.entry(place).or_insert_with(|| from.to_owned());
        }
        self.0.retain(|_, author| !author.eq_ignore_ascii_case(to));
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.0.split_off(&len);
    }

    /// The authors of the turns `after` an edit, which are known by their thinking and calls.
    pub(super) fn after_edit(&self, before: &[Turn], after: &[Turn]) -> Self {
        let known: HashMap<&str, &String> = (self.0.iter())
            .flat_map(|(place, author)| marks(&before[*place]).map(move |mark| (mark, author)))
            .collect();
        let author = |turn| Some((*known.get(marks(turn).next()?)?).clone());
        Self((0..).zip(after).filter_map(|(place, turn)| Some((place, author(turn)?))).collect())
    }

    /// Takes other models' thinking out, since its signatures would be refused, and gives their
    /// calls ids that every server takes. Earlier turns come out the same as the history grows.
    pub(super) fn adapt(&self, turns: &mut Vec<Turn>) {
        let mut taken = HashSet::new();
        let mut renamed = HashMap::new();
        let mut places = 0..;
        turns.retain_mut(|turn| {
            let is_foreign = places.next().is_some_and(|place| self.0.contains_key(&place));
            let Content::Blocks(blocks) = &mut turn.content else { return true };
            if is_foreign {
                blocks.retain(|it| !matches!(it, Block::Thinking(_) | Block::RedactedThinking(_)));
            }
            for block in blocks.iter_mut() {
                match block {
                    Block::ToolUse(call) => {
                        let id =
                            if is_foreign { plain_id(&call.id, &taken) } else { call.id.clone() };
                        taken.insert(id.clone());
                        renamed.insert(std::mem::replace(&mut call.id, id.clone()), id);
                    }
                    Block::ToolResult(result) => {
                        if let Some(id) = renamed.get(&result.tool_use_id) {
                            result.tool_use_id.clone_from(id);
                        }
                    }
                    _ => {}
                }
            }
            !(is_foreign && blocks.is_empty())
        });
    }
}

/// Thinking comes first in a turn, and tells more than an id, which some servers repeat.
fn marks(turn: &Turn) -> impl Iterator<Item = &str> {
    turn.content.blocks().iter().filter_map(|block| match block {
        Block::Thinking(it) => {
            Some(it.signature.as_deref().filter(|it| !it.is_empty()).unwrap_or(&it.thinking))
        }
        Block::RedactedThinking(it) => Some(&it.data),
        Block::ToolUse(call) => Some(&call.id),
        _ => None,
    })
}

fn plain_id(id: &str, taken: &HashSet<String>) -> String {
    let mut plain = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    while plain.is_empty() || taken.contains(&plain) {
        plain = format!("{plain}_{}", taken.len());
    }
    plain
}
