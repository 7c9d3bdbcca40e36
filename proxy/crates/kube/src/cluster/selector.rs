use serde_json::Value;

use super::index::Index;
use crate::manifest::Object;

/// Whether a LabelSelector matches these labels. An empty one matches all.
pub(crate) fn selects(selector: &Value, labels: &Value) -> bool {
    let holds = |expression: &Value| {
        let label = labels.get(expression["key"].text());
        let is_listed = label.is_some_and(|label| expression["values"].items().contains(label));
        match expression["operator"].text() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => label.is_some(),
            _ => label.is_none(),
        }
    };
    has_all(&selector["matchLabels"], labels)
        && selector["matchExpressions"].items().iter().all(holds)
}

fn has_all(wanted: &Value, labels: &Value) -> bool {
    wanted
        .as_object()
        .into_iter()
        .flatten()
        .all(|(key, value)| labels[key] == *value)
}

/// Values by their labels.
pub(super) struct Labelled<'a, V>(Index<(V, &'a Value)>);

impl<V> Default for Labelled<'_, V> {
    fn default() -> Self {
        Self(Index::default())
    }
}

impl<'a, V: Copy> Labelled<'a, V> {
    pub(super) fn insert(&mut self, labels: &'a Value, namespace: Option<&str>, value: V) {
        for key in label_keys(labels).chain([String::new()]) {
            self.0.insert(key, namespace, (value, labels));
        }
    }

    /// It looks only at those with the selector's rarest label.
    pub(super) fn selected_by(&self, selector: &Value, namespace: Option<&str>) -> Vec<V> {
        let keys = label_keys(&selector["matchLabels"]).chain([String::new()]);
        let rarest = keys
            .map(|key| self.0.get(&key, namespace))
            .min_by_key(|found| found.size_hint().0);
        let found = rarest.into_iter().flatten();
        found
            .filter_map(|(value, labels)| selects(selector, labels).then_some(value))
            .collect()
    }
}

fn label_keys(labels: &Value) -> impl Iterator<Item = String> {
    let labels = labels.as_object().into_iter().flatten();
    labels.map(|(key, value)| format!("{key}={value}"))
}
