use std::collections::BTreeMap;

use flashwire_protocol::internal::BlockKind;

/// Which blocks each index on the wire stands for.
#[derive(Debug, Default)]
pub(super) struct Indexes {
    /// Nearly every server counts from 0.
    counted: Vec<AtIndex>,
    /// Invariant: each key is at least `counted.len()`. Boxed, since half of the places in the
    /// map may be empty.
    others: BTreeMap<u64, Box<AtIndex>>,
}

impl Indexes {
    #[inline]
    pub(super) fn get(&self, index: u64) -> Option<&AtIndex> {
        let counted = usize::try_from(index).ok().and_then(|index| self.counted.get(index));
        counted.or_else(|| self.others.get(&index).map(AsRef::as_ref))
    }

    #[inline]
    pub(super) fn get_or_insert(&mut self, index: u64) -> &mut AtIndex {
        if index == self.counted.len() as u64 && self.others.is_empty() {
            self.counted.push(AtIndex::default());
        }
        let counted = usize::try_from(index).ok().and_then(|index| self.counted.get_mut(index));
        counted.unwrap_or_else(|| self.others.entry(index).or_default())
    }
}

/// The positions of the blocks that share one index.
#[derive(Debug, Default)]
pub(super) struct AtIndex {
    /// The latest to have a start event.
    pub(super) started: Option<usize>,
    pub(super) latest: [Option<usize>; BlockKind::COUNT],
}
