//! Objects by kind, name and namespace.

use std::collections::HashMap;

use serde_json::Value;

use super::index::Index;
use crate::manifest::{Object, ObjectRef, is_for_uninstalling};

pub(crate) struct Objects<'a> {
    /// One copy of each.
    pub all: Vec<&'a Value>,
    pub repeated: Vec<ObjectRef>,
    by_kind: Index<&'a Value>,
    by_name: Index<&'a Value>,
}

impl<'a> Objects<'a> {
    /// Charts repeat an object to give it another state in a Helm hook. The copy that counts is the last that outlives an install.
    pub(super) fn new(input: impl IntoIterator<Item = &'a Value>) -> Self {
        let (mut all, mut repeated, mut positions) = (Vec::new(), Vec::new(), HashMap::new());
        for object in input {
            let key = (object.reference(), object["apiVersion"].text());
            let position = *positions.entry(key).or_insert(all.len());
            if position == all.len() || object.name().is_empty() {
                all.push(object);
                continue;
            }
            repeated.push(object.reference());
            if !is_for_uninstalling(object) {
                all[position] = object;
            }
        }
        let (mut by_kind, mut by_name) = (Index::default(), Index::default());
        for &object in &all {
            by_kind.insert(object.kind(), object.namespace(), object);
            by_name.insert(
                format!("{} {}", object.kind(), object.name()),
                object.namespace(),
                object,
            );
        }
        Self {
            all,
            repeated,
            by_kind,
            by_name,
        }
    }

    pub(crate) fn of_kind<'s>(
        &'s self,
        kind: &str,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &'a Value> + use<'s, 'a> {
        self.by_kind.get(kind, namespace)
    }

    /// One that states the namespace wins over one that leaves it out.
    pub(crate) fn find(
        &self,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Option<&'a Value> {
        let named = self.by_name.get(&format!("{kind} {name}"), namespace);
        named.max_by_key(|object| object.namespace() == namespace)
    }
}
