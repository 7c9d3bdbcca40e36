//! Keeps the webhook's metrics readable, and makes the sidecar's so.

use serde_json::{Value, json};
use webhook_auth_proxy_config::Config;

use super::{
    edits::{Change, Injection},
    target::Target,
};
use crate::{
    cluster::admits_port,
    manifest::{Object, merge},
};

pub(super) fn apply(target: &Target<'_>, config: &Config, injection: &mut Injection) {
    for scrape in target
        .workload
        .scrapes()
        .into_iter()
        .filter(|scrape| scrape.port == target.port)
    {
        injection.changes.push(Change::OpenPath {
            path: scrape.path,
            scraper: scrape.source.title(),
        });
    }
    let (Some(labels), Some(admin)) = (&target.settings.pod_monitor, config.admin_listen.first())
    else {
        return;
    };
    let spec = json!({"selector": target.selector(), "podMetricsEndpoints": [{"port": target.numbered("auth-admin")}]});
    let mut monitor = target.generated(
        "monitoring.coreos.com/v1",
        "PodMonitor",
        &json!({"spec": spec}),
    );
    if !labels.is_empty() {
        merge(&mut monitor, &json!({"metadata": {"labels": labels}}));
    }
    injection.generated.push(monitor);
    let policy = admit_scrapes(target, injection, admin.port());
    injection.generated.extend(policy);
}

/// A policy for the admin port, where the chart's own would keep Prometheus out.
fn admit_scrapes(target: &Target<'_>, injection: &Injection, port: u16) -> Option<Value> {
    let mut policies = target.workload.policies("Ingress");
    policies.extend(
        injection
            .generated
            .iter()
            .filter(|object| object.kind() == "NetworkPolicy"),
    );
    if policies.is_empty()
        || policies
            .iter()
            .any(|one| admits_port(one, &target.pod, port))
    {
        return None;
    }
    let mut rule = json!({"ports": [{"protocol": "TCP", "port": port}]});
    let peers = scrapers(target, &policies);
    if !peers.is_empty() {
        rule["from"] = peers.into();
    }
    let spec =
        json!({"podSelector": target.selector(), "policyTypes": ["Ingress"], "ingress": [rule]});
    let name = format!("{}-metrics", target.generated_name());
    Some(target.generated(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        &json!({"metadata": {"name": name}, "spec": spec}),
    ))
}

/// The peers that these policies admit to the pod's metrics.
fn scrapers(target: &Target<'_>, policies: &[&Value]) -> Vec<Value> {
    let pod = &target.pod;
    let declared = pod.containers().flat_map(|one| one["ports"].items());
    let ports: Vec<_> = declared
        .filter(|entry| entry["name"].text().contains("metrics"))
        .filter_map(|entry| entry["containerPort"].port())
        .chain(target.workload.scrapes().iter().map(|scrape| scrape.port))
        .collect();
    let is_for_metrics = |rule: &&Value| {
        let mut admitted = rule["ports"].items().iter();
        admitted.any(|entry| {
            pod.resolve(&entry["port"])
                .is_some_and(|port| ports.contains(&port))
        })
    };
    let rules = policies
        .iter()
        .flat_map(|one| one["spec"]["ingress"].items());
    let peers = rules
        .filter(is_for_metrics)
        .flat_map(|rule| rule["from"].items());
    peers.cloned().collect()
}
