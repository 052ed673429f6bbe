//! NEON. This module is compiled only where it is enabled.
#![allow(unsafe_code)]

use std::arch::aarch64::*;

use super::Vector;

pub(crate) type V16 = Neon;

#[derive(Clone, Copy)]
pub(crate) struct Neon(uint8x16_t);

impl Vector for Neon {
    const LEN: usize = 16;

    #[inline(always)]
    fn load(bytes: &[u8]) -> Self {
        // SAFETY: NEON is enabled. The slice has the bytes that are read, at any alignment.
        Self(unsafe { vld1q_u8(bytes[..Self::LEN].as_ptr()) })
    }

    #[inline(always)]
    fn equal(self, byte: u8) -> Self {
        // SAFETY: NEON is enabled.
        Self(unsafe { vceqq_u8(self.0, vdupq_n_u8(byte)) })
    }

    #[inline(always)]
    fn at_most(self, byte: u8) -> Self {
        // SAFETY: NEON is enabled.
        Self(unsafe { vcleq_u8(self.0, vdupq_n_u8(byte)) })
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        // SAFETY: NEON is enabled.
        Self(unsafe { vorrq_u8(self.0, other.0) })
    }

    #[inline(always)]
    fn mask(self) -> u64 {
        self.mask_with(self) & 0xffff
    }

    /// NEON cannot gather top bits. So each marked byte becomes its bit of the mask, and three
    /// pairwise sums add up each eight of them.
    #[inline(always)]
    fn mask_with(self, high: Self) -> u64 {
        // SAFETY: NEON is enabled.
        unsafe {
            let weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040_2010_0804_0201));
            let low = vandq_u8(vcltzq_s8(vreinterpretq_s8_u8(self.0)), weights);
            let high = vandq_u8(vcltzq_s8(vreinterpretq_s8_u8(high.0)), weights);
            let twos = vpaddq_u8(low, high);
            let fours = vpaddq_u8(twos, twos);
            vgetq_lane_u32::<0>(vreinterpretq_u32_u8(vpaddq_u8(fours, fours))).into()
        }
    }
}
