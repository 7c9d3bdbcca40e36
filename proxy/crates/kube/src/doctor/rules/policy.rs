//! What a hook's own settings let through, or block by mistake.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use webhook_auth_proxy_config::OnRefusal;

use super::Reach;
use crate::{
    doctor::{
        Facts,
        report::{Finding, Kind},
        sidecar::Sidecar,
    },
    manifest::{Hook, NAME_LABEL, Object, selects},
};

/// Kubernetes takes any word for a resource, and a singular one silently matches nothing.
const SINGULARS: [&str; 20] = [
    "configmap",
    "cronjob",
    "daemonset",
    "deployment",
    "endpoint",
    "event",
    "ingress",
    "job",
    "lease",
    "namespace",
    "networkpolicy",
    "node",
    "persistentvolume",
    "persistentvolumeclaim",
    "pod",
    "replicaset",
    "secret",
    "service",
    "serviceaccount",
    "statefulset",
];

fn denies(hook: &Hook<'_>, sidecar: &Sidecar<'_>) -> bool {
    sidecar
        .config()
        .and_then(|config| config.route_for_review(&hook.path))
        .is_some_and(|route| route.on_refusal == OnRefusal::Deny)
}

pub(super) fn fails_open(hook: &Hook<'_>, reach: &Reach<'_>) -> Option<Finding> {
    let denies = reach.sidecars().any(|sidecar| denies(hook, sidecar));
    let when = if denies {
        "the webhook is down or slow"
    } else {
        "its call is refused or fails"
    };
    let message =
        format!("with failurePolicy: Ignore, a write is admitted unreviewed whenever {when}");
    let fix = match (denies, hook.vital_writes()) {
        (true, None) => "Use failurePolicy: Fail where the cluster can bear it.".to_owned(),
        (false, None) => {
            "Set `onRefusal: deny` on its route, or use failurePolicy: Fail.".to_owned()
        }
        (true, Some(vital)) => format!(
            "It covers {vital}, so with `onRefusal: deny` a credential that stops working can take the cluster down. Take that off its route, or narrow the hook."
        ),
        (false, Some(vital)) => format!(
            "It covers {vital}, so with `onRefusal: deny` or failurePolicy: Fail a credential that stops working can take the cluster down. Narrow the hook first, or alert on refusals instead."
        ),
    };
    hook.fails_open()
        .then(|| Finding::new(Kind::FailsOpen, hook.title(), message, fix))
}

/// The labels of every namespace that was seen, that all clusters have, or that is named in `more`.
pub(crate) fn namespaces<'a>(
    facts: &'a Facts,
    more: impl Iterator<Item = &'a str>,
) -> BTreeMap<&'a str, Value> {
    let mut all: BTreeMap<_, _> = more
        .chain(["default", "kube-system"])
        .map(|name| (name, json!({NAME_LABEL: name})))
        .collect();
    for namespace in facts
        .objects
        .iter()
        .filter(|object| object.kind() == "Namespace")
    {
        let labels = namespace["metadata"]["labels"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        all.insert(
            namespace.name(),
            labels
                .into_iter()
                .chain([(NAME_LABEL.into(), namespace.name().into())])
                .collect(),
        );
    }
    all
}

pub(super) fn skipped_namespaces(hook: &Hook<'_>, facts: &Facts) -> Option<Finding> {
    let selector = &hook.spec["namespaceSelector"];
    let expressions = selector["matchExpressions"].items();
    let named = expressions
        .iter()
        .filter(|expression| expression["key"] == NAME_LABEL)
        .flat_map(|expression| expression["values"].items());
    let all = namespaces(facts, named.map(Object::text));
    let skipped: Vec<_> = all
        .iter()
        .filter(|(_, labels)| !selects(selector, labels))
        .map(|(name, _)| *name)
        .collect();
    let fix = if expressions.iter().any(|expression| {
        expression["key"]
            .text()
            .starts_with("kubernetes.azure.com/")
    }) {
        "AKS adds part of this selector. The annotation admissions.enforcer/disabled: \"true\" on the configuration stops that."
    } else {
        "If these should be reviewed, change the namespaceSelector. Whoever can label a namespace can change this list."
    };
    let message = format!(
        "writes are not reviewed in {} (namespaceSelector: {selector})",
        skipped.join(", ")
    );
    (!skipped.is_empty()).then(|| Finding::new(Kind::SkippedNamespaces, hook.title(), message, fix))
}

pub(super) fn token_request(
    hook: &Hook<'_>,
    sidecar: &Sidecar<'_>,
    facts: &Facts,
) -> Option<Finding> {
    let config = sidecar.config().filter(|config| {
        !config.issuers.is_empty()
            && !hook.is_aggregated()
            && (!hook.fails_open() || denies(hook, sidecar))
    })?;
    let covers = |rule: &Value| {
        let has = |field: &str, any_of: &[&str]| {
            rule[field]
                .items()
                .iter()
                .any(|entry| any_of.contains(&entry.text()))
        };
        (has("apiGroups", &["", "*"])
            && has("apiVersions", &["v1", "*"])
            && has("operations", &["CREATE", "*"]))
            && has(
                "resources",
                &[
                    "*/*",
                    "*/token",
                    "serviceaccounts/*",
                    "serviceaccounts/token",
                ],
            )
            && rule["scope"] != "Cluster"
    };
    let is_excepted = hook.spec["matchConditions"]
        .items()
        .iter()
        .any(|condition| {
            condition["expression"]
                .text()
                .to_lowercase()
                .contains("token")
        });
    // A TokenRequest has no labels, so an objectSelector that needs one passes it by.
    if !hook.spec["rules"].items().iter().any(covers)
        || is_excepted
        || !selects(&hook.spec["objectSelector"], &Value::Null)
    {
        return None;
    }
    let subjects = config
        .route_for_review(&hook.path)
        .and_then(|route| route.subjects.as_deref())
        .unwrap_or_default();
    let mut callers: Vec<_> = subjects
        .iter()
        .filter_map(|subject| {
            subject
                .strip_prefix("system:serviceaccount:")?
                .split(':')
                .next()
        })
        .collect();
    if subjects.is_empty() {
        callers.push("kube-system");
    }
    let labels = namespaces(facts, callers.iter().copied());
    let blocked = callers.iter().find(|name| {
        labels
            .get(*name)
            .is_some_and(|labels| selects(&hook.spec["namespaceSelector"], labels))
    })?;
    let message = format!(
        "its rules match serviceaccounts/token in {blocked}, so under enforce the API server needs a token to get its token"
    );
    let fix = "Add a matchCondition with the expression `!has(request.subResource) || request.subResource != 'token'`, or leave that namespace out.";
    Some(Finding::new(
        Kind::BlocksTokenRequest,
        hook.title(),
        message,
        fix,
    ))
}

fn singular_resources(subject: String, rules: &Value) -> Option<Finding> {
    let is_built_in = |rule: &&Value| {
        rule["apiGroups"]
            .items()
            .iter()
            .any(|group| !group.text().contains('.') || group.text().ends_with(".k8s.io"))
    };
    let mut resources = rules
        .items()
        .iter()
        .filter(is_built_in)
        .flat_map(|rule| rule["resources"].items())
        .map(Object::text);
    let wrong = resources.find(|resource| {
        SINGULARS.contains(
            &resource
                .split('/')
                .next()
                .unwrap_or_default()
                .to_lowercase()
                .as_str(),
        )
    })?;
    let message =
        format!("a rule names the resource {wrong:?}, which does not exist, so it matches nothing");
    Some(Finding::new(
        Kind::RuleNeverMatches,
        subject,
        message,
        "Write it in the plural and in lower case, as `kubectl api-resources` lists it.",
    ))
}

pub(super) fn dead_rules(hook: &Hook<'_>) -> Option<Finding> {
    singular_resources(hook.title(), &hook.spec["rules"])
}

pub(crate) fn about_roles<'a>(objects: &[&'a Value]) -> Vec<(&'a Value, Finding)> {
    let roles = objects
        .iter()
        .copied()
        .filter(|object| matches!(object.kind(), "Role" | "ClusterRole"));
    roles
        .filter_map(|role| Some((role, singular_resources(role.title(), &role["rules"])?)))
        .collect()
}

/// A mistyped `-n` must not read as a clean bill of health.
pub(crate) fn missing_namespace(facts: &Facts) -> Option<Finding> {
    let name = facts.namespace.as_deref()?;
    let is_it = |object: &Value| object.kind() == "Namespace" && object.name() == name;
    if facts.objects.iter().any(is_it) {
        return None;
    }
    let message = if facts.is_live {
        facts
            .could_list("namespaces", None)
            .then_some("it does not exist")
    } else {
        (facts.workloads().is_empty() && facts.hooks().is_empty())
            .then_some("the manifests have no workload or webhook in it")
    };
    Some(Finding::new(
        Kind::NoNamespace,
        format!("Namespace {name}"),
        message?,
        "Check the name after -n, or leave -n out to look at every namespace.",
    ))
}
