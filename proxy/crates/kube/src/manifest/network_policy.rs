use serde_json::Value;

use super::{Object, Pod, selects};

/// The NetworkPolicies that restrict this pod in a direction: `Ingress` or `Egress`.
pub fn policies_for<'a>(objects: &[&'a Value], pod: &Pod<'_>, direction: &str) -> Vec<&'a Value> {
    let restricts = |spec: &Value| match spec["policyTypes"].items() {
        [] => direction == "Ingress" || !spec["egress"].items().is_empty(),
        listed => listed.iter().any(|listed| listed == direction),
    };
    let policies = objects
        .iter()
        .copied()
        .filter(|object| object.kind() == "NetworkPolicy");
    let nearby = policies.filter(|policy| {
        policy["apiVersion"] == "networking.k8s.io/v1" && policy.may_be_in(pod.owner.namespace())
    });
    nearby
        .filter(|policy| {
            restricts(&policy["spec"]) && selects(&policy["spec"]["podSelector"], pod.labels)
        })
        .collect()
}

/// Whether the policy lets anyone in on this TCP port. Policies only ever add up.
pub fn admits_port(policy: &Value, pod: &Pod<'_>, port: u16) -> bool {
    let covers = |entry: &Value| {
        let in_range = |first| (first..=entry["endPort"].port().unwrap_or(first)).contains(&port);
        matches!(entry["protocol"].text(), "" | "TCP")
            && (entry["port"].is_null() || pod.resolve(&entry["port"]).is_some_and(in_range))
    };
    policy["spec"]["ingress"]
        .items()
        .iter()
        .any(|rule| rule["ports"].items().is_empty() || rule["ports"].items().iter().any(covers))
}
