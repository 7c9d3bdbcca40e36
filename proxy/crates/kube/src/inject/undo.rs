//! The input with every earlier injection undone, and the changes that turn it into the output.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Injection,
    aggregator::way_back,
    edit::EditError,
    record::{self, Memory, Record, RecordError},
};
use crate::{
    manifest::{Changes, Object, Pod},
    names::{CONTAINER, GENERATED_FOR, RECORD},
};

/// Why the way back cannot be followed, or recorded.
#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error("{object}: its annotation {RECORD} {problem}")]
    Unreadable {
        object: String,
        problem: RecordError,
    },
    #[error(
        "{workload} has its sidecar from --kustomize, and no record of the way back. Remove the component from the kustomization"
    )]
    FromKustomize { workload: String },
    #[error("an object has gone missing")]
    NoOriginal,
    #[error("two workloads need different changes to {object}. Use --close-bypass redirect")]
    ConflictingChanges { object: String },
    #[error(transparent)]
    Edit(#[from] EditError),
}

/// The input as it would be had it never been injected. Positions stay those of the input.
pub(super) struct Restored<'a> {
    input: Vec<&'a Value>,
    undone: BTreeMap<usize, (Value, Record)>,
    notes: Vec<String>,
}

impl<'a> Restored<'a> {
    pub(super) fn new(input: &[&'a Value]) -> Result<Self, UndoError> {
        let mut restored = Self {
            input: input.to_vec(),
            undone: BTreeMap::new(),
            notes: Vec::new(),
        };
        for (position, object) in input.iter().enumerate() {
            let Some(text) = object["metadata"]["annotations"][RECORD].as_str() else {
                continue;
            };
            let record = Record::parse(text).map_err(|problem| UndoError::Unreadable {
                object: object.title(),
                problem,
            })?;
            let mut original = (*object).clone();
            restored
                .notes
                .push(format!("change: {}: restored", object.title()));
            for path in record.undo(&mut original) {
                restored.notes.push(format!(
                    "risk: {}: {path} was edited after the injection, and stays as it is",
                    object.title()
                ));
            }
            restored.undone.insert(position, (original, record));
        }
        let is_patched = |pod: &&Pod<'_>| {
            pod.containers()
                .any(|container| container["name"] == CONTAINER)
                && restored.record(pod.owner).is_none()
                && restored.generated_for(pod.owner).next().is_some()
        };
        if let Some(patched) = Pod::templates(input).iter().find(is_patched) {
            return Err(UndoError::FromKustomize {
                workload: patched.owner.title(),
            });
        }
        Ok(restored)
    }

    fn all(&self) -> impl Iterator<Item = (usize, &Value)> {
        let current = |(position, object): (usize, &&'a Value)| {
            (
                position,
                self.undone
                    .get(&position)
                    .map_or(*object, |(original, _)| original),
            )
        };
        self.input.iter().enumerate().map(current)
    }

    pub(super) fn objects(&self) -> Vec<&Value> {
        self.all()
            .map(|(_, object)| object)
            .filter(|object| generated_for(object).is_none())
            .collect()
    }

    pub(super) fn is_injected(&self) -> bool {
        !self.undone.is_empty()
    }

    /// The same object as it was, and its position.
    pub(super) fn original(&self, object: &Value) -> Option<(usize, &Value)> {
        self.all().find(|(_, other)| {
            (other.kind(), other.namespace(), other.name())
                == (object.kind(), object.namespace(), object.name())
        })
    }

    pub(super) fn record(&self, object: &Value) -> Option<&Record> {
        self.undone
            .get(&self.original(object)?.0)
            .map(|(_, record)| record)
    }

    pub(super) fn generated_for<'s>(
        &'s self,
        workload: &'s Value,
    ) -> impl Iterator<Item = (usize, &'s Value)> {
        self.all()
            .filter(move |(_, object)| is_generated_for(object, workload))
    }

    /// The steps that take those of `left_out` out of a cluster whose order matters.
    pub(super) fn way_back(&self, left_out: &[&Value]) -> Vec<String> {
        let has_policy = |workload: &&Value| {
            left_out.iter().any(|object| {
                object.kind() == "MutatingAdmissionPolicy" && is_generated_for(object, workload)
            })
        };
        let workloads = Pod::templates(&self.input).into_iter().map(|pod| pod.owner);
        way_back(left_out, &workloads.filter(has_policy).collect::<Vec<_>>())
    }

    /// The webhook configurations and CRDs of these injections as they are to be, with their positions.
    pub(super) fn hook_owners(&self, injections: &[Injection]) -> Vec<(usize, Value)> {
        let mut owners = Vec::new();
        for (position, original) in self.all() {
            let all = injections.iter().flat_map(|injection| &injection.hooks);
            let hooks: Vec<_> = all.filter(|hook| hook.owner == *original).collect();
            if hooks.is_empty() {
                continue;
            }
            let mut changed = original.clone();
            // The hooks of workloads that this run leaves alone stay where an earlier one put them.
            if let Some(entries) = self.input[position].get("webhooks") {
                changed["webhooks"] = entries.clone();
            }
            for hook in hooks {
                if let Some(entry) = changed.pointer_mut(&hook.pointer) {
                    *entry = hook.entry.clone();
                }
            }
            owners.push((position, changed));
        }
        owners
    }

    /// Puts those in their originals' places, with the way back.
    pub(super) fn replace_hook_owners(
        &self,
        injections: &[Injection],
        changes: &mut Changes,
    ) -> Result<(), UndoError> {
        for (position, mut changed) in self.hook_owners(injections) {
            let (_, original) = self.all().nth(position).ok_or(UndoError::NoOriginal)?;
            if changed != *original {
                record::write(original, &mut changed, None)?;
            }
            changes.insert(position, vec![changed]);
        }
        Ok(())
    }

    pub(super) fn position_of_generated(&self, object: &Value) -> Option<usize> {
        self.original(object).map(|(position, _)| position)
    }

    /// Puts `changed` in its original's place, with the way back. Returns that place.
    pub(super) fn replace(
        &self,
        mut changed: Value,
        memory: Option<&Memory<'_>>,
        changes: &mut Changes,
    ) -> Result<usize, UndoError> {
        let (position, original) = self.original(&changed).ok_or(UndoError::NoOriginal)?;
        if changed != *original {
            record::write(original, &mut changed, memory)?;
        }
        // Several workloads can share a Service.
        match changes.get(&position).and_then(|objects| objects.last()) {
            Some(_) if changed == *original => {}
            Some(other) if other != original && *other != changed => {
                return Err(UndoError::ConflictingChanges {
                    object: original.title(),
                });
            }
            _ => drop(changes.insert(position, vec![changed])),
        }
        Ok(position)
    }

    /// The workloads that this run leaves alone forget whatever is no longer left out.
    pub(super) fn shorten_left_out(
        &self,
        left_out: &BTreeSet<String>,
        changes: &mut Changes,
    ) -> Result<(), UndoError> {
        for (position, (_, record)) in &self.undone {
            if !changes.contains_key(position) && !record.left_out.is_subset(left_out) {
                let still: Vec<_> = record.left_out.intersection(left_out).collect();
                let mut workload = self.input[*position].clone();
                record::write_left_out(&mut workload, &still)?;
                changes.insert(*position, vec![workload]);
            }
        }
        Ok(())
    }

    pub(super) fn into_changes(mut self) -> (Changes, Vec<String>) {
        let generated = self
            .input
            .iter()
            .copied()
            .filter(|object| generated_for(object).is_some());
        let way_back = self.way_back(&generated.collect::<Vec<_>>());
        let mut changes: Changes = self
            .undone
            .into_iter()
            .map(|(position, (original, _))| (position, vec![original]))
            .collect();
        for (position, object) in self
            .input
            .iter()
            .enumerate()
            .filter(|(_, object)| generated_for(object).is_some())
        {
            self.notes.push(format!(
                "change: {}: left out; `kubectl apply` does not delete it from a cluster",
                object.title()
            ));
            changes.insert(position, Vec::new());
        }
        self.notes.extend(way_back);
        (changes, self.notes)
    }
}

/// An object outside the workload's namespace names it as `NAMESPACE/NAME`.
fn is_generated_for(object: &Value, workload: &Value) -> bool {
    generated_for(object).is_some_and(|owner| match owner.split_once('/') {
        Some((namespace, name)) => name == workload.name() && workload.may_be_in(Some(namespace)),
        None => owner == workload.name() && object.namespace() == workload.namespace(),
    })
}

fn generated_for(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][GENERATED_FOR].as_str()
}
