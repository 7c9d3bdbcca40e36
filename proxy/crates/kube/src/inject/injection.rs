//! The result for one workload, which each step of `inject` adds to.

use serde_json::Value;

use super::{Settings, aggregator::HookEntry};

/// What injecting one workload comes to.
pub(super) struct Injection {
    pub workload: Value,
    /// Every Service that selects it, changed or not.
    pub services: Vec<Value>,
    /// Every hook that leads to it, moved or not.
    pub hooks: Vec<HookEntry>,
    pub generated: Vec<Value>,
    /// What its sidecars listen on.
    pub ports: Vec<u16>,
    pub settings: Settings,
}

/// Collects the lines about one workload.
#[derive(Default)]
pub(super) struct Notes {
    pub subject: String,
    pub lines: Vec<String>,
}

impl Notes {
    pub(super) fn change(&mut self, text: impl std::fmt::Display) {
        self.lines.push(format!("change: {}: {text}", self.subject));
    }

    pub(super) fn risk(&mut self, text: impl std::fmt::Display) {
        self.lines.push(format!("risk: {}: {text}", self.subject));
    }
}
