//! Every whole client that is measured.

mod bare_hyper;
mod flashwire;
mod hand_made;

use std::sync::Arc;

use anyhow::{Result, ensure};
use published_clients::{Client, async_anthropic, claudius, genai, rig};

pub use self::flashwire::{connect, request};
use crate::race::Role;

#[derive(Clone, Copy)]
pub struct Entrant {
    pub name: &'static str,
    pub role: Role,
    make: fn(&str) -> Result<Arc<dyn Client>>,
}

impl Entrant {
    pub fn connect(self, url: &str) -> Result<Arc<dyn Client>> {
        let is_local =
            ["http://127.0.0.1:", "https://127.0.0.1:"].iter().any(|it| url.starts_with(it));
        ensure!(is_local, "{url} is not on loopback");
        (self.make)(url)
    }
}

/// The floor parses nothing, and gives the whole body in place of the text.
pub const ENTRANTS: [Entrant; 7] = [
    Entrant { name: "flashwire", role: Role::Ours, make: flashwire::make },
    Entrant { name: "async-anthropic", role: Role::Peer, make: async_anthropic::make },
    Entrant { name: "claudius", role: Role::Peer, make: claudius::make },
    Entrant { name: "genai", role: Role::Peer, make: genai::make },
    Entrant { name: "rig-core", role: Role::Peer, make: rig::make },
    Entrant { name: "hand-made on reqwest", role: Role::Other, make: hand_made::make },
    Entrant { name: "bare hyper", role: Role::Floor, make: bare_hyper::make },
];
