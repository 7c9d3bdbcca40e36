//! What the checks leave behind: facts for the log, and for `explain` every step.

use std::{fmt::Display, sync::Arc};

use crate::{evidence::Evidence, principal::Caller, reason::Reason};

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

/// A check that passed.
pub struct Check {
    pub name: &'static str,
    pub expected: String,
    pub received: String,
}

#[derive(Default)]
pub struct Trail {
    /// Only `explain` pays for the text of checks that pass.
    is_recording: bool,
    passed: Vec<Check>,
    /// The `iss` of a token that no key was found for. Nothing vouches for it.
    pub claimed_issuer: Option<String>,
    /// Set once a signature or a certificate has verified.
    pub caller: Option<Arc<Caller>>,
    pub evidence: Evidence,
    pub review_uid: Option<String>,
}

impl Trail {
    pub fn recording() -> Self {
        Self {
            is_recording: true,
            ..Self::default()
        }
    }

    pub fn into_passed(self) -> Vec<Check> {
        self.passed
    }

    pub fn subject(&self) -> Option<&str> {
        self.caller.as_ref().map(|caller| caller.subject.as_str())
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
        let Some(found) = found else {
            let (expected, received) = evidence();
            return Err(Refusal::new(reason, expected, received));
        };
        if self.is_recording {
            let (expected, received) = evidence();
            self.passed.push(Check {
                name: reason.check(),
                expected: expected.to_string(),
                received: received.to_string(),
            });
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

    /// A check against an allow-list. With no list, every value passes.
    pub(crate) fn allow(
        &mut self,
        list: Option<&[String]>,
        value: &str,
        reason: Reason,
    ) -> Result<(), Refusal> {
        let Some(list) = list else { return Ok(()) };
        let is_listed = list.iter().any(|allowed| allowed == value);
        self.require(is_listed, reason, || (any_of(list), value))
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
