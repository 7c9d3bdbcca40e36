//! The request thread: from a caller's connection to the webhook's answer.

pub(crate) mod answer;
pub(crate) mod body;
pub(crate) mod budget;
pub(crate) mod client_certificate;
pub(crate) mod connection;
pub(crate) mod deadline;
pub(crate) mod listener;
pub(crate) mod pipeline;
pub(crate) mod record;
pub(crate) mod seats;
pub(crate) mod upstream;
