//! Hashes of ids and requests.
//!
//! A request's fingerprint is stored in the output, so what goes into it must never change.

use std::collections::BTreeMap;
use std::hash::Hasher;

use flashwire_protocol::Encoded;
use serde_json::value::RawValue;
use siphasher::sip::SipHasher24;
use siphasher::sip128;

/// Stands for an id in memory. It is wide enough that no two ids meet by chance.
pub(in crate::bulk) fn of_id(id: &str) -> [u8; 16] {
    sip128::SipHasher24::new().hash(id.as_bytes()).as_bytes()
}

pub(in crate::bulk) fn of_bytes(bytes: &[u8]) -> u64 {
    SipHasher24::new().hash(bytes)
}

/// The same for all bodies that ask the same: white space, the order of members, escapes, the
/// spelling of numbers, `stream`, and settings that are `null` make no difference.
pub(in crate::bulk) fn of_request(body: &Encoded) -> serde_json::Result<u64> {
    let mut text = Vec::with_capacity(body.length() as usize);
    body.chunks().for_each(|chunk| text.extend_from_slice(&chunk));
    let mut members: Members<'_> = serde_json::from_slice(&text)?;
    members.retain(|name, value| name != "stream" && value.get() != "null");
    let mut hash = Canonical(SipHasher24::new());
    hash.object(&members);
    Ok(hash.0.finish())
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

/// Hashes each value as a tag, a length and its content.
struct Canonical(SipHasher24);

impl Canonical {
    /// Recursion is bounded, because the request has passed the protocol's limit on depth.
    fn value(&mut self, value: &RawValue) {
        let text = value.get();
        let read = match text.as_bytes().first() {
            Some(b'{') => serde_json::from_str(text).map(|members| self.object(&members)),
            Some(b'[') => serde_json::from_str(text).map(|items: Vec<&RawValue>| {
                self.head(b'[', items.len());
                items.into_iter().for_each(|item| self.value(item));
            }),
            Some(b'"') => serde_json::from_str(text).map(|text: String| self.scalar(b'"', &text)),
            _ => return self.scalar(b'=', number(text).as_deref().unwrap_or(text)),
        };
        // Half a surrogate pair is JSON but not Unicode, and so has only its spelling.
        read.unwrap_or_else(|_| self.scalar(b'=', text));
    }

    fn object(&mut self, members: &Members<'_>) {
        self.head(b'{', members.len());
        for (name, value) in members {
            self.scalar(b'"', name);
            self.value(value);
        }
    }

    fn scalar(&mut self, tag: u8, text: &str) {
        self.head(tag, text.len());
        self.0.write(text.as_bytes());
    }

    fn head(&mut self, tag: u8, length: usize) {
        self.0.write(&[tag]);
        self.0.write(&(length as u64).to_le_bytes());
    }
}

/// A number as its significant digits and a power of ten, with no rounding.
fn number(text: &str) -> Option<String> {
    let (sign, text) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
    let text = Some(text).filter(|text| text.starts_with(|first: char| first.is_ascii_digit()))?;
    let (mantissa, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let zeros = digits.len() - digits.trim_end_matches('0').len();
    let power = power.parse::<i64>().ok()?.checked_add(zeros as i64 - fraction.len() as i64)?;
    Some(match digits.trim_matches('0') {
        "" => "0".to_owned(),
        digits => format!("{sign}{digits}e{power}"),
    })
}
