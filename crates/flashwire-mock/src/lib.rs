//! A scriptable Messages server on loopback, for tests
