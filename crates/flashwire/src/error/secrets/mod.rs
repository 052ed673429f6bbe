//! Keeping credentials out of whatever a server's words are copied into.
//!
//! To hide too much does harm as well: a tool's name or a `retry-after` must stay as it came. So how
//! sure a match has to be depends on where the text stands.

mod pattern;

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flashwire_protocol::Place;
use http::header::{HeaderMap, HeaderName, HeaderValue};

use self::pattern::{Pattern, TELLING};

/// The key, and the credentials in headers and in the base URL. It has no `Debug` on purpose.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<Arc<Secret>>);

impl Secrets {
    pub(crate) fn add_credential(&mut self, secret: &[u8]) {
        self.add(secret, true);
    }

    /// Adds what may be a secret in a URL. Short values are versions and switches.
    pub(crate) fn add_url(&mut self, path: &str, query: &str) {
        for segment in path.split('/').filter(|segment| looks_random(segment)) {
            self.add(segment.as_bytes(), false);
        }
        for pair in query.split('&') {
            let (name, value) = pair.split_once('=').unwrap_or(("", pair));
            let is_credential = is_credential(name, value.as_bytes()) || looks_random(value);
            if is_credential || value.len() >= 12 {
                self.add(value.as_bytes(), is_credential);
            }
        }
    }

    /// Adds the header's value, if it is marked as sensitive or named like a credential.
    pub(crate) fn add_header(&mut self, name: &HeaderName, value: &HeaderValue) {
        const SCHEMES: [&[u8]; 4] = [b"bearer", b"basic", b"token", b"apikey"];

        if !value.is_sensitive() && !is_credential(name.as_str(), value.as_bytes()) {
            return;
        }
        for item in value.as_bytes().split(|byte| *byte == b';').map(<[u8]>::trim_ascii) {
            // What comes first may be a scheme or a cookie's name, which an echo may leave out.
            let separator = if name == "cookie" { b'=' } else { b' ' };
            let Some(at) = item.iter().position(|byte| *byte == separator) else {
                self.add_credential(item);
                continue;
            };
            let (label, rest) = (&item[..at], item[at + 1..].trim_ascii());
            self.add_credential(rest);
            if label.eq_ignore_ascii_case(b"basic") {
                let pair = BASE64_STANDARD.decode(rest).unwrap_or_default();
                self.add_credential(pair.splitn(2, |byte| *byte == b':').last().unwrap_or(&pair));
            } else if name != "cookie" && !SCHEMES.iter().any(|it| label.eq_ignore_ascii_case(it)) {
                self.add_credential(item);
            }
        }
    }

    pub(crate) fn has_credential(&self) -> bool {
        self.0.iter().any(|secret| secret.is_credential)
    }

    /// Whether `other`'s secrets are all among these.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|theirs| self.0.iter().any(|ours| Arc::ptr_eq(ours, theirs)))
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// An error's text without any secret or telling part of one, or `None` if it holds none. Parts
    /// count because an excerpt can cut an echo.
    pub(crate) fn remove_from(&self, text: &str) -> Option<String> {
        self.remove(text, None)
    }

    /// As [`remove_from`](Self::remove_from), for a string of a reply. A short key such as `test` is
    /// left there, and a field that a program acts on loses only a whole credential.
    pub(crate) fn remove_from_reply(&self, text: &str, place: Place) -> Option<String> {
        self.remove(text, Some(place))
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.remove_from(text).unwrap_or_else(|| text.to_owned())
    }

    pub(crate) fn redact_headers(&self, headers: &mut HeaderMap) {
        let mut echoed_names = Vec::new();
        for (name, value) in headers.iter_mut() {
            if self.find(name.as_ref(), Some(Place::Field)).is_some() {
                echoed_names.push(name.clone());
            }
            if self.find(value.as_bytes(), None).is_none() {
                continue;
            }
            let place = is_acted_on(name.as_str()).then_some(Place::Field);
            if let Some(clean) = self.remove(&String::from_utf8_lossy(value.as_bytes()), place) {
                *value = clean.try_into().unwrap_or(HeaderValue::from_static(REDACTED));
            } else if place.is_none() {
                *value = HeaderValue::from_static(REDACTED);
            }
        }
        for name in echoed_names {
            headers.remove(name);
        }
    }

    fn add(&mut self, secret: &[u8], is_credential: bool) {
        if !secret.is_empty() {
            self.0.push(Arc::new(Secret { pattern: Pattern::new(secret), is_credential }));
        }
    }

    fn remove(&self, text: &str, place: Option<Place>) -> Option<String> {
        let hidden = self.find(text.as_bytes(), place)?;
        let is_hidden = |at: usize| hidden[at / 8] >> (at % 8) & 1 == 1;
        let pieces = text.char_indices().filter_map(|(at, char)| {
            if !is_hidden(at) {
                return Some(&text[at..at + char.len_utf8()]);
            }
            (at == 0 || !is_hidden(at - 1)).then_some(REDACTED)
        });
        // The text may be huge, and a string that grows can take twice its size.
        let mut clean = String::with_capacity(pieces.clone().map(str::len).sum());
        clean.extend(pieces);
        Some(clean)
    }

    /// A bit for each byte of the text, set where it is to be hidden. `None` if none is.
    fn find(&self, text: &[u8], place: Option<Place>) -> Option<Vec<u8>> {
        let mut hidden = None;
        for secret in &self.0 {
            let Some(pattern) = &secret.pattern else { continue };
            let only_whole = match (place, secret.is_credential) {
                (None, _) => false,
                (Some(_), _) if !pattern.is_long() => continue,
                (Some(Place::Field), false) => continue,
                (Some(place), is_credential) => place == Place::Field || !is_credential,
            };
            pattern.find(text, only_whole, |range| {
                let hidden = hidden.get_or_insert_with(|| vec![0_u8; text.len().div_ceil(8)]);
                range.for_each(|at| hidden[at / 8] |= 1 << (at % 8));
            });
        }
        hidden
    }
}

struct Secret {
    pattern: Option<Pattern>,
    /// Otherwise it only might be one, and may as well be the name of a model or a program.
    is_credential: bool,
}

/// Whether the name of a header or of a query's parameter says that its value is a credential.
fn is_credential(name: &str, value: &[u8]) -> bool {
    const ENDINGS: [&str; 15] = [
        "auth",
        "authorization",
        "authentication",
        "key",
        "token",
        "secret",
        "password",
        "passwd",
        "passphrase",
        "passcode",
        "cookie",
        "credential",
        "credentials",
        "signature",
        "jwt",
    ];
    let name = name.to_ascii_lowercase();
    let is_telling = |word: &str| {
        matches!(word, "pass" | "sig") || ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    let mut words =
        name.rsplit(|char: char| !char.is_ascii_alphabetic()).filter(|it| !it.is_empty());
    // With the word in the middle, as in `x-token-ttl`, a short value is a setting.
    let is_named = words.next().is_some_and(is_telling)
        || (value.len() >= TELLING && (words.any(is_telling) || name.contains("auth")));
    is_named && name != "idempotency-key" && !matches!(value, b"true" | b"false")
}

/// Whether a text has a long run of letters and digits together, as no name has.
fn looks_random(text: &str) -> bool {
    text.split(|char: char| !char.is_ascii_alphanumeric()).any(|run| {
        run.len() >= 12 && run.contains(char::is_numeric) && run.contains(char::is_alphabetic)
    })
}

/// Whether the client goes by this header of a response.
fn is_acted_on(name: &str) -> bool {
    ["retry", "ratelimit", "content-"].iter().any(|word| name.contains(word))
}

pub(crate) const REDACTED: &str = "[redacted]";
