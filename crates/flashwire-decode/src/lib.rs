//! Zero-copy SSE, partial-JSON and Messages stream decoding, with no I/O
