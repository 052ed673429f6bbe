//! Readers for the fields around a reply's content, whose oddities must not lose the reply.
//!
//! Each gives `None` for `null`, and for a value that it cannot use.

use flashwire_json::Kind;

use super::{Parser, Read, Result};
use crate::BaseResp;
use crate::error::is_all_clear;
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

/// A block's index, which may be written as a counter may. Any other would misplace content.
#[inline(always)]
pub(crate) fn index(parser: &mut Parser<'_>) -> Result<Option<u64>> {
    parser.json.small_integer().map_or_else(|| odd_index(parser), |index| Ok(Some(index)))
}

#[cold]
fn odd_index(parser: &mut Parser<'_>) -> Result<Option<u64>> {
    let json = parser.json.skip()?;
    match Peek::new(json).counter() {
        None if json != "null" => Err(parser.invalid("expected a whole number, 0 or more")),
        index => Ok(index),
    }
}

/// An id or a name, which may be written as a number.
#[inline]
pub(crate) fn label(parser: &mut Parser<'_>) -> Result<Option<String>> {
    if parser.json.is_next(Kind::String) {
        return String::read(parser).map(Some);
    }
    let json = parser.json.skip()?;
    Ok(json.parse::<f64>().is_ok().then(|| json.to_owned()))
}

#[inline]
pub(crate) fn optional_label(parser: &mut Parser<'_>) -> Result<Option<Option<String>>> {
    label(parser).map(|label| label.map(Some))
}

/// MiniMax's status, which a gateway may shorten to `"ok"`. Any other word may be a failure.
pub(crate) fn base_resp(parser: &mut Parser<'_>) -> Result<Option<Option<BaseResp>>> {
    if parser.json.is_next(Kind::Object) {
        return BaseResp::read(parser).map(|status| Some(Some(status)));
    }
    if is_all_clear(Peek::new(parser.json.skip()?)) {
        return Ok(None);
    }
    Err(parser.invalid("invalid type, expected an object"))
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
