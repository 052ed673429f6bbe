use std::collections::BTreeMap;

use flashwire_protocol::Event;

use crate::{
    messages::{
        error::Error,
        target::{DeltaTarget, Field},
    },
    unescape::Unescaper,
};

/// The high surrogates that ended a delta, and wait for the next delta of the same block.
#[derive(Debug, Default)]
pub(super) struct PendingSurrogates(BTreeMap<DeltaTarget, u16>);

impl PendingSurrogates {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Unescapes a delta's string into `text`, and returns whether a lone half became U+FFFD.
    pub(super) fn unescape(
        &mut self,
        target: DeltaTarget,
        escaped: &str,
        text: &mut String,
    ) -> Result<bool, Error> {
        let mut unescaper = Unescaper::default();
        unescaper.high = self.0.remove(&target);
        text.clear();
        text.reserve(256);
        // The general parser has checked that the string does not end inside an escape.
        unescaper
            .run(escaped.as_bytes(), 0, text)
            .map_err(|invalid| Error::malformed(format_args!("a delta has {}", invalid.fault)))?;
        if target.field == Field::Signature {
            unescaper.flush(text);
        }
        self.0.extend(unescaper.high.map(|high| (target, high)));
        Ok(unescaper.replaced)
    }

    /// Gives up on the surrogates that cannot be paired after `event`, and returns their targets.
    pub(super) fn abandon_before(&mut self, event: &Event<'_>) -> Vec<DeltaTarget> {
        let index = match event {
            _ if self.0.is_empty() => return Vec::new(),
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
