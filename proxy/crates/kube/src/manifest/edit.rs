//! Changing values whose shape nothing has checked.

use serde_json::{Map, Value};

use super::object::Object;

/// The object does not have the shape that Kubernetes gives it.
#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("its command line changed while it was read")]
    NoArgument,
    #[error("`{path}` leads through something that is not a map")]
    NotAMap { path: String },
    #[error("`{path}` is not a list")]
    NotAList { path: String },
    #[error("its container is gone")]
    NoContainer,
}

/// The value at `path`, made if it is missing or null.
pub(crate) fn at<'a>(mut value: &'a mut Value, path: &[&str]) -> Result<&'a mut Value, EditError> {
    for key in path {
        if value.is_null() {
            *value = Map::new().into();
        }
        let map = value.as_object_mut().ok_or_else(|| EditError::NotAMap {
            path: path.join("."),
        })?;
        value = map.entry(*key).or_insert(Value::Null);
    }
    Ok(value)
}

pub(crate) fn push(value: &mut Value, path: &[&str], item: Value) -> Result<(), EditError> {
    match at(value, path)? {
        list @ Value::Null => *list = vec![item].into(),
        Value::Array(list) => list.push(item),
        _ => {
            return Err(EditError::NotAList {
                path: path.join("."),
            });
        }
    }
    Ok(())
}

/// A JSON merge patch, in which null removes a key. Lists of named things are merged by name.
pub(crate) fn merge(base: &mut Value, patch: &Value) {
    let is_named =
        |items: &[Value]| !items.is_empty() && items.iter().all(|item| item["name"].is_string());
    match (base, patch) {
        (Value::Object(base), Value::Object(patch)) => {
            for (key, value) in patch {
                match value {
                    Value::Null => drop(base.shift_remove(key)),
                    _ => merge(base.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (Value::Array(base), _) if is_named(base) && is_named(patch.items()) => {
            for item in patch.items() {
                match base.iter_mut().find(|old| old["name"] == item["name"]) {
                    Some(old) => merge(old, item),
                    None => {
                        let mut new = Value::Null;
                        merge(&mut new, item);
                        base.push(new);
                    }
                }
            }
        }
        (base, Value::Object(_)) => {
            *base = Map::new().into();
            merge(base, patch);
        }
        (base, _) => *base = patch.clone(),
    }
}
