//! The process's logger and metrics recorder.

pub mod log;
pub mod metric;
mod queue;
