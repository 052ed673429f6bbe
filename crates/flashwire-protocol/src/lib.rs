//! Typed, lossless requests, replies, events and errors of the Messages protocol
