//! Keeps the webhook's metrics readable, and makes the sidecar's so.

use serde_json::{Value, json};
use webhook_auth_proxy_config::{Config, Guard};

use super::{Injection, Notes, edit::merge, sidecar::generated, target::Target};
use crate::manifest::{Object, Pod, Scrape, admits_port, policies_for};

/// Those that read from the webhook's own port, and so need a route.
pub(super) fn scrapes<'a>(target: &Target<'a>, objects: &[&'a Value]) -> Vec<Scrape<'a>> {
    let mut scrapes = Scrape::all(&target.pod, objects);
    scrapes.retain(|scrape| scrape.port == target.port);
    scrapes
}

pub(super) fn apply(
    target: &Target<'_>,
    objects: &[&Value],
    config: &Config,
    injection: &mut Injection,
    notes: &mut Notes,
) {
    for scrape in scrapes(target, objects) {
        report(&scrape, config, notes);
    }
    let (Some(labels), Some(admin)) = (&target.settings.pod_monitor, config.admin_listen.first())
    else {
        return;
    };
    let containers = Pod::of(&injection.workload).containers();
    let mut declared = containers.flat_map(|container| container["ports"].items());
    let name = declared
        .find(|entry| entry["containerPort"].port() == Some(admin.port()))
        .map(|entry| &entry["name"]);
    let spec = json!({"selector": selector(target), "podMetricsEndpoints": [{"port": name}]});
    let mut monitor = generated(
        "monitoring.coreos.com/v1",
        "PodMonitor",
        target,
        "spec",
        spec,
    );
    if !labels.is_empty() {
        merge(&mut monitor, &json!({"metadata": {"labels": labels}}));
    }
    notes.change(format_args!(
        "adds {} for the sidecar's metrics, which needs the Prometheus operator's CRDs",
        monitor.title()
    ));
    injection.generated.push(monitor);
    let policy = admit_scrapes(target, objects, injection, admin.port(), notes);
    injection.generated.extend(policy);
}

fn report(scrape: &Scrape<'_>, config: &Config, notes: &mut Notes) {
    let (source, path, port) = (scrape.source.title(), &scrape.path, scrape.port);
    if config.upstream.guarded_by == Some(Guard::NetworkPolicy) && !scrape.follows_service {
        notes.risk(format_args!("{source} has {path} scraped from port {port}, which the NetworkPolicy closes; point it at the Service's port by name"));
    } else if scrape.has_client_certificate {
        notes.risk(format_args!("{source} scrapes {path} with a client certificate, which the sidecar cannot pass on; if the webhook demands one, the scrape fails until its metrics have a port of their own"));
    } else {
        notes.change(format_args!(
            "{source} has {path} scraped from the webhook's port, so anyone may GET that path"
        ));
    }
}

/// A policy for the admin port, where the chart's own would keep Prometheus out.
fn admit_scrapes(
    target: &Target<'_>,
    objects: &[&Value],
    injection: &Injection,
    port: u16,
    notes: &mut Notes,
) -> Option<Value> {
    let mut all = objects.to_vec();
    all.extend(&injection.generated);
    let policies = policies_for(&all, &target.pod, "Ingress");
    let first = policies.first()?;
    if policies
        .iter()
        .any(|one| admits_port(one, &target.pod, port))
    {
        return None;
    }
    let mut rule = json!({"ports": [{"protocol": "TCP", "port": port}]});
    let peers = scrapers(target, objects, &policies);
    let whom = if peers.is_empty() {
        "all"
    } else {
        rule["from"] = peers.into();
        "those who may read the webhook's metrics"
    };
    let spec =
        json!({"podSelector": selector(target), "policyTypes": ["Ingress"], "ingress": [rule]});
    let mut policy = generated(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        target,
        "spec",
        spec,
    );
    policy["metadata"]["name"] = format!("{}-metrics", policy.name()).into();
    notes.change(format_args!(
        "adds {}, which opens the admin port {port} to {whom}, since {} closes it",
        policy.title(),
        first.title()
    ));
    Some(policy)
}

/// The peers that these policies admit to the pod's metrics.
fn scrapers(target: &Target<'_>, objects: &[&Value], policies: &[&Value]) -> Vec<Value> {
    let pod = &target.pod;
    let declared = pod.containers().flat_map(|one| one["ports"].items());
    let ports: Vec<_> = declared
        .filter(|entry| entry["name"].text().contains("metrics"))
        .filter_map(|entry| entry["containerPort"].port())
        .chain(Scrape::all(pod, objects).iter().map(|scrape| scrape.port))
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

fn selector(target: &Target<'_>) -> Value {
    let own = target.pod.owner["spec"].get("selector").cloned();
    own.unwrap_or_else(|| json!({"matchLabels": target.pod.labels}))
}
