#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod builder;
mod connect;
mod error;
mod extensions;
mod http1;
mod http2;
mod origin;
mod pool;
mod proxy;
mod request_body;
mod response_body;
mod socket;
mod transport;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The version of rustls that [`Builder::tls_config`] takes.
pub use rustls;

pub use self::builder::Builder;
pub use self::error::{Error, ErrorKind};
pub use self::extensions::{Confidential, ProxyAuthorization};
pub use self::request_body::{RequestBody, Withdrawal};
pub use self::response_body::ResponseBody;
pub use self::transport::Transport;

/// Locks through poison: no lock here guards a change that a panic could leave half made.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
