//! The MutatingAdmissionPolicy that moves the hooks which a product writes by itself.

use serde_json::{Value, json};
use webhook_auth_proxy_config::Aggregator;

use super::{objects::Owner, service::Service};
use crate::inject::{Notes, PolicyVersion, target::Target};

/// An empty patch passes admission like any write, and stores nothing unless the policy changes something.
const TOUCH: &str = "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations -o name | xargs kubectl patch --type merge -p '{}'";
/// What Kubernetes takes as a Service's path. A `url` may have any.
const SERVICE_PATH: &str = "^(/[a-z0-9]+([-]+[a-z0-9]+|[.][a-z0-9]+)*)*/?$";

pub(super) fn generate(
    target: &Target<'_>,
    owner: &Owner<'_>,
    service: &Service,
    group: &str,
    version: PolicyVersion,
    notes: &mut Notes,
) -> [Value; 2] {
    let mut patches = vec![service_patches(service, group)];
    if !target.registered_origins().is_empty() {
        patches.extend(url_patches(service, group));
        notes.risk("a url whose path has more than lower-case letters, digits, `-` and `.` cannot move, and stays without a credential");
    }
    let policy = json!({
        "matchConstraints": {"resourceRules": [{
            "apiGroups": ["admissionregistration.k8s.io"],
            "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE"],
            "resources": ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"],
        }]},
        "matchConditions": [{"name": "has-hooks", "expression": "has(object.webhooks)"}],
        // It sees every product's configurations, and must never block one. A hook that it misses has no credential.
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patches.join(" +\n") + "\n"}}],
    });
    let (api_version, needs) = match version {
        PolicyVersion::V1 => (
            "admissionregistration.k8s.io/v1",
            "Kubernetes 1.36; for an earlier one with the feature turned on, add --policy-version v1beta1",
        ),
        PolicyVersion::V1beta1 => (
            "admissionregistration.k8s.io/v1beta1",
            "the feature gate MutatingAdmissionPolicy and that API version turned on",
        ),
    };
    notes.change(format_args!("adds MutatingAdmissionPolicy {group} and its binding, which move the hooks that it writes. They need {needs}"));
    notes.risk(format_args!("hooks that exist move only when they are next written. Some seconds after applying, run: {TOUCH}"));
    notes.risk(format_args!("if it writes a fail-closed hook that covers apiservices, exempt v1.{group}, or a new CA can never reach that APIService"));
    [
        ("MutatingAdmissionPolicy", policy),
        (
            "MutatingAdmissionPolicyBinding",
            json!({"policyName": group}),
        ),
    ]
    .map(|(kind, spec)| owner.object(api_version, kind, group, &json!({"spec": spec})))
}

/// A moved hook names another Service, so a second pass finds nothing to do.
fn service_patches(service: &Service, group: &str) -> String {
    let own = "hook.clientConfig.service";
    // JSON's strings and lists are CEL's too.
    let (name, namespace, ports) = (
        json!(service.name),
        json!(service.namespace),
        json!(service.ports),
    );
    let is_ours = format!(
        "has({own}) && {own}.name == {name} && {own}.namespace == {namespace} && {own}.port in {ports}"
    );
    for_each_hook(
        &is_ours,
        &set_service(group, &format!("(has({own}.path) ? {own}.path : \"\")")),
    )
}

fn url_patches(service: &Service, group: &str) -> [String; 2] {
    let path = "url(hook.clientConfig.url).getEscapedPath()";
    let is_ours = format!(
        "has(hook.clientConfig.url) && {}.exists(origin, (hook.clientConfig.url + \"/\").startsWith(origin + \"/\")) && {path}.matches(\"{SERVICE_PATH}\")",
        json!(service.origins())
    );
    let remove_url = r#"op: "remove", path: "/webhooks/" + string(index) + "/clientConfig/url""#;
    [
        for_each_hook(&is_ours, &set_service(group, path)),
        for_each_hook(&is_ours, remove_url),
    ]
}

fn set_service(group: &str, own_path: &str) -> String {
    let root = Aggregator::ROOT;
    format!(
        r#"op: "add", path: "/webhooks/" + string(index) + "/clientConfig/service", value: {{
    "name": dyn("kubernetes"), "namespace": dyn("default"), "port": dyn(443),
    "path": dyn("/apis/{group}/v1" + ({own_path} in ["", "/"] ? "{root}" : {own_path}))}}"#
    )
}

fn for_each_hook(condition: &str, patch: &str) -> String {
    format!("object.webhooks.transformList(index, hook,\n  {condition},\n  JSONPatch{{{patch}}})")
}
