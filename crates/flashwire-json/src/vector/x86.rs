//! SSE2, which every x86-64 processor has, AVX2 and AVX-512.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{Vector, bits_below};

pub(crate) type V16 = Sse2;

/// Whether the processor has what [`widest`](super::widest) enables for [`Avx2`].
#[inline(always)]
pub(crate) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
}

/// The same for [`Avx512`]. VBMI2 rules out the first processors to have it, which it slows down.
#[inline(always)]
pub(crate) fn has_avx512() -> bool {
    has_avx2() && is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2")
}

macro_rules! vector {
    (
        $(#[$meta:meta])*
        $name:ident($register:ty) if $is_supported:expr;
        $load:ident, $splat:ident, $equal:ident, $min:ident, $or:ident, $mask:ident
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy)]
        pub(crate) struct $name($register);

        impl Vector for $name {
            const LEN: usize = size_of::<$register>();

            #[inline(always)]
            fn load(bytes: &[u8]) -> Self {
                debug_assert!($is_supported);
                // SAFETY: see the type. The slice has the bytes that are read, at any alignment.
                Self(unsafe { $load(bytes[..Self::LEN].as_ptr().cast()) })
            }

            #[inline(always)]
            fn equal(self, byte: u8) -> Self {
                // SAFETY: see the type.
                Self(unsafe { $equal(self.0, $splat(byte as i8)) })
            }

            #[inline(always)]
            fn at_most(self, byte: u8) -> Self {
                // SAFETY: see the type.
                Self(unsafe { $equal(self.0, $min(self.0, $splat(byte as i8))) })
            }

            #[inline(always)]
            fn or(self, other: Self) -> Self {
                // SAFETY: see the type.
                Self(unsafe { $or(self.0, other.0) })
            }

            #[inline(always)]
            fn mask(self) -> u64 {
                // SAFETY: see the type.
                (unsafe { $mask(self.0) }) as u64 & bits_below(Self::LEN)
            }
        }
    };
}

vector! {
    /// This module is compiled only where SSE2 is enabled.
    Sse2(__m128i) if is_x86_feature_detected!("sse2");
    _mm_loadu_si128, _mm_set1_epi8, _mm_cmpeq_epi8, _mm_min_epu8, _mm_or_si128, _mm_movemask_epi8
}

vector! {
    /// Invariant: this type is used only after [`has_avx2`] has said yes.
    Avx2(__m256i) if has_avx2();
    _mm256_loadu_si256, _mm256_set1_epi8, _mm256_cmpeq_epi8, _mm256_min_epu8, _mm256_or_si256,
    _mm256_movemask_epi8
}

vector! {
    /// Invariant: this type is used only after [`has_avx512`] has said yes.
    Avx512(__m512i) if has_avx512();
    _mm512_loadu_si512, _mm512_set1_epi8, mark_equal, _mm512_min_epu8, _mm512_or_si512,
    _mm512_movepi8_mask
}

/// A compare gives a mask here. The compiler drops the way through a vector and back.
#[inline]
#[target_feature(enable = "avx512bw")]
fn mark_equal(a: __m512i, b: __m512i) -> __m512i {
    _mm512_movm_epi8(_mm512_cmpeq_epi8_mask(a, b))
}
