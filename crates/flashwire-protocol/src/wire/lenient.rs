//! Readers for the fields around a reply's content, whose oddities must not lose the reply.
//!
//! Each gives `None` for `null`, and for a value that it cannot use.

use flashwire_json::Kind;

use super::{Parser, Read, Result};
use crate::json::Peek;

/// A count of tokens, which may be written as `5.0` or `"5"`.
#[inline]
pub(crate) fn counter(parser: &mut Parser<'_>) -> Result<Option<Option<u64>>> {
    let count = match parser.json.small_integer() {
        Some(count) => Some(count),
        None => skip_odd(parser)?.counter(),
    };
    Ok(count.map(Some))
}

pub(crate) fn flag(parser: &mut Parser<'_>) -> Result<Option<Option<bool>>> {
    Ok(parser.json.skip()?.parse().ok().map(Some))
}

/// MiniMax's status, which may be written as a string. One that is unreadable may be a failure.
pub(crate) fn status_code(parser: &mut Parser<'_>) -> Result<Option<i64>> {
    let json = Peek::new(parser.json.skip()?);
    match json.as_str().trim_matches('"').parse() {
        Ok(code) => Ok(Some(code)),
        Err(_) if json.says_nothing() || json.counter() == Some(0) => Ok(None),
        Err(_) => Err(parser.invalid("invalid type, expected a status code")),
    }
}

/// An object of counters.
#[inline(always)]
pub(crate) fn counters<'a, T: Read<'a>>(parser: &mut Parser<'a>) -> Result<Option<T>> {
    if parser.json.is_next(Kind::Object) {
        return T::read(parser).map(Some);
    }
    skip_odd(parser).map(|_| None)
}

fn skip_odd<'a>(parser: &mut Parser<'a>) -> Result<Peek<'a>> {
    let json = parser.json.skip()?;
    parser.met_odd_counter |= json != "null" && json.parse::<u64>().is_err();
    Ok(Peek::new(json))
}
