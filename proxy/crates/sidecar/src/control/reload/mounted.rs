//! A value loaded from files that may change. They are polled and compared, because watchers lose
//! Kubernetes' symlink swaps.

use std::{path::Path, sync::Arc};

use crate::{files, telemetry::metric};

pub(crate) type Contents = Result<Vec<Vec<u8>>, String>;

/// A setting that names files, and how to load them.
pub(crate) trait Recipe: Clone + PartialEq {
    type Value;
    /// The label in metrics and `/status`.
    const COMPONENT: &str;

    fn files(&self) -> Vec<&Path>;

    /// `contents` are in the order of `files`.
    fn load(
        &self,
        contents: &[Vec<u8>],
        previous: Option<&Self::Value>,
    ) -> Result<Self::Value, String>;

    fn read(&self) -> Contents {
        self.files().into_iter().map(files::read).collect()
    }

    fn load_now(&self) -> Result<Self::Value, String> {
        self.load(&self.read()?, None)
    }
}

pub(super) struct Mounted<R: Recipe> {
    /// The last good one.
    pub value: Option<Arc<R::Value>>,
    /// Why the files, as they are now, are not in force.
    pub problem: Option<String>,
    tried: Option<(R, Contents)>,
    unsettled: Option<Contents>,
}

impl<R: Recipe> Default for Mounted<R> {
    fn default() -> Self {
        Self {
            value: None,
            problem: None,
            tried: None,
            unsettled: None,
        }
    }
}

impl<R: Recipe> Mounted<R> {
    /// Returns whether anything changed. `None` is a setting that is not in use.
    pub(super) fn poll(&mut self, recipe: Option<&R>) -> bool {
        let Some(recipe) = recipe else {
            return std::mem::take(self).tried.is_some();
        };
        let contents = recipe.read();
        // Half a file can be valid and yet lack its last rule, so a change counts once two polls agree on it.
        let is_edit = self
            .tried
            .as_ref()
            .is_some_and(|(old, tried)| old == recipe && *tried != contents);
        let last_seen = self.unsettled.take();
        if is_edit && last_seen.as_ref() != Some(&contents) {
            self.unsettled = Some(contents);
            return false;
        }
        self.accept(recipe, contents)
    }

    /// For contents that are known to be whole.
    pub(super) fn accept(&mut self, recipe: &R, contents: Contents) -> bool {
        if self
            .tried
            .as_ref()
            .is_some_and(|(old, tried)| old == recipe && *tried == contents)
        {
            return false;
        }
        let loaded = contents
            .clone()
            .and_then(|contents| recipe.load(&contents, self.value.as_deref()));
        if self.tried.is_some() || loaded.is_err() {
            report(R::COMPONENT, loaded.as_ref().err());
        }
        self.tried = Some((recipe.clone(), contents));
        self.problem = loaded.map(|value| self.value = Some(Arc::new(value))).err();
        true
    }

    /// Whether changing to `recipe` would lose nothing.
    pub(super) fn can_switch_to(&self, recipe: Option<&R>) -> Result<(), String> {
        let Some(new) = recipe else { return Ok(()) };
        let is_no_worse = |old: &R| {
            old == new
                || (self.problem.is_some() && (self.value.is_none() || old.files() == new.files()))
        };
        if self.tried.as_ref().is_some_and(|(old, _)| is_no_worse(old)) {
            Ok(())
        } else {
            new.load_now().map(drop)
        }
    }

    pub(super) fn status(&self) -> Option<(&'static str, Option<String>)> {
        self.tried
            .as_ref()
            .map(|_| (R::COMPONENT, self.problem.clone()))
    }
}

pub(super) fn report(component: &'static str, problem: Option<&String>) {
    let result = if problem.is_some() {
        "failure"
    } else {
        "success"
    };
    metrics::counter!(metric::RELOADS, "component" => component, "result" => result).increment(1);
    match problem {
        Some(error) => {
            tracing::error!(
                component,
                error,
                "cannot load; the last good one, if any, stays in force"
            )
        }
        None => tracing::info!(component, "reloaded"),
    }
}
