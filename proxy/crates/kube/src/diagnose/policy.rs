//! What a hook's own settings let through, or block by mistake.

use std::collections::BTreeSet;

use serde_json::Value;
use webhook_auth_proxy_config::OnRefusal;

use super::{evidence::Fronted, reach::Reach};
use crate::{
    cluster::{Cluster, Hook, Sidecar, selects},
    diagnostic::{Diagnostic, Problem},
    manifest::Object,
    names::NAME_LABEL,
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
        .route_for(hook)
        .is_some_and(|route| route.on_refusal == OnRefusal::Deny)
}

pub(super) fn fails_open(hook: &Hook<'_>, reach: &Reach<'_>) -> Option<Diagnostic> {
    if !hook.fails_open() {
        return None;
    }
    let problem = match (
        reach.sidecars().any(|sidecar| denies(hook, sidecar)),
        hook.vital_writes(),
    ) {
        (false, None) => Problem::FailsOpen {},
        (false, Some(vital)) => Problem::FailsOpenOnVital { vital },
        (true, None) => Problem::FailsOpenWhenDown {},
        (true, Some(vital)) => Problem::DeniesVital { vital },
    };
    Some(problem.about(hook.title()))
}

/// By its selectors, and as far as the labels are known.
pub(super) fn reviews_itself(hook: &Hook<'_>, fronted: &Fronted<'_>) -> Option<Diagnostic> {
    let (workload, namespace) = (fronted.workload, hook.service.as_ref()?.namespace.as_str());
    let resource = format!("{}s", workload.object().kind().to_lowercase());
    let has_labels = |labels| selects(&hook.spec["objectSelector"], labels);
    let covers = (hook.covers("CREATE", "", "pods") && has_labels(workload.pod.labels))
        || (hook.covers("UPDATE", "apps", &resource)
            && has_labels(&workload.object()["metadata"]["labels"]));
    // On a cluster, the pods that run have been admitted.
    let is_in_doubt =
        hook.binding == Some(webhook_auth_proxy_config::Binding::Validating) && !fronted.is_live();
    (is_in_doubt
        && covers
        && selects(
            &hook.spec["namespaceSelector"],
            &fronted.cluster.namespace_labels(namespace),
        ))
    .then(|| Problem::ReviewsItself {}.about(hook.title()))
}

pub(super) fn skipped_namespaces(selector: &Value, cluster: &Cluster<'_>) -> Option<Problem> {
    /// A selector that opts namespaces in skips nearly all, and a cluster may have thousands.
    const MAX_NAMED: usize = 20;
    selector.as_object().filter(|keys| !keys.is_empty())?;
    let expressions = selector["matchExpressions"].items();
    let named = expressions
        .iter()
        .filter(|expression| expression["key"] == NAME_LABEL)
        .flat_map(|expression| expression["values"].items());
    let all = named.map(Object::text).chain(cluster.namespaces());
    let skipped: BTreeSet<_> = all
        .filter(|name| !selects(selector, &cluster.namespace_labels(name)))
        .take(MAX_NAMED + 1)
        .collect();
    let more = if skipped.len() > MAX_NAMED {
        " and more"
    } else {
        ""
    };
    let (names, selector) = (
        Vec::from_iter(skipped).join(", ") + more,
        selector.to_string(),
    );
    let problem = match expressions.iter().any(|expression| {
        expression["key"]
            .text()
            .starts_with("kubernetes.azure.com/")
    }) {
        _ if names.is_empty() => return None,
        true => Problem::SkippedByAks { names, selector },
        false => Problem::SkippedNamespaces { names, selector },
    };
    Some(problem)
}

pub(super) fn token_request(hook: &Hook<'_>, fronted: &Fronted<'_>) -> Option<Diagnostic> {
    let sidecar = fronted.sidecar;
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
    let is_selected = |name: &&str| {
        selects(
            &hook.spec["namespaceSelector"],
            &fronted.cluster.namespace_labels(name),
        )
    };
    let namespace = callers.into_iter().find(is_selected)?.to_owned();
    Some(Problem::BlocksTokenRequest { namespace }.about(hook.title()))
}

pub(super) fn singular_resources(rules: &Value) -> Option<Problem> {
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
    Some(Problem::SingularResource {
        resource: wrong.to_owned(),
    })
}

/// A mistyped `-n` must not read as a clean bill of health.
pub(super) fn missing_namespace(cluster: &Cluster<'_>) -> Option<Diagnostic> {
    let facts = cluster.facts;
    let name = facts
        .namespace
        .as_deref()
        .filter(|name| cluster.objects.find("Namespace", None, name).is_none())?;
    let is_missing = if facts.is_live {
        facts.could_list("namespaces", None)
    } else {
        cluster.workloads_in_scope().next().is_none() && cluster.hooks_in_scope().next().is_none()
    };
    is_missing.then(|| Problem::NoNamespace {}.about(format!("Namespace {name}")))
}
