use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::lock;
use crate::origin::Origin;

/// How long one observation counts. The close may have had another cause, such as a restart.
const MEMORY: Duration = Duration::from_secs(5 * 60);

/// How long connections may idle, for servers that were seen to close them without warning.
///
/// A request that crosses such a close on the wire cannot always be proved unread, and then fails.
/// So a connection is given up well before the server would close it.
#[derive(Default)]
pub(super) struct LearnedLifetimes(Mutex<HashMap<Origin, Learned>>);

impl LearnedLifetimes {
    /// Notes that `origin` had closed a connection after it idled for `age`, or sooner.
    pub(super) fn learn(&self, origin: &Origin, age: Duration) {
        let mut lifetimes = lock(&self.0);
        lifetimes.retain(|_, learned| learned.is_current());
        let known = lifetimes.get(origin).map_or(Duration::MAX, |learned| learned.lifetime);
        lifetimes
            .insert(origin.clone(), Learned { lifetime: known.min(age / 2), at: Instant::now() });
    }

    pub(super) fn get(&self, origin: &Origin) -> Duration {
        let lifetimes = lock(&self.0);
        let current = lifetimes.get(origin).filter(|learned| learned.is_current());
        current.map_or(Duration::MAX, |learned| learned.lifetime)
    }
}

struct Learned {
    lifetime: Duration,
    at: Instant,
}

impl Learned {
    fn is_current(&self) -> bool {
        self.at.elapsed() < MEMORY
    }
}
