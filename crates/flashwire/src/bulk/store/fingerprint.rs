//! Hashes of ids and requests.
//!
//! A request's fingerprint is stored in the output, so what goes into it must never change.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::Hasher;

use flashwire_json::{Error, Kind, Reader};
use flashwire_protocol::Encoded;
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
pub(in crate::bulk) fn of_request(body: &Encoded) -> Result<u64, Error> {
    let mut text = Vec::with_capacity(body.length() as usize);
    body.chunks().for_each(|chunk| text.extend_from_slice(&chunk));
    let mut members = members(&mut Reader::new(&text))?;
    members.retain(|name, value| name != "stream" && *value != "null");
    let mut hash = Canonical(SipHasher24::new());
    hash.object(&members)?;
    Ok(hash.0.finish())
}

type Members<'a> = BTreeMap<Cow<'a, str>, &'a str>;

fn members<'a>(json: &mut Reader<'a>) -> Result<Members<'a>, Error> {
    let mut members = Members::new();
    json.object(|json, name| json.skip().map(|value| _ = members.insert(name, value)))?;
    Ok(members)
}

/// Hashes each value as a tag, a length and its content.
struct Canonical(SipHasher24);

impl Canonical {
    /// Recursion is bounded, because the reader limits the depth of what it skips.
    fn value(&mut self, text: &str) -> Result<(), Error> {
        let mut json = Reader::new(text);
        match json.peek()? {
            Kind::Object => {
                let members = members(&mut json)?;
                if !json.has_replaced() {
                    return self.object(&members);
                }
            }
            Kind::Array => {
                let mut items = Vec::new();
                json.array(|json| json.skip().map(|item| items.push(item)))?;
                self.head(b'[', items.len());
                return items.into_iter().try_for_each(|item| self.value(item));
            }
            Kind::String => {
                let string = json.string()?;
                if !json.has_replaced() {
                    self.scalar(b'"', &string);
                    return Ok(());
                }
            }
            _ => {}
        }
        // Half a surrogate pair is JSON but not Unicode, so a string or a name with one leaves
        // only the spelling.
        self.scalar(b'=', number(text).as_deref().unwrap_or(text));
        Ok(())
    }

    fn object(&mut self, members: &Members<'_>) -> Result<(), Error> {
        self.head(b'{', members.len());
        members.iter().try_for_each(|(name, value)| {
            self.scalar(b'"', name);
            self.value(value)
        })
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
