//! What an injection changed in an object. The undo record and the kustomize patches are both written from this.

use serde_json::Value;

/// Injection only adds keys, appends to lists and sets values, so nothing here is a removal.
pub(super) enum Change<'a> {
    /// `was` is `None` if there was nothing, which is not the same as null.
    Set {
        was: Option<&'a Value>,
        now: &'a Value,
    },
    /// The keys of a map that changed or are new.
    Map(Vec<(&'a str, Change<'a>)>),
    List {
        before: &'a [Value],
        after: &'a [Value],
        /// By index. The entries of `after` past the end of `before` are appended, and not among these.
        edited: Vec<(usize, Change<'a>)>,
    },
}

/// `None` if the two are the same.
pub(super) fn diff<'a>(before: Option<&'a Value>, after: &'a Value) -> Option<Change<'a>> {
    if before == Some(after) {
        return None;
    }
    let change = match (before, after) {
        (Some(Value::Object(before)), Value::Object(after)) => {
            let mut fields = Vec::new();
            for (key, value) in after {
                if let Some(change) = diff(before.get(key), value) {
                    fields.push((key.as_str(), change));
                }
            }
            Change::Map(fields)
        }
        (Some(Value::Array(before)), Value::Array(after)) => {
            let mut edited = Vec::new();
            for (index, (old, new)) in before.iter().zip(after).enumerate() {
                if let Some(change) = diff(Some(old), new) {
                    edited.push((index, change));
                }
            }
            Change::List {
                before,
                after,
                edited,
            }
        }
        (was, now) => Change::Set { was, now },
    };
    Some(change)
}
