//! The form that needs no vector instructions, and that the others are tested against.

use super::{Pair, Vector};

pub(crate) type V16 = Pair<Word>;

#[derive(Clone, Copy)]
pub(crate) struct Word(u64);

impl Vector for Word {
    const LEN: usize = 8;

    #[inline(always)]
    fn load(bytes: &[u8]) -> Self {
        Self(u64::from_le_bytes(bytes.as_chunks().0[0]))
    }

    #[inline(always)]
    fn equal(self, byte: u8) -> Self {
        Self(self.0 ^ splat(byte)).at_most(0)
    }

    #[inline(always)]
    fn at_most(self, byte: u8) -> Self {
        // The sum carries into the top bit of each larger byte, and never into the next byte.
        Self(!(((self.0 & splat(0x7f)) + splat(0x7f - byte)) | self.0))
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline(always)]
    fn mask(self) -> u64 {
        // The product has the eight top bits side by side in its highest byte.
        (self.0 & splat(0x80)).wrapping_mul(0x0002_0408_1020_4081) >> 56
    }
}

const fn splat(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}
