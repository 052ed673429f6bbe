//! What must hold for any input. The fuzz targets run these too.
#![allow(unreachable_pub, reason = "the fuzz crate exports them")]

pub mod json;
pub mod memory;
pub mod messages;
pub mod script;
pub mod sse;

/// Splits `bytes` at places that follow from the bytes themselves, into chunks of at most `max`.
pub fn split(bytes: &[u8], max: usize) -> Vec<&[u8]> {
    let seed = bytes.iter().fold(0_u64, |seed, &byte| seed.rotate_left(5) ^ u64::from(byte));
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut chunks, mut rest) = (Vec::new(), bytes);
    while !rest.is_empty() {
        let chunk;
        (chunk, rest) = rest.split_at(rng.usize(..=max).min(rest.len()));
        chunks.push(chunk);
    }
    chunks
}

/// The input whole, in large and small chunks, and a byte at a time.
pub fn chunkings(bytes: &[u8]) -> [Vec<&[u8]>; 4] {
    [vec![bytes], split(bytes, 400), split(bytes, 20), bytes.chunks(1).collect()]
}
