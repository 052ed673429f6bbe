//! The transport against small servers on loopback.

mod bodies;
#[cfg(target_os = "linux")]
mod chunked;
mod environment;
mod http2;
mod proxies;
mod requests;
mod reuse;
mod support;
mod tls;
