//! The request thread: from a caller's connection to the webhook's answer.

pub(crate) mod accept;
mod activity;
mod allowance;
mod answer;
mod authenticate;
pub(crate) mod block;
mod body;
pub(crate) mod budget;
mod connection;
mod deadline;
mod discovery;
mod exchange;
pub(crate) mod handshake;
pub(crate) mod listener;
mod outbound;
mod pipeline;
pub(crate) mod process;
mod record;
mod relay;
pub(crate) mod slots;
mod timer;
pub(crate) mod upstream;
mod watched;
