//! Everything that `inject` needs to be told, asked at once, with the flags that would answer.

use std::fmt;

/// One thing that stands in the way.
#[derive(Debug)]
pub(super) struct Question {
    /// The workload or hook that it is about, as a message names it.
    pub(super) subject: String,
    /// The name that `--workload` takes, if the answer is for one workload.
    pub(super) workload: Option<String>,
    pub(super) problem: Box<dyn std::error::Error + Send + Sync>,
    /// The arguments that answer it, with capitals where the user must choose. Empty if the manifests must change.
    pub(super) answer: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Questions {
    pub(super) open: Vec<Question>,
    /// Whether the input has other workloads, which an answer must not reach.
    pub(super) needs_scope: bool,
    /// Every workload to inject, in order.
    workloads: Vec<String>,
}

impl Questions {
    /// Counts a workload among those that the command to run must inject.
    pub(super) fn include(&mut self, workload: &str) {
        if self.workloads.last().is_none_or(|last| last != workload) {
            self.workloads.push(workload.to_owned());
        }
    }

    /// The arguments to add, for each run of `inject` in a pipe. Empty if no flag answers anything.
    pub fn answers(&self) -> Vec<Vec<String>> {
        if self.open.iter().all(|question| question.answer.is_empty()) {
            return Vec::new();
        }
        let answers_for = |workload: Option<&String>| {
            let mut answers = Vec::new();
            for question in &self.open {
                let applies = workload
                    .zip(question.workload.as_ref())
                    .is_none_or(|(one, other)| one == other);
                if applies && !answers.contains(&question.answer) {
                    answers.push(question.answer.clone());
                }
            }
            answers.concat()
        };
        let mut asked: Vec<_> = self
            .open
            .iter()
            .filter_map(|question| question.workload.as_ref())
            .collect();
        asked.dedup();
        if !self.needs_scope || asked.is_empty() {
            return vec![answers_for(None)];
        }
        let run = |workload: &String| {
            let scope = vec!["--workload".to_owned(), workload.clone()];
            [scope, answers_for(Some(workload))].concat()
        };
        let settled = self.workloads.iter().filter(|name| !asked.contains(name));
        asked.iter().copied().chain(settled).map(run).collect()
    }
}

impl fmt::Display for Questions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = &self.open[..] {
            return write!(f, "{}: {}", only.subject, only.problem);
        }
        write!(f, "{} things need an answer:", self.open.len())?;
        for question in &self.open {
            write!(f, "\n- {}: {}", question.subject, question.problem)?;
        }
        Ok(())
    }
}
