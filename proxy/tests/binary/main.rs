//! The real binary on loopback, with nothing but Rust around it. Tokens come from a stand-in issuer.

mod aggregator;
mod blocking;
mod certificates;
mod check;
mod client_certificates;
mod commands;
mod connections;
mod explain;
mod forwarding;
mod key_pair_search;
mod key_rotation;
mod keys;
mod limits;
mod lockouts;
mod observe;
mod refusals;
mod reload;
mod reviews;
mod shutdown;
mod streaming;
mod table;
mod telemetry;
mod trusted_subjects;
mod upstream;
mod webhook_failures;
