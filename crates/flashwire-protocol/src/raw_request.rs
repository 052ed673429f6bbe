//! A request that is checked and edited as bytes.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use flashwire_json::{Kind, Reader, to_str};
use serde_json::Value;

use crate::wire::{Parser, Result, read_nullable, to_json};
use crate::{Encoded, Json, ParseError};

/// The body of a request, of which only the top-level members are read.
///
/// One pass checks that it is a JSON object, and builds no tree. An edit changes its member, and
/// every other byte goes on as it came, uncopied.
///
/// ```
/// # use flashwire_protocol::RawRequest;
/// let body = r#"{"messages": [{"role": "user", "content": "Hi"}], "model": "default", "seed": 1.50}"#;
/// let mut request = RawRequest::parse(body)?;
/// if request.model() == "default" {
///     request.set("model", "MiniMax-M3.1-Flash");
/// }
/// assert_eq!(request.get("seed"), Some("1.50"));
/// assert_eq!(request.pieces().concat(), body.replace("default", "MiniMax-M3.1-Flash").as_bytes());
/// # Ok::<_, flashwire_protocol::ParseError>(())
/// ```
#[derive(Clone)]
pub struct RawRequest {
    body: Bytes,
    /// Where the members are in the body, from the first name to the closing brace.
    inside: Range<usize>,
    members: Vec<Member>,
    model: String,
}

impl RawRequest {
    /// The most top-level members that a request may have.
    pub const MAX_MEMBERS: usize = 1024;

    /// Checks a body, and finds its members.
    ///
    /// Servers differ on which of two equal names counts, and some ignore their case. So a name
    /// that comes twice, in any case and with any escapes, is refused.
    ///
    /// # Errors
    ///
    /// Fails unless the body is one JSON object in UTF-8, with distinct names, whose `model` is a
    /// string and whose `stream` is a boolean. Either may be `null` or absent. It also fails on
    /// more than [`MAX_MEMBERS`](Self::MAX_MEMBERS), and on a member that nests 255 levels deep.
    pub fn parse(body: impl Into<Bytes>) -> std::result::Result<Self, ParseError> {
        let body = body.into();
        let (inside, members) = Parser::new(&body).document(read_members)?;
        let mut request = Self { body, inside, members, model: String::new() };
        request.read_model();
        Ok(request)
    }

    /// The model's name. It is empty if the request has none.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// Whether the reply is to come as events.
    pub fn stream(&self) -> bool {
        self.get("stream") == Some("true")
    }

    /// The JSON text of a top-level member, as it was written. Its name may be in any case, since
    /// some servers take it so.
    pub fn get(&self, name: &str) -> Option<&str> {
        let member = self.members.iter().find(|member| is_same_name(&member.name, name))?;
        to_str(self.bytes_of(&member.value))
    }

    /// The names of the top-level members, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|member| &*member.name)
    }

    /// Sets a top-level member to a string, a number, a boolean or any other [`Value`].
    ///
    /// A new member goes last. One whose name differs only in case is removed.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.set_json(name, &value.into().into());
    }

    /// [`set`](Self::set) for a value that keeps its key order and its numbers.
    pub fn set_json(&mut self, name: &str, value: &Json) {
        let value = Piece::New(value.as_str().to_owned().into());
        self.members.retain(|member| member.name == name || !is_same_name(&member.name, name));
        match self.members.iter_mut().find(|member| member.name == name) {
            Some(member) => member.value = value,
            None => {
                let name = name.to_owned();
                let before = Piece::New((to_json(&name) + ":").into());
                self.members.push(Member { name, before, value, after: 0..0 });
            }
        }
        self.read_model();
    }

    /// Removes a top-level member, in whatever case it is named. Returns whether there was one.
    pub fn remove(&mut self, name: &str) -> bool {
        let count = self.members.len();
        self.members.retain(|member| !is_same_name(&member.name, name));
        self.read_model();
        self.members.len() < count
    }

    /// The length of the body, in bytes.
    pub fn length(&self) -> u64 {
        self.layout().iter().map(|piece| self.bytes_of(piece).len() as u64).sum()
    }

    /// The body, in order. It is one piece unless it was edited, and each edit adds a few.
    pub fn pieces(&self) -> Vec<Bytes> {
        let shared = |piece| match piece {
            Piece::Old(range) => self.body.slice(range),
            Piece::New(bytes) => bytes,
        };
        self.layout().into_iter().map(shared).collect()
    }

    /// Prepares the body for sending, without copying it.
    pub fn encode(&self) -> Encoded {
        Encoded::from_pieces(self.pieces())
    }

    fn layout(&self) -> Vec<Piece> {
        let mut pieces = vec![Piece::Old(0..self.inside.start)];
        let mut push = |piece| match (pieces.last_mut(), piece) {
            (_, Piece::Old(next)) if next.is_empty() => {}
            (Some(Piece::Old(last)), Piece::Old(next)) if last.end == next.start => {
                last.end = next.end;
            }
            (_, piece) => pieces.push(piece),
        };
        for (position, member) in self.members.iter().enumerate() {
            // Every member of the body but its first has a comma before it there.
            match &member.before {
                _ if position == 0 => {}
                Piece::Old(before) if before.start != self.inside.start => {
                    push(Piece::Old(before.start - 1..before.start));
                }
                _ => push(Piece::New(Bytes::from_static(b","))),
            }
            push(member.before.clone());
            push(member.value.clone());
            push(Piece::Old(member.after.clone()));
        }
        push(Piece::Old(self.inside.end..self.body.len()));
        pieces
    }

    fn bytes_of<'a>(&'a self, piece: &'a Piece) -> &'a [u8] {
        match piece {
            Piece::Old(range) => &self.body[range.clone()],
            Piece::New(bytes) => bytes,
        }
    }

    fn read_model(&mut self) {
        let model = Reader::new(self.get("model").unwrap_or_default()).string();
        self.model = model.unwrap_or_default().into_owned();
    }
}

/// It shows nothing of the prompt.
impl fmt::Debug for RawRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("RawRequest");
        fields.field("model", &self.model).field("length", &self.length()).finish_non_exhaustive()
    }
}

#[derive(Clone)]
struct Member {
    name: String,
    /// All from the comma before it to its value.
    before: Piece,
    value: Piece,
    /// The white space after its value.
    after: Range<usize>,
}

#[derive(Clone)]
enum Piece {
    /// A part of the body that was parsed.
    Old(Range<usize>),
    New(Bytes),
}

fn read_members(parser: &mut Parser<'_>) -> Result<(Range<usize>, Vec<Member>)> {
    parser.expect(Kind::Object, "an object")?;
    let mut has_more = parser.json.first_member()?;
    let first = parser.json.offset() - usize::from(!has_more);
    let (mut members, mut start) = (Vec::with_capacity(8), first);
    while has_more {
        if members.len() == RawRequest::MAX_MEMBERS {
            let most = RawRequest::MAX_MEMBERS;
            return Err(ParseError::past_limit(format_args!("more than {most} top-level members")));
        }
        let name = parser.json.name()?.into_owned();
        let value = read_value(&name, parser).map_err(|error| error.in_member(&name))?;
        has_more = parser.json.next_member()?;
        let spaces = parser.source()[value.end..].iter().take_while(|it| it.is_ascii_whitespace());
        let after = value.end..value.end + spaces.count();
        let before = Piece::Old(start..value.start);
        start = after.end + 1;
        members.push(Member { name, before, value: Piece::Old(value), after });
    }

    let mut names: Vec<&str> = members.iter().map(|member| &*member.name).collect();
    names.sort_unstable_by(|a, b| folded(a).cmp(folded(b)));
    if let Some(pair) = names.windows(2).find(|pair| is_same_name(pair[0], pair[1])) {
        return Err(parser.invalid("the name comes twice").in_member(pair[0]));
    }
    Ok((first..parser.json.offset() - 1, members))
}

fn read_value(name: &str, parser: &mut Parser<'_>) -> Result<Range<usize>> {
    parser.json.peek()?;
    let start = parser.json.offset();
    match name {
        "model" => _ = read_nullable::<Cow<'_, str>>(parser)?,
        "stream" => _ = read_nullable::<bool>(parser)?,
        // Some servers would take it for that member, and others would not.
        _ if is_same_name(name, "model") || is_same_name(name, "stream") => {
            return Err(parser.invalid("the name must be in lower case"));
        }
        _ => _ = parser.json.skip()?,
    }
    Ok(start..parser.json.offset())
}

fn is_same_name(a: &str, b: &str) -> bool {
    folded(a).eq(folded(b))
}

/// A name as a server written in Go compares it with those of the protocol, which are ASCII.
fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().map(|char| match char {
        '\u{17f}' => 's',
        '\u{212a}' => 'k',
        _ => char.to_ascii_lowercase(),
    })
}
