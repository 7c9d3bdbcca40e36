//! The result for one workload, which each step of `inject` adds to.

use serde_json::Value;

use super::{Settings, Topic, aggregator::HookEntry, record::Risk, target::Target};

/// What injecting one workload comes to.
#[derive(Clone)]
pub(super) struct Injection {
    pub workload: Value,
    /// Every Service that selects it, changed or not.
    pub services: Vec<Value>,
    /// Every hook that leads to it, moved or not.
    pub hooks: Vec<HookEntry>,
    pub generated: Vec<Value>,
    /// The one among those that closes ports.
    pub policy: Option<Value>,
    /// What its sidecars listen on.
    pub ports: Vec<u16>,
    pub settings: Settings,
    pub risks: Vec<Risk>,
}

impl Injection {
    /// Nothing is changed yet. `settings` are those to remember.
    pub(super) fn new(target: &Target<'_>, settings: Settings) -> Self {
        Self {
            workload: target.pod.owner.clone(),
            services: target.services.iter().copied().cloned().collect(),
            hooks: Vec::new(),
            generated: Vec::new(),
            policy: None,
            ports: Vec::new(),
            settings,
            risks: Vec::new(),
        }
    }

    pub(super) fn keep_risks(&mut self, target: &Target<'_>, risks: Vec<(Topic, String)>) {
        self.risks
            .extend(risks.into_iter().map(|(topic, text)| Risk {
                sidecar: target.sidecar_name(),
                text,
                topic,
            }));
    }
}

/// Collects the lines about one workload.
#[derive(Default)]
pub(super) struct Notes {
    pub subject: String,
    pub lines: Vec<String>,
    /// The risks to store with the injection.
    pub lasting: Vec<(Topic, String)>,
}

impl Notes {
    pub(super) fn about(subject: String) -> Self {
        Self {
            subject,
            ..Self::default()
        }
    }

    pub(super) fn change(&mut self, text: impl std::fmt::Display) {
        self.lines.push(format!("change: {}: {text}", self.subject));
    }

    /// One that holds for as long as the workload stays as it is injected.
    pub(super) fn risk(&mut self, text: impl std::fmt::Display) {
        self.risk_about(Topic::Other, text);
    }

    /// One that holds until `doctor` sees it settled.
    pub(super) fn risk_about(&mut self, topic: Topic, text: impl std::fmt::Display) {
        self.lasting.push((topic, text.to_string()));
        self.passing_risk(text);
    }

    /// One that is over once the pods have rolled, or that depends on what `doctor` looks at afresh.
    pub(super) fn passing_risk(&mut self, text: impl std::fmt::Display) {
        self.lines.push(format!("risk: {}: {text}", self.subject));
    }
}
