//! The request thread: from a caller's connection to the webhook's answer.

mod allowance;
mod answer;
mod authenticate;
mod block;
mod body;
pub(crate) mod budget;
pub(crate) mod connection;
mod deadline;
mod discovery;
mod exchange;
pub(crate) mod handshake;
pub(crate) mod listener;
mod pipeline;
pub(crate) mod process;
mod record;
pub(crate) mod slots;
pub(crate) mod upstream;
