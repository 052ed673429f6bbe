//! SSE2, which every x86-64 processor has, and AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Vector;

pub(crate) type V16 = Sse2;

/// Whether the processor has what [`widest`](super::widest) enables.
#[inline(always)]
pub(crate) fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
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
                u64::from(unsafe { $mask(self.0) } as u32)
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
    /// Invariant: only [`widest`](super::widest) names this type, after it has found AVX2.
    Avx2(__m256i) if has_avx2();
    _mm256_loadu_si256, _mm256_set1_epi8, _mm256_cmpeq_epi8, _mm256_min_epu8, _mm256_or_si256,
    _mm256_movemask_epi8
}
