//! A look at a few members of a JSON value, which builds no tree and never fails.

use flashwire_json::{Error, Reader};

/// The text of a value that may have any type, be absent, or break off. Absent is the empty text.
#[derive(Clone, Copy, Default)]
pub(crate) struct Peek<'a>(&'a str);

impl<'a> Peek<'a> {
    /// Stands for the member in which the text breaks off. It has no type, but says something.
    const BROKEN: Self = Self("?");

    #[inline]
    pub(crate) fn new(json: &'a str) -> Self {
        Self(json)
    }

    /// The whole value at the start of `text`, whatever follows it.
    pub(crate) fn first_value(text: &'a str) -> Option<Self> {
        Reader::new(text).skip().ok().map(Self)
    }

    #[inline]
    pub(crate) fn as_str(self) -> &'a str {
        self.0
    }

    /// The members with these names, in one pass.
    pub(crate) fn get<const N: usize>(self, names: [&str; N]) -> [Self; N] {
        let mut values = [Self::default(); N];
        if self.0.starts_with('{') {
            self.for_each_child(|name, value| {
                if let Some(at) = names.iter().position(|wanted| *wanted == name) {
                    values[at] = value;
                }
            });
        }
        values
    }

    /// Visits an object's members, or an array's items with empty names.
    pub(crate) fn for_each_child(self, mut visit: impl FnMut(&str, Self)) {
        let mut reader = Reader::new(self.0);
        let read: Result<(), Error> = match self.0.as_bytes().first() {
            Some(b'[') => reader.array(|reader| reader.skip().map(|item| visit("", Self(item)))),
            Some(b'{') => reader.object(|reader, name| {
                let value = reader.skip();
                visit(&name, value.map_or(Self::BROKEN, Self));
                value.map(drop)
            }),
            _ => Ok(()),
        };
        if read.is_err() {
            visit("", Self::BROKEN);
        }
    }

    /// The string, if the value is one and is not empty.
    pub(crate) fn text(self) -> Option<String> {
        let mut reader = Reader::new(self.0);
        let text = reader.string().ok().filter(|text| !text.is_empty())?;
        reader.end().is_ok().then(|| text.into_owned())
    }

    /// The count, whether it is written as `5`, `5.0` or `"5"`.
    pub(crate) fn counter(self) -> Option<u64> {
        let digits = self.0.trim_matches('"').trim();
        digits.parse().ok().or_else(|| {
            let real = digits.parse::<f64>().ok()?;
            (real.fract() == 0.0 && (0.0..u64::MAX as f64).contains(&real)).then_some(real as u64)
        })
    }

    /// Whether the value is absent, `null`, `false`, `0` or `""`, or holds only such values.
    pub(crate) fn says_nothing(self) -> bool {
        // Each level reads its text again, so the depth is bounded.
        self.says_nothing_within(3)
    }

    fn says_nothing_within(self, levels: u8) -> bool {
        if levels == 0 || !self.0.starts_with(['{', '[']) {
            return matches!(self.0, "" | "null" | "false" | "0" | r#""""#);
        }
        let mut nothing = true;
        self.for_each_child(|_, child| nothing = nothing && child.says_nothing_within(levels - 1));
        nothing
    }
}
