//! Each changed object carries, in an annotation, the way back to what it was.
//!
//! List entries are addressed by name, so the way back survives other edits and the API server's defaults.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::{Settings, edit::at};
use crate::{
    manifest::{Changes, Object, Pod},
    names::{CONTAINER, GENERATED_FOR, RECORD},
};

const FORMAT_VERSION: u64 = 1;

#[derive(Deserialize)]
pub(super) struct Record {
    pub settings: Option<Settings>,
    undo: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    path: Vec<String>,
    /// `None` if there was nothing, which is not the same as null.
    #[serde(
        default,
        deserialize_with = "present",
        skip_serializing_if = "Option::is_none"
    )]
    was: Option<Value>,
    /// If it is something else by now, that is someone's later edit, and stays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    now: Option<Value>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// The input as it would be had it never been injected. Positions stay those of the input.
pub(super) struct Restored<'a> {
    input: Vec<&'a Value>,
    undone: BTreeMap<usize, (Value, Record)>,
    notes: Vec<String>,
}

impl<'a> Restored<'a> {
    pub(super) fn new(input: &[&'a Value]) -> Result<Self, String> {
        let mut restored = Self {
            input: input.to_vec(),
            undone: BTreeMap::new(),
            notes: Vec::new(),
        };
        for (position, object) in input.iter().enumerate() {
            let Some(text) = object["metadata"]["annotations"][RECORD].as_str() else {
                continue;
            };
            let record = parse(text).map_err(|problem| {
                format!("{}: its annotation {RECORD} {problem}", object.title())
            })?;
            let mut original = (*object).clone();
            restored
                .notes
                .push(format!("change: {}: restored", object.title()));
            for step in record
                .undo
                .iter()
                .filter(|step| step.undo(&mut original).is_none())
                .filter(|step| step.was.is_some())
            {
                restored.notes.push(format!(
                    "risk: {}: {} was edited after the injection, and stays as it is",
                    object.title(),
                    step.path.join(".")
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
            return Err(format!(
                "{} has its sidecar from --kustomize, and no record of the way back. Remove the component from the kustomization",
                patched.owner.title()
            ));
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
        let is_its = move |object: &Value| {
            generated_for(object) == Some(workload.name())
                && object.namespace() == workload.namespace()
        };
        self.all().filter(move |(_, object)| is_its(object))
    }

    pub(super) fn position_of_generated(&self, object: &Value) -> Option<usize> {
        self.original(object).map(|(position, _)| position)
    }

    /// Puts `changed` in its original's place, with the way back. Returns that place.
    pub(super) fn replace(
        &self,
        mut changed: Value,
        settings: Option<Settings>,
        changes: &mut Changes,
    ) -> Result<usize, String> {
        let (position, original) = self
            .original(&changed)
            .ok_or("an object has gone missing")?;
        if changed != *original {
            // A placeholder first, so that the way back removes the annotation too.
            *at(&mut changed, &["metadata", "annotations", RECORD])? = "".into();
            let mut undo = Vec::new();
            diff(Some(original), &changed, &mut Vec::new(), &mut undo);
            undo.iter_mut()
                .filter(|step| step.path.last().is_some_and(|key| key == RECORD))
                .for_each(|step| step.now = None);
            let record = json!({"version": FORMAT_VERSION, "settings": settings.map(|settings| settings.to_value()), "undo": undo});
            *at(&mut changed, &["metadata", "annotations", RECORD])? = record.to_string().into();
        }
        // Several workloads can share a Service.
        match changes.get(&position).and_then(|objects| objects.last()) {
            Some(_) if changed == *original => {}
            Some(other) if other != original && *other != changed => {
                return Err(format!(
                    "two workloads need different changes to {}. Use --close-bypass redirect",
                    original.title()
                ));
            }
            _ => drop(changes.insert(position, vec![changed])),
        }
        Ok(position)
    }

    pub(super) fn into_changes(mut self) -> (Changes, Vec<String>) {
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
        (changes, self.notes)
    }
}

fn generated_for(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][GENERATED_FOR].as_str()
}

fn parse(text: &str) -> Result<Record, &'static str> {
    const DAMAGED: &str = "is damaged. Start again from the manifests without the sidecar";
    let record: Value = serde_json::from_str(text).or(Err(DAMAGED))?;
    match record["version"].as_u64() {
        Some(FORMAT_VERSION) => serde_json::from_value(record).or(Err(DAMAGED)),
        Some(_) => Err("is from a later release. Use that release"),
        None => Err(DAMAGED),
    }
}

/// Injection only adds keys, appends to lists and changes scalars, so no more needs telling apart.
fn diff(before: Option<&Value>, after: &Value, path: &mut Vec<String>, steps: &mut Vec<Step>) {
    if before == Some(after) {
        return;
    }
    let mut descend = |segment: String, before: Option<&Value>, after: Option<&Value>| {
        path.push(segment);
        match after {
            Some(after) => diff(before, after, path, steps),
            None => steps.push(Step {
                path: path.clone(),
                was: None,
                now: None,
            }),
        }
        path.pop();
    };
    let when_emptied = match after {
        Value::Object(map) => {
            map.iter().for_each(|(key, value)| {
                descend(
                    key.clone(),
                    before.and_then(|before| before.get(key)),
                    Some(value),
                )
            });
            Map::new().into()
        }
        // Backwards, so that removing one entry does not move those still to be undone.
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate().rev() {
                let old = before.and_then(|before| before.get(index));
                descend(selector(items, index), old, old.and(Some(item)));
            }
            json!([])
        }
        scalar => scalar.clone(),
    };
    if !before.is_some_and(|before| before.is_object() || before.is_array()) {
        steps.push(Step {
            path: path.clone(),
            was: before.cloned(),
            now: Some(when_emptied),
        });
    }
}

fn label(item: &Value) -> Option<&str> {
    item.as_str().or(item["name"].as_str())
}

/// An entry's name or text if no other has it, and else `#INDEX`.
fn selector(items: &[Value], index: usize) -> String {
    let is_unique = |own: &&str| {
        !own.starts_with('#') && items.iter().filter(|item| label(item) == Some(own)).count() == 1
    };
    label(&items[index])
        .filter(is_unique)
        .map_or(format!("#{index}"), str::to_owned)
}

fn locate(items: &[Value], selector: &str) -> Option<usize> {
    match selector.strip_prefix('#') {
        Some(index) => index.parse().ok().filter(|&index| index < items.len()),
        None => items.iter().position(|item| label(item) == Some(selector)),
    }
}

fn child<'a>(parent: &'a mut Value, segment: &String) -> Option<&'a mut Value> {
    match parent {
        Value::Array(items) => locate(items, segment).map(|index| &mut items[index]),
        other => other.get_mut(segment),
    }
}

impl Step {
    /// `None` if the object is no longer as the injection left it.
    fn undo(&self, object: &mut Value) -> Option<()> {
        let (last, parents) = self.path.split_last()?;
        let parent = parents.iter().try_fold(object, child)?;
        let current = child(parent, last)
            .filter(|current| self.now.as_ref().is_none_or(|now| now == *current))?;
        match &self.was {
            Some(was) => *current = was.clone(),
            None if parent.is_array() => drop(
                locate(parent.items(), last)
                    .and_then(|index| Some(parent.as_array_mut()?.remove(index))),
            ),
            None => drop(parent.as_object_mut()?.shift_remove(last)),
        }
        Some(())
    }
}
