//! Moves the hooks and conversions that are in the input.

use std::ptr;

use serde_json::{Value, json};
use webhook_auth_proxy_config::Aggregator;

use crate::{
    inject::{
        Notes,
        edit::{EditError, merge, push},
        target::Target,
    },
    manifest::{Hook, Object},
};

/// One hook as it is to be. Its configuration may hold other workloads' hooks too.
#[derive(Clone)]
pub(in crate::inject) struct HookEntry {
    /// As it was.
    pub owner: Value,
    /// A JSON pointer into the owner.
    pub pointer: String,
    pub entry: Value,
}

impl HookEntry {
    pub(in crate::inject) fn unchanged(hook: &Hook<'_>) -> Self {
        let index = hook.owner["webhooks"]
            .items()
            .iter()
            .position(|entry| ptr::eq(entry, hook.spec));
        Self {
            owner: hook.owner.clone(),
            pointer: index.map_or("/spec/conversion/webhook".to_owned(), |index| {
                format!("/webhooks/{index}")
            }),
            entry: hook.spec.clone(),
        }
    }
}

pub(super) fn moved(
    target: &Target<'_>,
    group: &str,
    notes: &mut Notes,
) -> Result<Vec<HookEntry>, EditError> {
    let mut entries = Vec::new();
    for hook in &target.hooks {
        let mut moved = HookEntry::unchanged(hook);
        let own_path = match hook.path.as_str() {
            "/" => Aggregator::ROOT,
            path => path,
        };
        let path = format!("/apis/{group}/v1{own_path}");
        let service =
            json!({"name": "kubernetes", "namespace": "default", "path": path, "port": 443});
        merge(
            &mut moved.entry,
            &json!({"clientConfig": {"service": service}}),
        );
        notes.change(format_args!(
            "{} calls default/kubernetes at {path}",
            hook.title()
        ));

        if !hook.fails_open() && hook.spec["rules"].items().iter().any(covers_api_services) {
            let expression = format!(
                "!(request.resource.group == 'apiregistration.k8s.io' && has(request.name) && request.name == 'v1.{group}')"
            );
            let condition =
                json!({"name": "webhook-auth-proxy/not-own-apiservice", "expression": expression});
            push(&mut moved.entry, &["matchConditions"], condition)?;
            notes.change(format_args!(
                "{} no longer reviews APIService v1.{group}, or it would block the write that mends its own way in",
                hook.title()
            ));
        }
        entries.push(moved);
    }
    Ok(entries)
}

/// Their status too, which is how the API server marks one available again.
fn covers_api_services(rule: &Value) -> bool {
    let has = |list: &str, wanted: &str| {
        rule[list].items().iter().any(|item| {
            item.text()
                .split('/')
                .next()
                .is_some_and(|name| name == "*" || name == wanted)
        })
    };
    has("apiGroups", "apiregistration.k8s.io")
        && has("resources", "apiservices")
        && rule["scope"] != "Namespaced"
}
