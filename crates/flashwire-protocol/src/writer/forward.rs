//! The events of another stream, written into this one.

use std::borrow::Cow;
use std::sync::Arc;

use super::{EventWriter, OutOfOrder, Stage};
use crate::{Block, BlockDelta, Delta, Event, MessageDelta, MessageStart};

impl EventWriter {
    /// Writes an event of another stream, with all of its members but with this stream's index.
    ///
    /// Forwarded blocks overlap only where the source's do. Steps of your own can go between the
    /// events. If the source is complete without a `message_stop`, forward one to end this stream.
    ///
    /// # Errors
    ///
    /// Fails, and writes nothing, on a second message, on tool input with no open call, and on a
    /// `message_stop` inside a block with no stop reason. End the stream with [`fail`](Self::fail).
    pub fn forward(&mut self, event: &Event<'_>) -> Result<(), OutOfOrder> {
        self.rewrite(event, |text| text.into())
    }

    /// Does what [`forward`](Self::forward) does, with each piece of the answer's text replaced by
    /// what `edit` makes of it. That includes text in the start of a block or of the message.
    ///
    /// ```
    /// # use flashwire_protocol::{EventWriter, Message};
    /// # let reply = Message::from_json(r#"{"content":[{"type":"text","text":"hi"}],"stop_reason":"end_turn"}"#)?;
    /// # let events = reply.to_events(8);
    /// let mut writer = EventWriter::default();
    /// for event in &events {
    ///     writer.rewrite(event, |text| text.to_uppercase().into())?;
    /// }
    /// assert!(str::from_utf8(&writer.take())?.contains(r#""text":"HI""#));
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for `forward`.
    pub fn rewrite(
        &mut self,
        event: &Event<'_>,
        mut edit: impl FnMut(&str) -> Cow<'_, str>,
    ) -> Result<(), OutOfOrder> {
        let mut edit_block = |block: &mut Block| {
            if let Block::Text(block) = block
                && !block.text.is_empty()
            {
                block.text = edit(&block.text).into_owned();
            }
        };
        match event {
            Event::Error(error) => self.fail(&error.into()),
            _ if self.stage == Stage::Ended => {}
            Event::MessageStart(start) => {
                let mut start = MessageStart::clone(start);
                start.message.content.iter_mut().for_each(edit_block);
                self.forward_start(start)?;
            }
            Event::BlockStart(start) => {
                let mut block = start.content_block.clone();
                edit_block(&mut block);
                self.start_block(block, start.extra.clone(), Some(start.index));
            }
            Event::BlockDelta(original) => {
                let mut delta = original.clone();
                if let (Delta::Text(old), Delta::Text(new)) = (&original.delta, &mut delta.delta) {
                    new.text = edit(&old.text);
                }
                self.forward_delta(delta)?;
            }
            Event::BlockStop(stop) => {
                if let Some(at) = self.open.iter().rposition(|it| it.source == Some(stop.index)) {
                    let mut stop = event.clone();
                    stop.set_index(self.open.remove(at).index);
                    self.write(&stop);
                }
            }
            Event::MessageDelta(changes) => self.forward_changes(MessageDelta::clone(changes)),
            Event::MessageStop(_) => {
                if self.stage != Stage::Stopping && self.open.iter().any(|it| it.source.is_some()) {
                    return Err(OutOfOrder("the reply stopped inside a block, and gave no reason"));
                }
                self.begin();
                self.stop_blocks(|_| true);
                self.write(event);
                self.stage = Stage::Ended;
            }
            // The source's own start may yet come, and must be the first event.
            Event::Ping(_) | Event::Unknown(_) if self.stage == Stage::New => {}
            Event::Ping(_) | Event::Unknown(_) => self.write(event),
        }
        Ok(())
    }

    fn forward_start(&mut self, start: MessageStart) -> Result<(), OutOfOrder> {
        if self.stage == Stage::New {
            self.start_with(start);
        } else if self.next_index != 0 || !start.message.content.is_empty() {
            return Err(OutOfOrder("a second message began in the stream"));
        }
        Ok(())
    }

    fn forward_delta(&mut self, delta: BlockDelta<'_>) -> Result<(), OutOfOrder> {
        let source = Some(delta.index);
        match self.open.iter().rfind(|block| block.source == source && block.takes(&delta.delta)) {
            Some(block) => {
                let mut event = Event::BlockDelta(delta);
                event.set_index(block.index);
                self.write(&event);
            }
            None if matches!(delta.delta, Delta::InputJson(_)) => {
                return Err(OutOfOrder::NO_CALL);
            }
            None => _ = self.grow(delta.delta),
        }
        Ok(())
    }

    fn forward_changes(&mut self, mut changes: MessageDelta) {
        self.begin();
        // The SDKs look for these in one place each.
        changes.delta.stop_reason = changes.stop_reason();
        changes.mark_present("delta");
        if changes.usage.is_none() {
            changes.usage = Some(changes.delta.usage.take().unwrap_or_default());
        }
        if changes.delta.stop_reason.is_some() {
            self.stop_blocks(|_| true);
            self.stage = Stage::Stopping;
        }
        self.write(&Event::MessageDelta(Arc::new(changes)));
    }
}
