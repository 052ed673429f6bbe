/// How far into the grammar of a number its bytes have come.
#[derive(Clone, Copy, Debug, Default)]
pub struct NumberState(Part);

impl NumberState {
    /// The state after `byte`, or `None` if it does not belong to the number.
    #[inline(always)]
    pub fn next(self, byte: u8) -> Option<Self> {
        use Part::*;

        Some(Self(match (self.0, byte) {
            (Start, b'-') => Minus,
            (Start | Minus, b'0') => Zero,
            (Start | Minus | Integer, b'0'..=b'9') => Integer,
            (Zero | Integer, b'.') => Point,
            (Point | Fraction, b'0'..=b'9') => Fraction,
            (Zero | Integer | Fraction, b'e' | b'E') => E,
            (E, b'+' | b'-') => ExponentSign,
            (E | ExponentSign | Exponent, b'0'..=b'9') => Exponent,
            _ => return None,
        }))
    }

    /// Whether the bytes so far are a whole number.
    #[inline(always)]
    pub fn can_end(self) -> bool {
        matches!(self.0, Part::Zero) || self.takes_digits()
    }

    /// Reads as much of `bytes` as belongs to the number, and returns how much that is.
    #[inline(always)]
    pub fn advance(&mut self, bytes: &[u8]) -> usize {
        let mut len = 0;
        while let Some(next) = bytes.get(len).and_then(|&byte| self.next(byte)) {
            (*self, len) = (next, len + 1);
            if self.takes_digits() {
                len += bytes[len..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            }
        }
        len
    }

    /// Whether more digits leave the state as it is.
    #[inline(always)]
    fn takes_digits(self) -> bool {
        matches!(self.0, Part::Integer | Part::Fraction | Part::Exponent)
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum Part {
    #[default]
    Start,
    Minus,
    Zero,
    Integer,
    Point,
    Fraction,
    E,
    ExponentSign,
    Exponent,
}
