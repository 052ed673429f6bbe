//! An HTTP client on hyper and rustls in which the caller's task drives the connection
