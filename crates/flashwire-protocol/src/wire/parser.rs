//! The state of reading one document.

use std::borrow::Cow;
use std::ops::Range;

use flashwire_json::{Kind, MAX_DEPTH, Reader, replace_lone_surrogates};

use super::{Item, MemoryBudget, ParseError, Read};

pub(crate) type Result<T> = std::result::Result<T, ParseError>;

/// Reads a whole document that is not from a server.
pub(crate) fn from_json<'a, T: Read<'a>>(text: &'a str) -> Result<T> {
    Parser::new(text.as_bytes()).document(T::read)
}

pub(crate) struct Parser<'a> {
    pub(crate) json: Reader<'a>,
    source: &'a [u8],
    depth: usize,
    /// Only what a server sent has one. Lone surrogates are then replaced in free-form values too.
    pub(crate) budget: Option<MemoryBudget>,
    /// The document is an event, so free-form values count their depth from its root. Elsewhere
    /// they count from their own, so that whatever was received can be stored in a history.
    pub(crate) in_event: bool,
    /// When set, a delta's string is not read, and the place between its quotes is put here.
    pub(crate) delta_string: Option<Range<usize>>,
    /// A count of tokens was not a plain whole number.
    pub(crate) met_odd_counter: bool,
    has_mended: bool,
}

impl<'a> Parser<'a> {
    #[inline]
    pub(crate) fn new(source: &'a [u8]) -> Self {
        Self {
            json: Reader::new(source),
            source,
            depth: 0,
            budget: None,
            in_event: false,
            delta_string: None,
            met_odd_counter: false,
            has_mended: false,
        }
    }

    /// Reads the one value of the document with `read`.
    #[inline]
    pub(crate) fn document<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = read(self);
        match value.as_ref().map(|_| self.json.end()) {
            Ok(Ok(())) => value,
            Ok(Err(error)) => Err(ParseError::from(error).located_in(self.source)),
            Err(_) => value.map_err(|error| error.located_in(self.source)),
        }
    }

    pub(crate) fn source(&self) -> &'a [u8] {
        self.source
    }

    /// Whether half of a surrogate pair has become U+FFFD.
    #[inline]
    pub(crate) fn met_lone_surrogate(&self) -> bool {
        self.has_mended || self.json.has_replaced()
    }

    /// Counts one more item against the budget, if there is one.
    #[inline(always)]
    pub(crate) fn count(&mut self, item: Item) -> Result<()> {
        match &mut self.budget {
            Some(budget) if self.depth > 0 => budget.spend(item),
            _ => Ok(()),
        }
    }

    /// Checks that the next value is of this kind, which is what `expected` describes.
    #[inline(always)]
    pub(crate) fn expect(&mut self, kind: Kind, expected: &str) -> Result<()> {
        if self.json.is_next(kind) { Ok(()) } else { Err(self.wrong_type(expected)) }
    }

    /// Goes one level deeper, into an array or an object. [`leave`](Self::leave) comes back.
    #[inline(always)]
    pub(super) fn enter(&mut self, kind: Kind, expected: &str) -> Result<()> {
        self.expect(kind, expected)?;
        if self.depth == MAX_DEPTH {
            return Err(ParseError::too_deep());
        }
        self.depth += 1;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn leave(&mut self) {
        self.depth -= 1;
    }

    /// Reads any value, as compact text.
    #[inline]
    pub(crate) fn free_form(&mut self) -> Result<Cow<'a, str>> {
        self.json.take_has_surrogates();
        let json = self.json.compact(MAX_DEPTH - if self.in_event { self.depth } else { 0 })?;
        if self.json.take_has_surrogates()
            && self.budget.is_some()
            && let Some(mended) = replace_lone_surrogates(&json)
        {
            self.has_mended = true;
            return Ok(mended.into());
        }
        Ok(json)
    }

    /// The error for a next value that is not what is `expected`. It never quotes the value.
    #[cold]
    pub(crate) fn wrong_type(&mut self, expected: &str) -> ParseError {
        let found = match self.json.peek() {
            Ok(Kind::Null) => "null",
            Ok(Kind::Bool) => "boolean",
            Ok(Kind::Number) => "number",
            Ok(Kind::String) => "string",
            Ok(Kind::Array) => "array",
            Ok(Kind::Object) => "object",
            Err(error) => return error.into(),
        };
        let error = self.invalid(format_args!("invalid type: {found}, expected {expected}"));
        // What is not JSON at all has no type.
        self.json.skip().map_or_else(ParseError::from, |_| error)
    }

    /// A fault at the place that has been reached.
    #[cold]
    pub(crate) fn invalid(&self, problem: impl ToString) -> ParseError {
        ParseError::invalid(problem, self.json.offset())
    }
}
