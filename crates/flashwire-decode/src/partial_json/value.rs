use std::fmt;

use flashwire_json::write_string;

use super::{
    Kind, Path, Segment,
    change::{index_token, unescape_token},
    tree::{Node, Tree},
};

/// A whole, valid JSON value. Only [`Parser::finish`](super::Parser::finish) makes one, so a
/// function that takes it cannot be handed a preview.
///
/// It displays as compact JSON, with keys in their order and numbers as they were written.
#[derive(Clone)]
pub struct Document {
    pub(super) tree: Tree,
}

impl Document {
    /// A view of the value.
    pub fn root(&self) -> Value<'_> {
        Value { tree: &self.tree, id: 0 }
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root().fmt(f)
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Document({self})")
    }
}

/// A view of a value that may still be growing: for showing, and not for acting on.
///
/// It displays as compact JSON, as if all that is open ended here.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(super) tree: &'a Tree,
    pub(super) id: u32,
}

impl<'a> Value<'a> {
    /// Which of JSON's types this is.
    #[inline]
    pub fn kind(self) -> Kind {
        self.node().tag.kind()
    }

    /// Whether its last byte has been read.
    #[inline]
    pub fn is_complete(self) -> bool {
        !self.node().tag.is_open()
    }

    /// A string's text so far.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        (self.kind() == Kind::String).then(|| self.text())
    }

    /// A number as it was written, to be parsed into whichever type can hold it.
    #[inline]
    pub fn as_number(self) -> Option<&'a str> {
        (self.kind() == Kind::Number).then(|| self.text())
    }

    /// A boolean's value.
    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.text() == "true")
    }

    /// An array's items or an object's values so far. `len`, `nth` and `next_back` take constant
    /// time.
    #[inline]
    pub fn children(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        Children { tree: self.tree, ids: self.tree.children(self.node()).iter() }
    }

    /// The key under which this value stands, if it is in an object.
    #[inline]
    pub fn key(self) -> Option<&'a str> {
        // Only the path tells an empty key from none.
        let key = self.key_text();
        (!key.is_empty() || self.path().steps().last() == Some(Segment::Key(""))).then_some(key)
    }

    /// An object's member, searching from the newest. Of repeated keys, the last counts.
    #[inline]
    pub fn get(self, key: &str) -> Option<Self> {
        let mut members = (self.kind() == Kind::Object).then(|| self.children())?;
        members.rfind(|member| {
            self.tree.text.as_bytes().get(self.tree.key(member.id)) == Some(key.as_bytes())
        })
    }

    /// The value at a JSON Pointer (RFC 6901), such as `/files/0/content`.
    pub fn pointer(self, pointer: &str) -> Option<Self> {
        let mut tokens = pointer.split('/');
        tokens.next().filter(|before| before.is_empty())?;
        tokens.try_fold(self, |value, token| match value.kind() {
            Kind::Array => value.children().nth(index_token(token)?),
            _ => value.get(&unescape_token(token)),
        })
    }

    /// Where this value stands in the root.
    pub fn path(self) -> Path<'a> {
        Path(self)
    }

    #[inline]
    pub(super) fn key_text(self) -> &'a str {
        &self.tree.text[self.tree.key(self.id)]
    }

    #[inline]
    pub(super) fn node(self) -> Node {
        self.tree.nodes[self.id as usize]
    }

    #[inline]
    pub(super) fn text(self) -> &'a str {
        &self.tree.text[self.node().body()]
    }

    fn write(self, out: &mut String) {
        let (open, close) = match self.kind() {
            Kind::Array => ('[', ']'),
            Kind::Object => ('{', '}'),
            Kind::String => return write_string(self.text(), out),
            Kind::Null | Kind::Bool | Kind::Number => return out.push_str(self.text()),
        };
        out.push(open);
        for (position, child) in self.children().enumerate() {
            if position != 0 {
                out.push(',');
            }
            if self.kind() == Kind::Object {
                write_string(child.key_text(), out);
                out.push(':');
            }
            child.write(out);
        }
        out.push(close);
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = String::new();
        self.write(&mut json);
        f.write_str(&json)
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Value({self})")
    }
}

/// Exists because `Iterator::map` would make `nth` and `last` linear.
struct Children<'a> {
    tree: &'a Tree,
    ids: std::slice::Iter<'a, u32>,
}

impl<'a> Iterator for Children<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Value<'a>> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, n: usize) -> Option<Value<'a>> {
        self.ids.nth(n).map(|&id| Value { tree: self.tree, id })
    }

    #[inline]
    fn last(mut self) -> Option<Value<'a>> {
        self.next_back()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ids.size_hint()
    }
}

impl DoubleEndedIterator for Children<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.ids.next_back().map(|&id| Value { tree: self.tree, id })
    }
}

impl ExactSizeIterator for Children<'_> {}
