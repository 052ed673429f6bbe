//! Requests whose callers gave up before any response.
//!
//! A response waits for its content, so an SDK's timeout can pass first. The SDK then sends the
//! request again, though the model has worked on it.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Forwarded;
use crate::Client;

pub(super) fn remember(client: &Client, request: &Forwarded) {
    const MOST: usize = 4096;

    let entry = (identity(client, request), Instant::now());
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    recent.truncate(MOST - 1);
    recent.push_front(entry);
}

/// Whether an SDK sends this by itself, in place of a request that may be billed.
pub(super) fn is_sent_again(client: &Client, request: &Forwarded) -> bool {
    /// The SDKs wait 8 s at most.
    const SOON: Duration = Duration::from_secs(30);

    if !request.is_retry {
        return false;
    }
    let identity = identity(client, request);
    let recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    recent.iter().take_while(|(_, when)| when.elapsed() < SOON).any(|(it, _)| *it == identity)
}

fn identity(client: &Client, request: &Forwarded) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(client.host().as_bytes());
    request.body.pieces().iter().for_each(|piece| hasher.write(piece));
    hasher.finish()
}

/// Newest first. It belongs to no client, since a gateway may make one for each request.
static RECENT: Mutex<VecDeque<(u64, Instant)>> = Mutex::new(VecDeque::new());
