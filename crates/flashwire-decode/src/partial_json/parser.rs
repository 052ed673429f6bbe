use flashwire_json::{NumberState, Unescaper};

use super::{
    Change, Document, Error, Fault, Kind, MAX_DEPTH, Value,
    change::Mark,
    tree::{Tag, Tree},
};

/// Parses one JSON value from fragments that may end anywhere, without going back over any.
///
/// What it shows only ever grows: half an escape, half a surrogate pair, a key without a value and
/// an unfinished number or literal are held back. A lone surrogate becomes U+FFFD.
///
/// It takes less than 4 GiB of input, and at most ten times as much memory.
#[derive(Clone, Debug, Default)]
pub struct Parser {
    tree: Tree,
    state: State,
    unescaper: Unescaper,
    /// How many bytes came before the current fragment.
    offset: usize,
    mark: Mark,
    error: Option<Error>,
}

impl Parser {
    /// A parser for RFC 8259, and nothing more.
    pub fn new() -> Self {
        Self::default()
    }

    /// A parser that also takes raw line breaks and tabs inside strings, as models write them.
    pub fn lenient() -> Self {
        Self { unescaper: Unescaper::lenient(), ..Self::default() }
    }

    /// Reads the next fragment, as text or as bytes.
    ///
    /// # Errors
    ///
    /// Fails once the input cannot become JSON, and from then on. The preview keeps what came
    /// before the fault.
    #[inline]
    pub fn push(&mut self, fragment: impl AsRef<[u8]>) -> Result<(), Error> {
        self.read(fragment.as_ref());
        match &self.error {
            None => Ok(()),
            Some(error) => Err(*error),
        }
    }

    /// The value so far, in constant time. `None` until any of it can be shown.
    #[inline]
    pub fn preview(&self) -> Option<Value<'_>> {
        (!self.tree.nodes.is_empty()).then_some(Value { tree: &self.tree, id: 0 })
    }

    /// What the last [`push`](Self::push) added to the preview, in order.
    #[inline]
    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.mark.changes(&self.tree)
    }

    /// The fault that stopped the parser, if any.
    pub fn error(&self) -> Option<Error> {
        self.error
    }

    /// Ends the input.
    ///
    /// # Errors
    ///
    /// Fails unless the input was exactly one JSON value.
    pub fn finish(mut self) -> Result<Document, Error> {
        if let Some(error) = self.error {
            return Err(error);
        }
        match (self.state, self.tree.depth) {
            (State::AfterValue, 0) => {}
            (State::Number(number), 0) if number.can_end() => self.tree.add_scalar(Tag::Number),
            _ => return Err(Error::new(Fault::Incomplete, self.offset)),
        }
        Ok(Document { tree: self.tree })
    }

    #[inline]
    fn read(&mut self, input: &[u8]) {
        self.mark = Mark::new(&self.tree);
        if self.error.is_some() {
            return;
        }
        let mut at = 0;
        self.tree.input_len = self.offset.saturating_add(input.len());
        let result = match u32::try_from(self.tree.input_len) {
            Ok(_) => self.resume(input, &mut at),
            Err(_) => Err(Fault::TooLong),
        };
        self.offset += at;
        if let Err(fault) = result {
            self.error = Some(Error::new(fault, self.offset));
        }
    }

    /// Most fragments lie inside one long string, and need none of the rest of the grammar.
    #[inline(always)]
    fn resume(&mut self, input: &[u8], at: &mut usize) -> Result<(), Fault> {
        if matches!(self.state, State::InString) {
            self.string(input, at)?;
        }
        if *at < input.len() {
            let result;
            (*at, result) = self.read_tokens(input, *at);
            return result;
        }
        Ok(())
    }

    #[inline(never)]
    fn read_tokens(&mut self, input: &[u8], mut at: usize) -> (usize, Result<(), Fault>) {
        let result = self.tokens(input, &mut at);
        (at, result)
    }

    #[inline(always)]
    fn tokens(&mut self, input: &[u8], at: &mut usize) -> Result<(), Fault> {
        while let Some(&byte) = input.get(*at) {
            self.state = match (self.state, byte) {
                (State::InString | State::InKey, _) => {
                    self.string(input, at)?;
                    continue;
                }
                (State::Number(number), _) => match number.next(byte) {
                    Some(next) => self.keep(byte, State::Number(next)),
                    None if number.can_end() => {
                        self.tree.add_scalar(Tag::Number);
                        self.state = State::AfterValue;
                        continue;
                    }
                    None => return Err(Fault::ExpectedDigit),
                },
                (State::Literal(literal, seen), _) => self.literal(literal, seen, byte)?,
                (state, b' ' | b'\n' | b'\r' | b'\t') => state,
                (State::FirstItem, b']') | (State::FirstKey, b'}') => self.close(),
                (State::Value | State::FirstItem, _) => self.begin_value(byte)?,
                (State::Key | State::FirstKey, b'"') => State::InKey,
                (State::Key | State::FirstKey, _) => return Err(Fault::ExpectedKey),
                (State::Colon, b':') => State::Value,
                (State::Colon, _) => return Err(Fault::ExpectedColon),
                (State::AfterValue, _) => self.after_value(byte)?,
            };
            *at += 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self, input: &[u8], at: &mut usize) -> Result<(), Fault> {
        let in_key = matches!(self.state, State::InKey);
        let result = self.unescaper.run(input, *at, &mut self.tree.text);
        if let Ok(Some(quote)) = result {
            *at = quote + 1;
            self.unescaper.flush(&mut self.tree.text);
            if in_key {
                self.tree.end_key();
                self.state = State::Colon;
            } else {
                self.tree.grow_string(Tag::String);
                self.state = State::AfterValue;
            }
            return Ok(());
        }
        if !in_key {
            self.tree.grow_string(Tag::OpenString);
        }
        if let Err(invalid) = result {
            *at = invalid.offset();
            return Err(invalid.fault());
        }
        *at = input.len();
        Ok(())
    }

    #[inline(always)]
    fn begin_value(&mut self, byte: u8) -> Result<State, Fault> {
        Ok(match byte {
            b'"' => {
                self.tree.add_scalar(Tag::OpenString);
                State::InString
            }
            b'[' | b'{' if self.tree.depth == MAX_DEPTH => return Err(Fault::TooDeep),
            b'[' => {
                self.tree.open_container(Tag::OpenArray);
                State::FirstItem
            }
            b'{' => {
                self.tree.open_container(Tag::OpenObject);
                State::FirstKey
            }
            b't' => self.keep(byte, State::Literal(Literal::True, 1)),
            b'f' => self.keep(byte, State::Literal(Literal::False, 1)),
            b'n' => self.keep(byte, State::Literal(Literal::Null, 1)),
            _ => {
                let number = NumberState::default().next(byte).ok_or(Fault::ExpectedValue)?;
                self.keep(byte, State::Number(number))
            }
        })
    }

    #[inline(always)]
    fn after_value(&mut self, byte: u8) -> Result<State, Fault> {
        match (self.tree.container(), byte) {
            (Some(Kind::Object), b',') => Ok(State::Key),
            (Some(Kind::Array), b',') => Ok(State::Value),
            (Some(Kind::Object), b'}') | (Some(Kind::Array), b']') => Ok(self.close()),
            (Some(Kind::Object), _) => Err(Fault::ExpectedCommaOrBrace),
            (Some(_), _) => Err(Fault::ExpectedCommaOrBracket),
            (None, _) => Err(Fault::ExpectedEnd),
        }
    }

    #[inline(always)]
    fn literal(&mut self, literal: Literal, seen: u8, byte: u8) -> Result<State, Fault> {
        let (word, tag) = match literal {
            Literal::True => ("true", Tag::Bool),
            Literal::False => ("false", Tag::Bool),
            Literal::Null => ("null", Tag::Null),
        };
        if word.as_bytes()[usize::from(seen)] != byte {
            return Err(Fault::ExpectedLiteral);
        }
        let unfinished = self.keep(byte, State::Literal(literal, seen + 1));
        if usize::from(seen) + 1 < word.len() {
            return Ok(unfinished);
        }
        self.tree.add_scalar(tag);
        Ok(State::AfterValue)
    }

    /// Adds an ASCII byte to the token that is being read.
    #[inline(always)]
    fn keep(&mut self, byte: u8, next: State) -> State {
        self.tree.text.push(char::from(byte & 0x7f));
        next
    }

    #[inline(always)]
    fn close(&mut self) -> State {
        self.tree.close_container();
        State::AfterValue
    }
}

/// What the next byte must be, or be part of.
#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Value,
    /// A value or `]`.
    FirstItem,
    /// A key or `}`.
    FirstKey,
    Key,
    InKey,
    Colon,
    InString,
    Number(NumberState),
    /// With the number of its bytes that were seen.
    Literal(Literal, u8),
    AfterValue,
}

#[derive(Clone, Copy, Debug)]
enum Literal {
    True,
    False,
    Null,
}
