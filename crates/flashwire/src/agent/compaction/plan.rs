//! Where to cut a history, and what to clear. These are pure functions of the turns.

use std::collections::HashSet;
use std::ops::Range;

use flashwire_protocol::{Block, Content, Role, ToolResult, Turn};

use super::share;
use super::size::{content_weight, weight};

/// The places at which an exchange begins, after the first task. An exchange is the user's words
/// and the reply, or a reply's calls and their results, so no cut there parts a call from its result.
pub(super) fn boundaries(turns: &[Turn]) -> Vec<usize> {
    let mut open_calls = HashSet::new();
    let (mut places, mut follows_results) = (Vec::new(), false);
    for (place, turn) in turns.iter().enumerate() {
        if place > FIRST_TASK && open_calls.is_empty() && turn.role != turns[place - 1].role {
            places.extend((turn.role == Role::User || follows_results).then_some(place));
        }
        follows_results &= turn.role == Role::User;
        for block in turn.content.blocks() {
            match block {
                Block::ToolUse(call) => _ = open_calls.insert(&call.id),
                Block::ToolResult(result) => {
                    follows_results |= open_calls.remove(&result.tool_use_id)
                }
                _ => {}
            }
        }
    }
    places
}

/// Where the turns to keep begin: as many exchanges as weigh at most `kept`, and the last anyway.
pub(super) fn cut(turns: &[Turn], kept: u64) -> Option<usize> {
    let (mut cut, mut tail) = (None, 0);
    for place in boundaries(turns).into_iter().rev() {
        tail += weight(&turns[place..cut.unwrap_or(turns.len())]);
        if cut.is_some() && tail > kept {
            break;
        }
        cut = Some(place);
    }
    cut
}

/// The end of the oldest exchanges that weigh at most half of the turns before `end`.
pub(super) fn halfway(turns: &[Turn], end: usize) -> Option<usize> {
    cut(&turns[..end], weight(&turns[..end]) / 2)
}

/// Replaces the results in these turns with a note, and gives their number.
pub(super) fn clear_results(turns: &mut [Turn], among: Range<usize>) -> usize {
    let is_worth_it = |result: &&mut ToolResult| {
        result.content.as_ref().map_or(0, content_weight) > 2 * CLEARED.len() as u64
    };
    results(&mut turns[among])
        .filter(is_worth_it)
        .map(|it| it.content = Some(CLEARED.into()))
        .count()
}

/// Drops the largest results, until the body is a quarter smaller, and gives their number. If
/// results are less than `least_share` of the body, it drops none.
pub(super) fn shed(turns: &mut [Turn], bytes: fn(&Content) -> u64, least_share: f64) -> usize {
    let body: u64 = turns.iter().map(|turn| bytes(&turn.content)).sum();
    let mut results: Vec<_> =
        results(turns).map(|result| (result.content.as_ref().map_or(0, bytes), result)).collect();
    results.retain(|(bytes, _)| *bytes > 2 * SHED.len() as u64);
    if results.iter().map(|(bytes, _)| bytes).sum::<u64>() < share(body, least_share) {
        return 0;
    }
    results.sort_by_key(|(bytes, _)| u64::MAX - bytes);
    let (mut freed, mut count) = (0, 0);
    for (bytes, result) in results {
        if freed >= body / 4 {
            break;
        }
        result.content = Some(SHED.into());
        (freed, count) = (freed + bytes, count + 1);
    }
    count
}

fn results(turns: &mut [Turn]) -> impl Iterator<Item = &mut ToolResult> {
    let users = turns.iter_mut().filter(|turn| turn.role == Role::User);
    let blocks = users.flat_map(|turn| match &mut turn.content {
        Content::Blocks(blocks) => blocks.as_mut_slice(),
        Content::Text(_) => &mut [],
    });
    blocks.filter_map(|block| match block {
        Block::ToolResult(result) => Some(result),
        _ => None,
    })
}

/// How many turns at the start are always kept.
pub(super) const FIRST_TASK: usize = 1;
const CLEARED: &str = "[This old result was cleared to make room.]";
const SHED: &str =
    "[The tool ran, but its result was dropped: the request was too large with it. Ask for less.]";

#[cfg(test)]
mod tests {
    use super::*;

    /// `u` is the user's words, `a` a plain reply, `c` a call and `r` its result.
    fn history(kinds: &str) -> Vec<Turn> {
        let text = "x".repeat(984);
        let turn = |kind| match kind {
            'u' => Turn::user(text.as_str()),
            'a' => Turn::assistant(text.as_str()),
            'c' => Turn::assistant(Block::tool_use("id", "f", serde_json::json!({}))),
            _ => Turn::user(Block::tool_result("id", text.as_str())),
        };
        kinds.chars().map(turn).collect()
    }

    #[test]
    fn a_cut_falls_only_between_exchanges() {
        for (kinds, places) in [
            ("u", &[][..]),
            ("ua", &[]),
            ("uauau", &[2, 4]),
            ("ucrcrcr", &[3, 5]),
            ("ucrucrau", &[4, 6, 7]),
            ("ucurcr", &[4]),
            ("ucaurcr", &[5]),
            ("uucrc", &[4]),
        ] {
            assert_eq!(boundaries(&history(kinds)), places, "{kinds}");
        }
    }

    #[test]
    fn the_last_exchange_is_kept_however_heavy() {
        for (kept, place) in [(0, 6), (2999, 6), (3000, 4), (u64::MAX, 2)] {
            assert_eq!(cut(&history("uauauau"), kept), Some(place), "{kept}");
        }
    }

    #[test]
    fn results_are_shed_only_where_they_fill_the_body() {
        for (kinds, count) in [("uauaucr", 0), ("ucrcr", 1), ("ucrcrcrcrcrcrcr", 3)] {
            assert_eq!(shed(&mut history(kinds), content_weight, 0.5), count, "{kinds}");
        }
    }
}
