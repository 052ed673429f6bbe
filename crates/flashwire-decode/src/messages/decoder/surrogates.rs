use std::collections::BTreeMap;

use flashwire_json::Unescaper;
use flashwire_protocol::Event;

use crate::messages::target::{DeltaTarget, Field};

/// The high surrogates that ended a delta, and wait for the next delta of the same block.
#[derive(Debug, Default)]
pub(super) struct PendingSurrogates(BTreeMap<DeltaTarget, Unescaper>);

impl PendingSurrogates {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Unescapes a delta's string into `text`, and returns whether a lone half became U+FFFD.
    pub(super) fn unescape(
        &mut self,
        target: DeltaTarget,
        string: &[u8],
        text: &mut String,
    ) -> bool {
        let mut unescaper = self.0.remove(&target).unwrap_or_default();
        text.clear();
        text.reserve(256);
        let read = unescaper.run(string, 0, text);
        debug_assert!(read.is_ok(), "the general parser has checked the string");
        if target.field == Field::Signature {
            unescaper.flush(text);
        }
        if unescaper.is_waiting() {
            self.0.insert(target, unescaper);
        }
        unescaper.has_replaced()
    }

    /// Gives up on the surrogates that cannot be paired after `event`, and returns their targets.
    pub(super) fn abandon_before(&mut self, event: &Event<'_>) -> Vec<DeltaTarget> {
        let index = match event {
            Event::BlockStart(start) => start.index,
            Event::BlockStop(stop) => stop.index,
            Event::MessageDelta(event) if event.stop_reason().is_some() => {
                return self.abandon_all();
            }
            Event::MessageStop(_) => return self.abandon_all(),
            _ => return Vec::new(),
        };
        let targets =
            [Field::Text, Field::Thinking, Field::Input].map(|field| DeltaTarget { index, field });
        targets.into_iter().filter(|target| self.0.remove(target).is_some()).collect()
    }

    fn abandon_all(&mut self) -> Vec<DeltaTarget> {
        std::mem::take(&mut self.0).into_keys().collect()
    }
}
