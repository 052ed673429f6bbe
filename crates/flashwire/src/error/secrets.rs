//! Keeping credentials out of whatever a server's words are copied into.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use http::header::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

/// The key, and the credentials in headers and in the base URL. It has no `Debug` on purpose.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<Arc<Secret>>);

impl Secrets {
    /// A secret of a few letters is a placeholder, and to hide it would garble every message.
    pub(crate) fn add(&mut self, secret: &[u8]) {
        if secret.len() >= PREFIX {
            self.0.push(Arc::new(Secret::new(secret)));
        }
    }

    /// Adds the query's longer values. Short ones are versions and switches.
    pub(crate) fn add_query(&mut self, query: &str) {
        let values = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |it| it.1));
        for value in values.filter(|value| value.len() >= 12) {
            self.add(value.as_bytes());
            if value.contains('%') {
                self.add(&percent_decode_str(value).collect::<Vec<_>>());
            }
        }
    }

    /// Adds the header's value, if it is marked as sensitive or named like a credential.
    pub(crate) fn add_header(&mut self, name: &HeaderName, value: &HeaderValue) {
        const NAMES: [&str; 9] =
            ["auth", "key", "token", "secret", "pass", "cookie", "credential", "signature", "jwt"];

        let name = name.as_str();
        let is_credential = NAMES.iter().any(|word| name.contains(word));
        if value.is_sensitive() || (is_credential && name != "idempotency-key") {
            // A scheme or a cookie's name is no secret, and an echo may leave it out.
            for item in value.as_bytes().split(|byte| *byte == b';').map(<[u8]>::trim_ascii) {
                let label = if name == "cookie" { b'=' } else { b' ' };
                self.add(item.splitn(2, |byte| *byte == label).last().unwrap_or(item));
            }
        }
    }

    /// Whether `other`'s secrets are all among these.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|theirs| self.0.iter().any(|ours| Arc::ptr_eq(ours, theirs)))
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// The text without any secret or telling part of one, or `None` if it holds none. Parts count
    /// because an excerpt can cut an echo, and escapes can split it.
    pub(crate) fn remove_from(&self, text: &str) -> Option<String> {
        Self::without(text, self.find(text.as_bytes()).collect())
    }

    /// As [`remove_from`](Self::remove_from), for the ids and names in a reply. A short key such as
    /// `test` is left there, or it would garble a tool that is called `run_tests`.
    pub(crate) fn remove_from_reply(&self, text: &str) -> Option<String> {
        let long = self.0.iter().filter(|secret| secret.width == TELLING);
        Self::without(text, long.flat_map(|secret| secret.find(text.as_bytes())).collect())
    }

    fn without(text: &str, mut found: Vec<Range<usize>>) -> Option<String> {
        found.sort_unstable_by_key(|range| range.start);
        let mut shown_from = found.first()?.start;
        let mut clean = text.as_bytes()[..shown_from].to_vec();
        for (n, range) in found.into_iter().enumerate() {
            if n == 0 || range.start > shown_from {
                clean.extend([&text.as_bytes()[shown_from..range.start], REDACTED].concat());
            }
            shown_from = shown_from.max(range.end);
        }
        clean.extend(&text.as_bytes()[shown_from..]);
        Some(String::from_utf8_lossy(&clean).into_owned())
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.remove_from(text).unwrap_or_else(|| text.to_owned())
    }

    pub(crate) fn redact_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut().filter(|it| self.find(it.as_bytes()).next().is_some()) {
            let clean = self.redact(&String::from_utf8_lossy(value.as_bytes()));
            *value = clean.try_into().unwrap_or(HeaderValue::from_static("[redacted]"));
        }
    }

    fn find(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().flat_map(move |secret| secret.find(text))
    }
}

/// Every run of `width` bytes of one secret.
struct Secret {
    width: usize,
    parts: HashSet<Box<[u8]>>,
    /// A bit for the start of each part. Every reply is searched, and this spares nearly all hashing.
    starts: [u64; 64],
}

impl Secret {
    fn new(secret: &[u8]) -> Self {
        let width = secret.len().min(TELLING);
        let mut starts = [0; 64];
        for bit in secret.windows(width).map(start_bit) {
            starts[bit / 64] |= 1 << (bit % 64);
        }
        Self { width, parts: secret.windows(width).map(Box::from).collect(), starts }
    }

    fn find(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let is_part = |window: &[u8]| {
            let bit = start_bit(window);
            self.starts[bit / 64] >> (bit % 64) & 1 == 1 && self.parts.contains(window)
        };
        let found = text.windows(self.width).enumerate().filter(move |(_, it)| is_part(it));
        found.map(|(at, _)| at..at + self.width)
    }
}

/// A 12-bit hash of a part's first bytes.
fn start_bit(part: &[u8]) -> usize {
    let prefix = part.first_chunk::<PREFIX>().copied().unwrap_or_default();
    (u32::from_le_bytes(prefix).wrapping_mul(0x9e37_79b1) >> 20) as usize
}

const PREFIX: usize = 4;
/// How many bytes of a secret give it away.
const TELLING: usize = 10;
const REDACTED: &[u8] = b"[redacted]";
