//! The annotation in which each changed object carries the way back to what it was.
//!
//! List entries are addressed by name, so the way back survives other edits and the API server's defaults.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::{
    Settings,
    diff::{Change, diff},
    edit::{EditError, at, merge},
};
use crate::{manifest::Object, names::RECORD};

const FORMAT_VERSION: u64 = 1;
const PLACE: [&str; 3] = ["metadata", "annotations", RECORD];

/// Why the annotation cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("is damaged. Start again from the manifests without the sidecar")]
    Damaged,
    #[error("is from a later release. Use that release")]
    LaterRelease,
}

#[derive(Deserialize)]
pub(super) struct Record {
    pub settings: Option<Settings>,
    #[serde(default, rename = "leftOut")]
    pub left_out: BTreeSet<String>,
    #[serde(default)]
    risks: Vec<Risk>,
    undo: Vec<Step>,
}

/// What a workload's annotation holds beside the way back.
pub(super) struct Memory<'a> {
    pub settings: &'a Settings,
    pub risks: &'a [Risk],
    /// The titles of what `--workload` left out.
    pub left_out: &'a BTreeSet<String>,
}

/// Kept for `doctor` to repeat, since no one may have seen it printed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Risk {
    /// The container's name.
    pub sidecar: String,
    pub text: String,
    #[serde(default)]
    pub topic: Topic,
}

/// Tells `doctor` which facts would settle a risk.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Topic {
    Certificate,
    Egress,
    NoAdmissionRoute,
    OpenConversions,
    #[default]
    #[serde(other)]
    Other,
}

/// What `doctor` reads from a workload's annotation. Empty if there is none.
#[derive(Default)]
pub(crate) struct Recorded {
    pub profiles: Vec<super::Profile>,
    pub close_ports: Vec<u16>,
    pub risks: Vec<Risk>,
}

impl Recorded {
    pub(crate) fn on(workload: &Value) -> Self {
        let Ok(record) = Record::parse(workload["metadata"]["annotations"][RECORD].text()) else {
            return Self::default();
        };
        let settings = record.settings.unwrap_or_default();
        Self {
            profiles: settings.profiles,
            close_ports: settings.close_ports,
            risks: record.risks,
        }
    }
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

impl Record {
    pub(super) fn parse(text: &str) -> Result<Self, RecordError> {
        let record: Value = serde_json::from_str(text).or(Err(RecordError::Damaged))?;
        match record["version"].as_u64() {
            Some(FORMAT_VERSION) => serde_json::from_value(record).or(Err(RecordError::Damaged)),
            Some(_) => Err(RecordError::LaterRelease),
            None => Err(RecordError::Damaged),
        }
    }

    /// Returns the paths whose old value was not put back, because someone has edited them since.
    pub(super) fn undo(&self, object: &mut Value) -> Vec<String> {
        let mut edited = Vec::new();
        for step in &self.undo {
            let is_undone = step.undo(object).is_some();
            if !is_undone && step.was.is_some() {
                edited.push(step.path.join("."));
            }
        }
        edited
    }
}

/// Annotates `changed` with the way back to `original`.
pub(super) fn write(
    original: &Value,
    changed: &mut Value,
    memory: Option<&Memory<'_>>,
) -> Result<(), EditError> {
    // A placeholder first, so that the way back removes the annotation too.
    *at(changed, &PLACE)? = "".into();
    let mut undo = Vec::new();
    if let Some(change) = diff(Some(original), changed) {
        write_steps(&change, &[], &mut undo);
    }
    for step in &mut undo {
        if step.path == PLACE {
            step.now = None;
        }
    }
    let settings = memory.map(|memory| memory.settings.to_value());
    let mut record = json!({"version": FORMAT_VERSION, "settings": settings, "undo": undo});
    if let Some(memory) = memory {
        set_list(&mut record, "risks", json!(memory.risks));
        set_list(&mut record, "leftOut", json!(memory.left_out));
    }
    *at(changed, &PLACE)? = record.to_string().into();
    Ok(())
}

/// Changes only that in an injected workload's annotation.
pub(super) fn write_left_out(workload: &mut Value, left_out: &[&String]) -> Result<(), EditError> {
    let annotation = at(workload, &PLACE)?;
    let mut record: Value = serde_json::from_str(annotation.text()).unwrap_or_default();
    set_list(&mut record, "leftOut", json!(left_out));
    *annotation = record.to_string().into();
    Ok(())
}

fn set_list(record: &mut Value, key: &str, list: Value) {
    let list = (!list.items().is_empty()).then_some(list);
    merge(record, &json!({key: list}));
}

/// Lists go backwards, so that removing one entry does not move those still to be undone.
fn write_steps(change: &Change<'_>, path: &[String], steps: &mut Vec<Step>) {
    let below = |segment: String| [path, &[segment]].concat();
    match change {
        Change::Map(fields) => {
            for (key, change) in fields {
                write_steps(change, &below((*key).to_owned()), steps);
            }
        }
        Change::List {
            before,
            after,
            edited,
        } => {
            for index in (before.len()..after.len()).rev() {
                steps.push(Step::remove(below(selector(after, index))));
            }
            for (index, change) in edited.iter().rev() {
                write_steps(change, &below(selector(after, *index)), steps);
            }
        }
        Change::Set { was, now } => {
            // A new map or list is emptied first and goes only if nothing is left, so what others add to it stays.
            let emptied = match now {
                Value::Object(map) => {
                    for (key, now) in map {
                        write_steps(&Change::Set { was: None, now }, &below(key.clone()), steps);
                    }
                    json!({})
                }
                Value::Array(items) => {
                    for index in (0..items.len()).rev() {
                        steps.push(Step::remove(below(selector(items, index))));
                    }
                    json!([])
                }
                scalar => (*scalar).clone(),
            };
            steps.push(Step {
                path: path.to_vec(),
                was: was.cloned(),
                now: Some(emptied),
            });
        }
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
    fn remove(path: Vec<String>) -> Self {
        Self {
            path,
            was: None,
            now: None,
        }
    }

    /// `None` if the object is no longer as the injection left it.
    fn undo(&self, object: &mut Value) -> Option<()> {
        let (last, parents) = self.path.split_last()?;
        let parent = parents.iter().try_fold(object, child)?;
        let current = child(parent, last)?;
        if self.now.as_ref().is_some_and(|now| now != current) {
            return None;
        }
        if let Some(was) = &self.was {
            *current = was.clone();
        } else if let Value::Array(items) = parent {
            let index = locate(items, last)?;
            items.remove(index);
        } else {
            parent.as_object_mut()?.shift_remove(last);
        }
        Some(())
    }
}
