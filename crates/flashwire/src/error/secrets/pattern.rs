//! Finding one secret in a text, however a server has spelled it.
//!
//! An echo may be in another letter case, escaped for JSON or for a URL, or have a space for a `+`.
//! So the secret and the text are both [`decode`]d, and compared in that form.

use std::ops::Range;

/// Every run of `width` decoded bytes of a secret.
pub(super) struct Pattern {
    len: usize,
    width: usize,
    /// Sorted, each with its last byte lowest.
    parts: Vec<u128>,
    /// A bit for each run of [`SHORTEST`] bytes. Every reply is searched, and this spares nearly
    /// all of the work.
    filter: [u64; 64],
}

impl Pattern {
    /// `None` for a secret of a few letters. It is a placeholder, and would garble every message.
    pub(super) fn new(secret: &[u8]) -> Option<Self> {
        let secret: Vec<u8> = decode(secret).map(|(byte, _)| byte).collect();
        let width = Some(secret.len().min(TELLING)).filter(|width| *width >= SHORTEST)?;
        let pack = |part: &[u8]| part.iter().fold(0, |all, byte| all << 8 | u128::from(*byte));
        let mut parts: Vec<u128> = secret.windows(width).map(pack).collect();
        parts.sort_unstable();
        let mut filter = [0; 64];
        for bit in secret.windows(SHORTEST).map(filter_bit) {
            filter[bit / 64] |= 1 << (bit % 64);
        }
        Some(Self { len: secret.len(), width, parts, filter })
    }

    /// Whether it is too long to appear in a text by chance.
    pub(super) fn is_long(&self) -> bool {
        self.width == TELLING
    }

    /// Calls `found` with the place of each echo: of the whole secret, or of any telling part.
    pub(super) fn find(&self, text: &[u8], only_whole: bool, mut found: impl FnMut(Range<usize>)) {
        let least = if only_whole { self.len } else { self.width };
        if text.len() < least || !self.may_be_in(text, least) {
            return;
        }
        let (mut window, mut starts) = (0_u128, [0; TELLING]);
        // Where the current run of matching windows began, and how many decoded bytes it has.
        let (mut run_start, mut run_len, mut reported) = (0, 0, 0);
        for (n, (byte, place)) in decode(text).enumerate() {
            window = (window << 8 | u128::from(byte)) & ((1 << (8 * self.width)) - 1);
            starts[n % self.width] = place.start;
            if n + 1 < self.width || self.parts.binary_search(&window).is_err() {
                run_len = 0;
                continue;
            }
            if run_len == 0 {
                (run_start, run_len) = (starts[(n + 1) % self.width], self.width - 1);
            }
            run_len += 1;
            if run_len >= least {
                found(run_start.max(reported)..place.end);
                reported = place.end;
            }
        }
    }

    /// An echo of `least` bytes with no escape in it covers one of the runs that this samples.
    fn may_be_in(&self, text: &[u8], least: usize) -> bool {
        let mut bits = text.windows(SHORTEST).step_by(least - SHORTEST + 1).map(filter_bit);
        bits.any(|bit| self.filter[bit / 64] >> (bit % 64) & 1 == 1)
            || text.contains(&b'\\')
            || text.contains(&b'%')
    }
}

/// The bytes that a text stands for, each with its place in the text.
fn decode(text: &[u8]) -> impl Iterator<Item = (u8, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (at, &text[at..]);
        let (byte, len) = match *rest.first()? {
            b'%' => hex(&rest[1..]).map_or((b'%', 1), |byte| (byte, 3)),
            b'\\' => {
                // Each gateway that quotes an error doubles its backslashes.
                let count = rest.iter().take_while(|byte| **byte == b'\\').count();
                match &rest[count..] {
                    [byte @ (b'/' | b'"'), ..] => (*byte, count + 1),
                    after => (after.strip_prefix(b"u00").and_then(hex))
                        .map_or((b'\\', count), |byte| (byte, count + 5)),
                }
            }
            byte => (byte, 1),
        };
        at += len;
        Some((fold(byte), start..at))
    })
}

fn fold(byte: u8) -> u8 {
    if byte == b'+' { b' ' } else { byte.to_ascii_lowercase() }
}

fn hex(text: &[u8]) -> Option<u8> {
    let [high, low] = text.first_chunk()?.map(|digit| char::from(digit).to_digit(16));
    u8::try_from(high? << 4 | low?).ok()
}

/// A 12-bit hash of a run of [`SHORTEST`] bytes.
fn filter_bit(run: &[u8]) -> usize {
    let run = run.first_chunk::<SHORTEST>().copied().unwrap_or_default().map(fold);
    (u32::from_le_bytes(run).wrapping_mul(0x9e37_79b1) >> 20) as usize
}

const SHORTEST: usize = 4;
/// How many bytes of a secret give it away.
pub(super) const TELLING: usize = 10;
