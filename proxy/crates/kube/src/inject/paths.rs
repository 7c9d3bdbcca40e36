//! Hooks and paths that the manifests do not show, or not as objects of their own.

use serde_json::{Value, json};

use super::{Notes, Stage, target::Target};
use crate::manifest::{Hook, Object, Rights, Stream};

/// Why a sidecar takes every path.
pub(super) struct AnyPath {
    reason: Reason,
    /// Whoever writes its own hooks may write its own conversions.
    takes_conversions: bool,
}

enum Reason {
    /// This hook has no path yet.
    FilledIn {
        hook: String,
        has_rules: bool,
    },
    Registers {
        evidence: String,
    },
}

impl AnyPath {
    /// `registers` is the evidence that it registers hooks on this port.
    pub(super) fn of(
        target: &Target<'_>,
        registers: Option<String>,
        objects: &[&Value],
    ) -> Option<Self> {
        let rights = Rights::of(&target.pod, objects);
        let has_rules = |hook: &Hook<'_>| hook.binding.is_none() || hook.has_rules();
        let is_filled_in = |hook: &&Hook<'_>| {
            let service = &hook.spec["clientConfig"]["service"];
            service.is_object()
                && service["path"].text().is_empty()
                && (!has_rules(hook) || rights.may_write(hook.owner))
        };
        let reason = match (registers, target.all_hooks().find(is_filled_in)) {
            (Some(evidence), _) => Reason::Registers { evidence },
            (None, Some(hook)) if !target.profile.knows_the_product() => Reason::FilledIn {
                hook: hook.title(),
                has_rules: has_rules(hook),
            },
            _ => return None,
        };
        // Routes that the user has written say more than a guess.
        let patch = target.settings.config_patch.as_ref();
        let is_told = patch.is_some_and(|patch| {
            let mut routes = patch["routes"].items().iter();
            routes.any(|route| route["path"] == "/" && route["type"].is_null())
        });
        (!is_told).then(|| Self {
            reason,
            takes_conversions: rights.may_write_definitions(),
        })
    }

    pub(super) fn is_registration(&self) -> bool {
        matches!(self.reason, Reason::Registers { .. })
    }

    /// Widens the route for `/` to a prefix, or adds one.
    pub(super) fn widen(&self, routes: &mut Vec<Value>) {
        let root = routes.iter().position(|route| route["path"] == "/");
        let mut route = json!({"prefix": "/"});
        if let Some(Value::Object(root)) = root.map(|index| routes.remove(index)) {
            for (key, value) in root.into_iter().filter(|(key, _)| key != "path") {
                match key.as_str() {
                    "type" if self.is_registration() => route["alsoConversion"] = true.into(),
                    _ => route[key] = value,
                }
            }
        }
        if self.takes_conversions && route["type"].is_null() {
            route["alsoConversion"] = true.into();
        }
        routes.push(route);
    }

    pub(super) fn report(&self, target: &Target<'_>, notes: &mut Notes) {
        let port = target.port;
        notes.risk(match &self.reason {
            Reason::FilledIn { hook, has_rules: true } => format!(
                "{hook} has no path, and the pod may write one, so as a guess port {port} takes every path; a route with `path: /` in --config-patch overrules that"
            ),
            Reason::FilledIn { hook, .. } => format!(
                "{hook} has no rules and no path, so as a guess they are written at run time, and port {port} takes every path"
            ),
            Reason::Registers { evidence } => format!(
                "as a guess it registers its own hooks on port {port}, since {evidence}; in enforce an AdmissionReview needs a credential on every path there, so look for other callers in observe. --profile or --workload overrules the guess"
            ),
        });
        if target.settings.stage() != Stage::Off {
            notes.risk("hooks and paths that it writes at run time do not go through the aggregator, unless a --profile has `registersItself`");
        }
    }
}

/// The CRDs and webhook configurations that ConfigMaps carry, for a Job or the product to apply.
pub(super) fn embedded(objects: &[&Value], notes: &mut Vec<String>) -> Vec<Value> {
    let mut found = Vec::new();
    for config_map in objects.iter().filter(|object| object.kind() == "ConfigMap") {
        for (key, text) in config_map["data"].as_object().into_iter().flatten() {
            if !text.text().contains("clientConfig") {
                continue;
            }
            match Stream::parse(text.text().as_bytes()) {
                Ok(stream) => found.extend(stream.objects().into_iter().cloned()),
                Err(_) => notes.push(format!(
                    "risk: {}: {key} seems to hold a hook, and is not YAML, so that hook may have no route",
                    config_map.title()
                )),
            }
        }
    }
    found
}
