//! The transport against small servers on loopback.

mod bodies;
mod http2;
mod proxies;
mod requests;
mod reuse;
mod support;
mod tls;
