//! What an injection changed in an object. The undo record and the kustomize patches are both written from this.

use serde_json::Value;

/// Injection never shortens a list.
pub(crate) enum Difference<'a> {
    /// `was` is `None` if there was nothing, which is not the same as null.
    Set {
        was: Option<&'a Value>,
        now: &'a Value,
    },
    Removed {
        was: &'a Value,
    },
    /// The keys of a map that changed, are new or are gone.
    Map(Vec<(&'a str, Difference<'a>)>),
    List {
        before: &'a [Value],
        after: &'a [Value],
        /// By index. The entries of `after` past the end of `before` are appended, and not among these.
        edited: Vec<(usize, Difference<'a>)>,
    },
}

/// `None` if the two are the same.
pub(crate) fn diff<'a>(before: Option<&'a Value>, after: &'a Value) -> Option<Difference<'a>> {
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
            for (key, was) in before.iter().filter(|(key, _)| !after.contains_key(*key)) {
                fields.push((key.as_str(), Difference::Removed { was }));
            }
            Difference::Map(fields)
        }
        (Some(Value::Array(before)), Value::Array(after)) => {
            let mut edited = Vec::new();
            for (index, (old, new)) in before.iter().zip(after).enumerate() {
                if let Some(change) = diff(Some(old), new) {
                    edited.push((index, change));
                }
            }
            Difference::List {
                before,
                after,
                edited,
            }
        }
        (was, now) => Difference::Set { was, now },
    };
    Some(change)
}
