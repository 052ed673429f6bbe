use std::ops::Range;

use super::Kind;

/// A JSON value in a few flat buffers, which only grows at its end.
///
/// A value can be two bytes of input, as in `[0,0,0]`, and must take at most twenty here. So a node
/// has no link to its parent, and takes its text from where that of the node before it ends.
///
/// Offsets are `u32`: the parser takes less than 4 GiB, and no buffer outgrows the input.
#[derive(Clone, Debug, Default)]
pub(super) struct Tree {
    /// Every value, in the order in which they began. The first is the root.
    pub(super) nodes: Vec<Node>,
    /// Keys, strings and scalars, end to end. The last may not be part of a node yet.
    pub(super) text: String,
    /// For each open container, outermost first: its parent, its number of children, and those.
    open_lists: Vec<u32>,
    /// For each closed container: its number of children, and those.
    closed_lists: Vec<u32>,
    /// The innermost open container, if `depth` is not zero.
    parent: u32,
    pub(super) depth: usize,
    /// Where in `text` the token that is being read starts.
    token: u32,
    /// How many bytes of input have come.
    pub(super) input_len: usize,
}

impl Tree {
    /// The kind of the innermost open container.
    #[inline]
    pub(super) fn container(&self) -> Option<Kind> {
        (self.depth != 0).then(|| self.nodes[self.parent as usize].tag.kind())
    }

    #[inline]
    pub(super) fn children(&self, node: Node) -> &[u32] {
        let list = match node.tag {
            Tag::OpenArray | Tag::OpenObject => &self.open_lists[node.link as usize..],
            Tag::Array | Tag::Object => &self.closed_lists[node.link as usize..],
            _ => return &[],
        };
        &list[1..=list[0] as usize]
    }

    /// Where the key of a node is in `text`. It is empty outside an object.
    #[inline]
    pub(super) fn key(&self, id: u32) -> Range<usize> {
        let start = id.checked_sub(1).map_or(0, |before| self.nodes[before as usize].end);
        start as usize..self.nodes[id as usize].body().start
    }

    #[inline]
    pub(super) fn end_key(&mut self) {
        self.token = self.text.len() as u32;
    }

    /// Adds the token as a number or a literal, or begins it as a string.
    #[inline]
    pub(super) fn add_scalar(&mut self, tag: Tag) {
        self.add(tag, self.token);
        self.token = self.text.len() as u32;
    }

    /// Makes the open string take in what was added to `text`, and gives it its new tag.
    #[inline]
    pub(super) fn grow_string(&mut self, tag: Tag) {
        self.token = self.text.len() as u32;
        if let Some(node) = self.nodes.last_mut() {
            (node.end, node.tag) = (self.token, tag);
        }
    }

    #[inline]
    pub(super) fn open_container(&mut self, tag: Tag) {
        let id = self.nodes.len() as u32;
        self.add(tag, (self.open_lists.len() + usize::from(self.depth != 0) + 1) as u32);
        reserve(&mut self.open_lists, 2, self.input_len);
        self.open_lists.extend([self.parent, 0]);
        self.parent = id;
        self.depth += 1;
    }

    #[inline]
    pub(super) fn close_container(&mut self) {
        let node = &mut self.nodes[self.parent as usize];
        let start = node.link as usize;
        node.link = self.closed_lists.len() as u32;
        node.tag = if node.tag == Tag::OpenArray { Tag::Array } else { Tag::Object };
        let list = &self.open_lists[start..];
        reserve(&mut self.closed_lists, list.len(), self.input_len);
        self.closed_lists.extend_from_slice(list);
        self.parent = self.open_lists[start - 1];
        self.open_lists.truncate(start - 1);
        self.depth -= 1;
        if self.depth == 0 {
            self.open_lists = Vec::new();
        }
    }

    #[inline(always)]
    fn add(&mut self, tag: Tag, link: u32) {
        if self.depth != 0 {
            reserve(&mut self.open_lists, 1, self.input_len);
            self.open_lists.push(self.nodes.len() as u32);
            self.open_lists[self.nodes[self.parent as usize].link as usize] += 1;
        }
        reserve(&mut self.nodes, 1, self.input_len);
        self.nodes.push(Node { end: self.text.len() as u32, link, tag });
    }
}

/// Makes room for `more` items. A buffer doubles, unless the input is so dense in values that its
/// spare room would matter.
#[inline(always)]
fn reserve<T>(items: &mut Vec<T>, more: usize, input_len: usize) {
    #[cold]
    fn grow<T>(items: &mut Vec<T>, more: usize, input_len: usize) {
        let doubled = (2 * items.len()).min(input_len / 3).max(8);
        let growth = doubled.saturating_sub(items.len()).max(items.len() / 16);
        items.reserve_exact(growth.max(more));
    }

    if items.capacity() - items.len() < more {
        grow(items, more, input_len);
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(C, packed)]
pub(super) struct Node {
    /// Where its text ends. That is its key, followed by its body unless it is a container.
    end: u32,
    /// Where a container's list of children starts, or where any other value's body does.
    link: u32,
    pub(super) tag: Tag,
}

impl Node {
    #[inline]
    pub(super) fn body(self) -> Range<usize> {
        let is_container = matches!(self.tag.kind(), Kind::Array | Kind::Object);
        (if is_container { self.end } else { self.link }) as usize..self.end as usize
    }
}

/// A node's kind and whether it is still open, in one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tag {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
    OpenString,
    OpenArray,
    OpenObject,
}

impl Tag {
    #[inline]
    pub(super) fn kind(self) -> Kind {
        match self {
            Self::Null => Kind::Null,
            Self::Bool => Kind::Bool,
            Self::Number => Kind::Number,
            Self::String | Self::OpenString => Kind::String,
            Self::Array | Self::OpenArray => Kind::Array,
            Self::Object | Self::OpenObject => Kind::Object,
        }
    }

    #[inline]
    pub(super) fn is_open(self) -> bool {
        matches!(self, Self::OpenString | Self::OpenArray | Self::OpenObject)
    }
}
