use std::hint::black_box;

/// Takes the text that a contender finds, so that it can be checked and is not optimised away.
///
/// Timed rounds compare only its length: copying it would cost as much as the fastest contender.
#[derive(Debug, Default)]
pub struct Sink {
    bytes: usize,
    kept: Option<Vec<u8>>,
}

impl Sink {
    /// A sink that keeps the text, and does not allocate for the first `capacity` bytes.
    pub fn keeping(capacity: usize) -> Self {
        Self { bytes: 0, kept: Some(Vec::with_capacity(capacity)) }
    }

    #[inline]
    pub fn take(&mut self, text: &(impl AsRef<[u8]> + ?Sized)) {
        let text = text.as_ref();
        self.bytes += black_box(text).len();
        if let Some(kept) = &mut self.kept {
            kept.extend_from_slice(text);
        }
    }

    pub fn holds(&self, text: &str) -> bool {
        self.bytes == text.len() && self.kept.as_ref().is_none_or(|kept| kept == text.as_bytes())
    }
}
