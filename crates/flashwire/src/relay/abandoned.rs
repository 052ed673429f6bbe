//! Requests whose callers gave up before any response.
//!
//! A response waits for its content, so an SDK's timeout can pass first. The SDK then sends the
//! request again, though the model has worked on it.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Forwarded;
use crate::Client;

/// Gives the name under which to [`forget`] it.
pub(super) fn remember(client: &Client, request: &Forwarded) -> Entry {
    const MOST: usize = 4096;

    let entry = (identity(client, request), Instant::now());
    let mut recent = recent();
    recent.truncate(MOST - 1);
    recent.push_front(entry);
    entry
}

/// For a request that turns out not to be billed.
pub(super) fn forget(entry: Entry) {
    recent().retain(|other| *other != entry);
}

/// Whether an SDK sends this by itself, in place of a request that may be billed.
pub(super) fn is_sent_again(client: &Client, request: &Forwarded) -> bool {
    /// The SDKs wait 8 s at most.
    const SOON: Duration = Duration::from_secs(30);

    if !request.is_retry {
        return false;
    }
    let identity = identity(client, request);
    recent().iter().take_while(|(_, when)| when.elapsed() < SOON).any(|(it, _)| *it == identity)
}

fn identity(client: &Client, request: &Forwarded) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(client.host().as_bytes());
    hasher.write_u64(request.caller);
    request.body.pieces().iter().for_each(|piece| hasher.write(piece));
    hasher.finish()
}

pub(super) type Entry = (u64, Instant);

/// Newest first. They belong to no client, since a gateway may make one for each request.
fn recent() -> MutexGuard<'static, VecDeque<Entry>> {
    static RECENT: Mutex<VecDeque<Entry>> = Mutex::new(VecDeque::new());

    RECENT.lock().unwrap_or_else(PoisonError::into_inner)
}
