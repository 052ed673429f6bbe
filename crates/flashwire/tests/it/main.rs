//! The client, through its public API and real connections on loopback.

mod addresses;
mod agent;
mod allocations;
mod attachments;
mod bulk;
mod clocks;
mod cuts;
mod endpoints;
mod pacer;
mod recording;
mod relay;
mod retries;
mod scale;
mod secrets;
mod streams;
mod support;
