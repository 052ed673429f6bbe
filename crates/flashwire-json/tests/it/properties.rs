//! What must hold for any input. The `json` fuzz target runs this too.

use flashwire_json::{
    Error, Kind, MAX_DEPTH, Reader, find_line_end, is_cut_short, needs_escapes,
    replace_lone_surrogates, replace_strings, to_str, unescape_into, write_string,
};
use serde_json::{Value, value::RawValue};

/// Checks `bytes` as a document, as the inside of a string, and as text.
pub(crate) fn agrees_with_serde_json(bytes: &[u8]) {
    reads_as_serde_json(bytes);
    reads_as_serde_json(&[b"\"", bytes, b"\""].concat());

    for (before, after) in [(0, 0), (40, 0), (40, 5), (1, 40)] {
        let json = [&[b' '; 40][..before], b"\"", bytes, b"\"", &[b' '; 40][..after]].concat();
        let mut text = "what the last string left behind, é".to_owned();
        let end = unescape_into(&json, before + 1, &mut text);
        let mut strings = serde_json::Deserializer::from_slice(&json).into_iter::<String>();
        let wanted = strings.next().unwrap().ok();
        assert_eq!(end.map(|end| (text, end + 1)), wanted.map(|it| (it, strings.byte_offset())));
    }

    let text = str::from_utf8(bytes).ok();
    assert_eq!(to_str(bytes), text);
    for at in [0, bytes.len() / 3, bytes.len()] {
        let wanted = bytes[at..].iter().position(|byte| b"\r\n".contains(byte));
        assert_eq!(find_line_end(bytes, at), wanted.map(|found| at + found));
    }
    if let Some(text) = text {
        let mut json = "é".to_owned();
        write_string(text, &mut json);
        assert_eq!(json[2..], serde_json::to_string(text).unwrap());
        assert_eq!(needs_escapes(text), json.len() != text.len() + 4);
        let unchanged = replace_strings(text, |string| Some(string.to_owned()));
        assert!(unchanged.is_none_or(|unchanged| unchanged == text));
        assert!(replace_lone_surrogates(text).is_none_or(|mended| mended.len() == text.len()));
    }
}

/// Skipping, compacting and reading all give serde_json's verdict, and its value.
pub(crate) fn reads_as_serde_json(json: &[u8]) -> bool {
    let skipped = whole(json, Reader::skip);
    let compact = whole(json, |reader| reader.compact(MAX_DEPTH));
    let built = whole(json, |reader| build(reader, 0));
    if compact.as_ref().is_err_and(Error::is_limit) {
        assert!(serde_json::from_slice::<Value>(json).is_err());
        return skipped.is_ok();
    }

    // `RawValue` checks the grammar alone, where `Value` also refuses huge numbers and lone halves.
    let wanted = str::from_utf8(json).ok().and_then(|text| serde_json::from_str(text).ok());
    assert_eq!(skipped.ok(), wanted.map(RawValue::get));
    assert_eq!(compact.as_ref().err(), skipped.as_ref().err());
    assert_eq!(built.is_ok(), skipped.is_ok());
    if is_cut_short(json) {
        // serde_json calls a number that breaks off invalid.
        let is_eof = |json: &[u8]| serde_json::from_slice::<&RawValue>(json).unwrap_err().is_eof();
        assert!(is_eof(json) || json.last().is_some_and(|last| b"-+.eE".contains(last)));
    }
    let (Ok(text), Ok(compact), Ok(built)) = (skipped, compact, built) else { return false };

    let mended = replace_lone_surrogates(text);
    assert_eq!(built, rebuilt(mended.as_deref().unwrap_or(text)));
    assert_eq!(built, whole(compact.as_bytes(), |reader| build(reader, 0)).unwrap());
    let between_strings = replace_strings(&compact, |_| Some(String::new()));
    assert!(!between_strings.as_deref().unwrap_or(&compact).contains([' ', '\n', '\r', '\t']));

    let (mut skipping, mut building) = (Reader::new(json), Reader::new(json));
    assert!(skipping.skip().is_ok() && build(&mut building, 0).is_ok());
    assert_eq!(building.has_replaced(), mended.is_some());
    assert!(skipping.take_has_surrogates() || mended.is_none());
    if !text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        let step = text.len().div_ceil(64);
        assert!((0..text.len()).step_by(step).all(|len| is_cut_short(&text.as_bytes()[..len])));
    }
    true
}

fn whole<'a, T>(
    json: &'a [u8],
    read: impl FnOnce(&mut Reader<'a>) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut reader = Reader::new(json);
    let value = read(&mut reader)?;
    reader.end().map(|()| value)
}

/// A value, with numbers and literals as they were written.
#[derive(Debug, PartialEq)]
enum Tree {
    Word(String),
    String(String),
    Array(Vec<Self>),
    Object(std::collections::BTreeMap<String, Self>),
}

fn build(reader: &mut Reader<'_>, depth: usize) -> Result<Tree, Error> {
    if reader.null() {
        return Ok(Tree::Word("null".to_owned()));
    }
    if let Some(integer) = reader.small_integer() {
        return Ok(Tree::Word(integer.to_string()));
    }
    Ok(match reader.peek()? {
        Kind::String => Tree::String(reader.string()?.into_owned()),
        Kind::Array if depth < MAX_DEPTH => {
            let mut items = Vec::new();
            reader.array(|reader| build(reader, depth + 1).map(|item| items.push(item)))?;
            Tree::Array(items)
        }
        Kind::Object if depth < MAX_DEPTH => {
            let mut members = std::collections::BTreeMap::new();
            reader.object(|reader, name| {
                build(reader, depth + 1).map(|value| drop(members.insert(name.into(), value)))
            })?;
            Tree::Object(members)
        }
        _ => Tree::Word(reader.skip()?.to_owned()),
    })
}

/// What [`build`] gives, by serde_json.
fn rebuilt(json: &str) -> Tree {
    match json.as_bytes()[0] {
        b'"' => Tree::String(serde_json::from_str(json).unwrap()),
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap();
            Tree::Array(items.iter().map(|item| rebuilt(item.get())).collect())
        }
        b'{' => {
            let members: std::collections::BTreeMap<String, &RawValue> =
                serde_json::from_str(json).unwrap();
            Tree::Object(members.into_iter().map(|(name, it)| (name, rebuilt(it.get()))).collect())
        }
        _ => Tree::Word(json.to_owned()),
    }
}
