use std::time::Duration;

use serde_json::{Value, json};

use crate::manifest::Object;

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Done,
    /// The text says what is missing.
    Wait(String),
    /// The writes are made, and then the cluster is looked at again.
    Write(Vec<Write>, String),
    /// Waiting would do harm.
    Stop(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Write {
    /// Only for objects of our own.
    Apply(Value),
    /// A strategic merge patch.
    Patch {
        object: Value,
        patch: Value,
    },
    Replace(Value),
    Delete(Value),
    Evict(Value),
    /// Creates it as a dry run, which passes admission and stores nothing.
    Rehearse {
        plural: String,
        object: Value,
    },
    Pause(Duration),
}

impl Write {
    pub(crate) fn patch(object: &Value, patch: Value) -> Self {
        Self::Patch {
            object: identity(object),
            patch,
        }
    }

    /// It passes admission like any write, so a policy can act. What the policy changes belongs to no field manager.
    pub(crate) fn touch(object: &Value) -> Self {
        Self::patch(object, json!({}))
    }

    pub(crate) fn delete(object: &Value) -> Self {
        Self::Delete(identity(object))
    }
}

impl Step {
    /// `Done` if there is nothing to write.
    pub(crate) fn writing(writes: impl IntoIterator<Item = Write>, why: &str) -> Self {
        let writes = Vec::from_iter(writes);
        if writes.is_empty() {
            Self::Done
        } else {
            Self::Write(writes, why.to_owned())
        }
    }

    /// `Done` if nothing is missing.
    pub(super) fn awaiting(missing: impl IntoIterator<Item = String>) -> Self {
        missing.into_iter().next().map_or(Self::Done, Self::Wait)
    }
}

fn identity(object: &Value) -> Value {
    let metadata = json!({"name": object.name(), "namespace": object.namespace(), "uid": object["metadata"]["uid"]});
    json!({"apiVersion": object["apiVersion"], "kind": object.kind(), "metadata": metadata})
}
