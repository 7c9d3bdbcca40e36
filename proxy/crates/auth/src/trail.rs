//! What the checks leave behind: facts for the log, and for `explain` every step.

use std::{fmt::Display, sync::Arc};

use crate::{Claims, Reason};

/// A failed check. `expected` and `received` are for the operator, never for the caller.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Reason,
    pub expected: String,
    pub received: String,
}

impl Refusal {
    pub fn new(reason: Reason, expected: impl Display, received: impl Display) -> Self {
        Self {
            reason,
            expected: expected.to_string(),
            received: received.to_string(),
        }
    }
}

#[derive(Default)]
pub struct Trail {
    /// Checks that passed, each as the refusal that it would have been. Only `explain` asks for them.
    pub passed: Option<Vec<Refusal>>,
    /// The `iss` of a token that no key was found for. Nothing vouches for it.
    pub claimed_issuer: Option<String>,
    /// Set once the signature has verified.
    pub claims: Option<Arc<Claims>>,
    /// Set once a client certificate has verified.
    pub certificate_name: Option<Arc<str>>,
    pub review_uid: Option<String>,
}

impl Trail {
    pub fn recording() -> Self {
        Self {
            passed: Some(Vec::new()),
            ..Self::default()
        }
    }

    pub fn subject(&self) -> Option<&str> {
        self.claims
            .as_ref()
            .map(|claims| claims.subject.as_str())
            .or(self.certificate_name.as_deref())
    }

    /// One check. `evidence` gives what was expected and what was received, and runs only if someone will read it.
    pub(crate) fn require<E: Display, R: Display>(
        &mut self,
        holds: bool,
        reason: Reason,
        evidence: impl FnOnce() -> (E, R),
    ) -> Result<(), Refusal> {
        self.find(holds.then_some(()), reason, evidence)
    }

    /// A check that passes by finding something.
    pub(crate) fn find<T, E: Display, R: Display>(
        &mut self,
        found: Option<T>,
        reason: Reason,
        evidence: impl FnOnce() -> (E, R),
    ) -> Result<T, Refusal> {
        let describe = || {
            let (expected, received) = evidence();
            Refusal::new(reason, expected, received)
        };
        let Some(found) = found else {
            return Err(describe());
        };
        if let Some(passed) = &mut self.passed {
            passed.push(describe());
        }
        Ok(found)
    }

    /// A check that passes by parsing something.
    pub(crate) fn parse<T>(
        &mut self,
        parsed: Result<T, impl Display>,
        reason: Reason,
        expected: &str,
    ) -> Result<T, Refusal> {
        match parsed {
            Ok(value) => self.find(Some(value), reason, || (expected, expected)),
            Err(why) => Err(Refusal::new(reason, expected, why)),
        }
    }
}

/// Alternatives, for the `expected` side of a check.
pub(crate) fn any_of<T: Display>(choices: impl IntoIterator<Item = T>) -> String {
    let choices: Vec<_> = choices
        .into_iter()
        .map(|choice| choice.to_string())
        .collect();
    if choices.is_empty() {
        "none".into()
    } else {
        choices.join(" or ")
    }
}

/// A caller's text, made safe to show: bounded, with control characters escaped.
pub fn clip(text: &str) -> String {
    const MAX_CHARS: usize = 512;
    let mut shown = String::new();
    for (index, c) in text.chars().enumerate() {
        match c {
            _ if index == MAX_CHARS => return shown + "...",
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}
