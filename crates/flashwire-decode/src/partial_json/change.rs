use std::{borrow::Cow, fmt, iter};

use super::{Kind, Value, tree::Tree};

/// One thing that a fragment added. Applying all changes in order builds the preview.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Change<'a> {
    /// The value that began or grew.
    pub path: Path<'a>,
    /// What is new there.
    pub growth: Growth<'a>,
    /// Whether the value begins here, as all do but a string that grew. Under a repeated key, it
    /// replaces the earlier value.
    pub begins: bool,
}

/// What is new at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "JSON has no other types")]
pub enum Growth<'a> {
    /// An object began. Its members are changes of their own.
    Object,
    /// An array began. Its items are changes of their own.
    Array,
    /// A string began with this text, or grew by it. The text is empty if only a quote came.
    Text(&'a str),
    /// A whole number, as it was written.
    Number(&'a str),
    /// `true` or `false`.
    Bool(bool),
    /// `null`.
    Null,
}

/// Where a value stands. It displays as a JSON Pointer (RFC 6901), and can be compared with one.
#[derive(Clone, Copy)]
pub struct Path<'a>(pub(super) Value<'a>);

impl<'a> Path<'a> {
    /// The steps from the root to the value.
    pub fn segments(self) -> Vec<Segment<'a>> {
        self.steps().collect()
    }

    /// The value that stands here.
    pub fn value(self) -> Value<'a> {
        self.0
    }

    /// Values are numbered in the order in which they began, so each step is a binary search.
    pub(super) fn steps(self) -> impl Iterator<Item = Segment<'a>> {
        let Value { tree, id } = self.0;
        let mut reached = Value { tree, id: 0 };
        iter::from_fn(move || {
            let (parent, children) = (reached, tree.children(reached.node()));
            let position = children.partition_point(|child| *child <= id).checked_sub(1)?;
            reached.id = children[position];
            let is_member = parent.kind() == Kind::Object;
            Some(if is_member {
                Segment::Key(reached.key_text())
            } else {
                Segment::Index(position)
            })
        })
    }
}

impl PartialEq<&str> for Path<'_> {
    fn eq(&self, pointer: &&str) -> bool {
        let mut tokens = pointer.split('/');
        let is_next = |segment, token| match segment {
            Segment::Key(key) => unescape_token(token) == key,
            Segment::Index(index) => index_token(token) == Some(index),
        };
        tokens.next() == Some("")
            && self.steps().all(|step| tokens.next().is_some_and(|token| is_next(step, token)))
            && tokens.next().is_none()
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps().try_for_each(|segment| match segment {
            Segment::Key(key) => write!(f, "/{}", key.replace('~', "~0").replace('/', "~1")),
            Segment::Index(index) => write!(f, "/{index}"),
        })
    }
}

impl fmt::Debug for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Path({:?})", self.to_string())
    }
}

/// One step of a [`Path`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "JSON has no other containers")]
pub enum Segment<'a> {
    /// Into an object.
    Key(&'a str),
    /// Into an array.
    Index(usize),
}

/// How large a tree was. As it only grows at its end, that tells what is new in it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mark {
    nodes: usize,
    text: usize,
    /// Whether the last node could still grow.
    open: bool,
}

impl Mark {
    #[inline]
    pub(super) fn new(tree: &Tree) -> Self {
        let open = tree.nodes.last().is_some_and(|node| node.tag.is_open());
        Self { nodes: tree.nodes.len(), text: tree.text.len(), open }
    }

    #[inline]
    pub(super) fn changes(self, tree: &Tree) -> impl Iterator<Item = Change<'_>> {
        (self.nodes.saturating_sub(1)..tree.nodes.len()).filter_map(move |id| {
            let value = Value { tree, id: id as u32 };
            let growth = match value.kind() {
                Kind::String if id < self.nodes && self.open => {
                    let new = tree.text.get(self.text..value.node().body().end);
                    Growth::Text(new.filter(|new| !new.is_empty() || value.is_complete())?)
                }
                _ if id < self.nodes => return None,
                Kind::Object => Growth::Object,
                Kind::Array => Growth::Array,
                Kind::String => Growth::Text(value.text()),
                Kind::Number => Growth::Number(value.text()),
                Kind::Bool => Growth::Bool(value.as_bool()?),
                Kind::Null => Growth::Null,
            };
            Some(Change { path: Path(value), growth, begins: id >= self.nodes })
        })
    }
}

pub(super) fn unescape_token(token: &str) -> Cow<'_, str> {
    if token.contains('~') {
        token.replace("~1", "/").replace("~0", "~").into()
    } else {
        token.into()
    }
}

/// A pointer's array index, which has no sign and no leading zero.
pub(super) fn index_token(token: &str) -> Option<usize> {
    token.parse().ok().filter(|_| token == "0" || !token.starts_with(['0', '+']))
}
