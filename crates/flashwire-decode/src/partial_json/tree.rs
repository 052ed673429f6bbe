use std::ops::Range;

use super::Kind;

/// A JSON value in a few flat buffers, which only grows at its end.
///
/// Offsets are `u32`: the parser takes less than 4 GiB, and no buffer outgrows the input.
#[derive(Clone, Debug, Default)]
pub(super) struct Tree {
    /// Every value, in the order in which they began. The first is the root.
    pub(super) nodes: Vec<Node>,
    /// Keys, strings and scalars, end to end. The last may not be part of a node yet.
    pub(super) text: String,
    /// The children of each open container, outermost first.
    open_children: Vec<u32>,
    /// The children of each closed container.
    closed_children: Vec<u32>,
    /// The innermost open container, if `depth` is not zero.
    parent: u32,
    pub(super) depth: usize,
    /// The key of the next node.
    key: Span,
    /// Where in `text` the token that is being read starts.
    token: u32,
}

impl Tree {
    /// The kind of the innermost open container.
    #[inline]
    pub(super) fn container(&self) -> Option<Kind> {
        (self.depth != 0).then(|| self.nodes[self.parent as usize].kind)
    }

    pub(super) fn children(&self, node: &Node) -> &[u32] {
        match node.kind {
            Kind::Array | Kind::Object if node.open => &self.open_children[node.body.range()],
            Kind::Array | Kind::Object => &self.closed_children[node.body.range()],
            _ => &[],
        }
    }

    #[inline]
    pub(super) fn end_key(&mut self) {
        self.key = self.end_token();
    }

    /// Adds the token as a number or a literal.
    #[inline]
    pub(super) fn end_scalar(&mut self, kind: Kind) {
        let body = self.end_token();
        self.add(kind, body, false);
    }

    #[inline]
    pub(super) fn open_string(&mut self) {
        self.add(Kind::String, Span { start: self.token, len: 0 }, true);
    }

    /// Makes the open string take in what was added to `text`.
    #[inline]
    pub(super) fn grow_string(&mut self) {
        if let Some(node) = self.nodes.last_mut() {
            node.body.len = self.text.len() as u32 - self.token;
        }
    }

    #[inline]
    pub(super) fn close_string(&mut self) {
        let body = self.end_token();
        if let Some(node) = self.nodes.last_mut() {
            (node.body, node.open) = (body, false);
        }
    }

    #[inline]
    pub(super) fn open_container(&mut self, kind: Kind) {
        let start = (self.open_children.len() + usize::from(self.depth != 0)) as u32;
        self.add(kind, Span { start, len: 0 }, true);
        self.parent = self.nodes.len() as u32 - 1;
        self.depth += 1;
    }

    #[inline]
    pub(super) fn close_container(&mut self) {
        let node = &mut self.nodes[self.parent as usize];
        let children = node.body.start as usize;
        (node.body.start, node.open) = (self.closed_children.len() as u32, false);
        self.closed_children.extend_from_slice(&self.open_children[children..]);
        self.open_children.truncate(children);
        self.parent = node.parent;
        self.depth -= 1;
    }

    #[inline]
    fn end_token(&mut self) -> Span {
        let start = self.token;
        self.token = self.text.len() as u32;
        Span { start, len: self.token - start }
    }

    #[inline]
    fn add(&mut self, kind: Kind, body: Span, open: bool) {
        let mut position = 0;
        if self.depth != 0 {
            self.open_children.push(self.nodes.len() as u32);
            let siblings = &mut self.nodes[self.parent as usize].body.len;
            position = *siblings;
            *siblings += 1;
        }
        self.nodes.push(Node { kind, open, parent: self.parent, position, key: self.key, body });
    }
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) kind: Kind,
    pub(super) open: bool,
    pub(super) parent: u32,
    /// The node's place among its siblings.
    pub(super) position: u32,
    /// Meaningful if the parent is an object.
    pub(super) key: Span,
    /// A container's children, or any other value's text.
    pub(super) body: Span,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    start: u32,
    len: u32,
}

impl Span {
    #[inline]
    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}
