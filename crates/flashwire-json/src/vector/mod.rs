//! One small interface to each processor's vector compares.
//!
//! Code for short input inlines [`V16`] or [`V32`], which every processor of the target has. Loops
//! over long input are generic, take 64 bytes a step, and [`widest`] compiles them for each width.

#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
#[path = "neon.rs"]
mod native;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[path = "x86.rs"]
pub(crate) mod native;
#[allow(dead_code, reason = "where there is vector code, only the tests use this")]
mod portable;

#[cfg(not(any(
    all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"),
    all(target_arch = "x86_64", target_feature = "sse2"),
)))]
use portable as native;

pub(crate) type V16 = native::V16;
pub(crate) type V32 = Pair<V16>;
pub(crate) type V64 = Pair<V32>;

/// Some bytes in registers. A compare marks the bytes that pass it by setting their top bits.
pub(crate) trait Vector: Copy {
    const LEN: usize;

    /// Reads the first `LEN` bytes, and panics if there are fewer.
    fn load(bytes: &[u8]) -> Self;

    fn equal(self, byte: u8) -> Self;

    /// Marks the bytes up to `byte`, which is ASCII.
    fn at_most(self, byte: u8) -> Self;

    fn or(self, other: Self) -> Self;

    /// The top bits, with bit `i` for byte `i`. Of loaded bytes, it shows those that are not ASCII.
    fn mask(self) -> u64;

    /// The mask of these bytes followed by `high`.
    #[inline(always)]
    fn mask_with(self, high: Self) -> u64 {
        self.mask() | high.mask() << Self::LEN
    }

    /// Marks what ends a run of plain text in a string: quotes, backslashes and control characters.
    #[inline(always)]
    fn special(self) -> Self {
        self.equal(b'"').or(self.equal(b'\\')).or(self.at_most(0x1f))
    }
}

/// Two vectors as one.
#[derive(Clone, Copy)]
pub(crate) struct Pair<V>(V, V);

impl<V: Vector> Vector for Pair<V> {
    const LEN: usize = 2 * V::LEN;

    #[inline(always)]
    fn load(bytes: &[u8]) -> Self {
        let bytes = &bytes[..Self::LEN];
        Self(V::load(bytes), V::load(&bytes[V::LEN..]))
    }

    #[inline(always)]
    fn equal(self, byte: u8) -> Self {
        Self(self.0.equal(byte), self.1.equal(byte))
    }

    #[inline(always)]
    fn at_most(self, byte: u8) -> Self {
        Self(self.0.at_most(byte), self.1.at_most(byte))
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        Self(self.0.or(other.0), self.1.or(other.1))
    }

    #[inline(always)]
    fn mask(self) -> u64 {
        self.0.mask_with(self.1)
    }
}

/// Declares a function that calls a generic one with the fastest 64-byte vector of this processor.
///
/// The generic function must be `#[inline(always)]`, so that it is compiled for that processor too.
macro_rules! widest {
    ($(#[$meta:meta])* $vis:vis fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty = $generic:ident;) => {
        $(#[$meta])*
        #[inline]
        #[allow(unsafe_code)]
        $vis fn $name($($arg: $type),*) -> $output {
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            if $crate::vector::native::has_avx512() {
                #[target_feature(enable = "avx512bw,avx512vbmi2,bmi1,bmi2")]
                fn with_avx512($($arg: $type),*) -> $output {
                    $generic::<$crate::vector::native::Avx512>($($arg),*)
                }
                // SAFETY: the processor has these features.
                return unsafe { with_avx512($($arg),*) };
            } else if $crate::vector::native::has_avx2() {
                #[target_feature(enable = "avx2,bmi1,bmi2")]
                fn with_avx2($($arg: $type),*) -> $output {
                    $generic::<$crate::vector::Pair<$crate::vector::native::Avx2>>($($arg),*)
                }
                // SAFETY: the processor has these features.
                return unsafe { with_avx2($($arg),*) };
            }
            #[inline(never)]
            fn with_baseline($($arg: $type),*) -> $output {
                $generic::<$crate::vector::V64>($($arg),*)
            }
            with_baseline($($arg),*)
        }
    };
}

pub(crate) use widest;

/// The bits below bit `len`, which may be 64.
#[inline(always)]
pub(crate) fn bits_below(len: usize) -> u64 {
    !u64::MAX.unbounded_shl(len as u32)
}

#[cfg(test)]
mod tests {
    use super::{Pair, V64, Vector, portable};

    /// Each compare's mask.
    #[inline(always)]
    fn masks<V: Vector>(bytes: &[u8; 64], byte: u8) -> [u64; 4] {
        let vector = V::load(bytes);
        [vector, vector.equal(byte), vector.at_most(byte & 0x7f), vector.special()].map(V::mask)
    }

    widest! { fn widest_masks(bytes: &[u8; 64], byte: u8) -> [u64; 4] = masks; }

    #[test]
    fn every_form_marks_the_same_bytes() {
        for (byte, others) in (0..=255).flat_map(|byte| (0..=255).map(move |other| (byte, other))) {
            let mut bytes = [others; 64];
            bytes[usize::from(byte ^ others) % 64] = byte;
            let mask = |test: &dyn Fn(u8) -> bool| {
                bytes.iter().rfold(0, |mask, &it| mask << 1 | u64::from(test(it)))
            };
            let wanted = [
                mask(&|it| !it.is_ascii()),
                mask(&|it| it == byte),
                mask(&|it| it <= byte & 0x7f),
                mask(&|it| matches!(it, b'"' | b'\\' | ..0x20)),
            ];
            assert_eq!(masks::<Pair<Pair<portable::V16>>>(&bytes, byte), wanted);
            assert_eq!(masks::<V64>(&bytes, byte), wanted);
            assert_eq!(widest_masks(&bytes, byte), wanted);
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            if super::native::has_avx2() {
                assert_eq!(masks::<Pair<super::native::Avx2>>(&bytes, byte), wanted);
            }
        }
    }
}
