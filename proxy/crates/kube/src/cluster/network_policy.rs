use serde_json::Value;

use super::pod::Pod;
use crate::manifest::Object;

/// Whether the policy restricts its pods in a direction: `Ingress` or `Egress`.
pub(super) fn restricts(policy: &Value, direction: &str) -> bool {
    let spec = &policy["spec"];
    match spec["policyTypes"].items() {
        [] => direction == "Ingress" || !spec["egress"].items().is_empty(),
        listed => listed.iter().any(|listed| listed == direction),
    }
}

/// Whether the policy lets anyone in on this TCP port. Policies only ever add up.
pub(crate) fn admits_port(policy: &Value, pod: &Pod<'_>, port: u16) -> bool {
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
