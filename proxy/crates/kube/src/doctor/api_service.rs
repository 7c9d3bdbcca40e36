//! The APIService through which a hook, and the API server's discovery, come to a sidecar.

use serde_json::Value;

use super::{Facts, sidecar::Sidecar};
use crate::manifest::{Hook, Object, ServiceRef};

const GROUP_SUFFIX: &str = ".webhook-auth-proxy.internal";

pub(super) struct ApiService<'a> {
    pub object: &'a Value,
    pub group: &'a str,
    pub service: ServiceRef,
}

impl<'a> ApiService<'a> {
    /// Those for `v1` that lead to a Service.
    pub(super) fn all(facts: &'a Facts) -> impl Iterator<Item = Self> {
        facts.objects.iter().filter_map(Self::new)
    }

    pub(super) fn of_group(group: &str, facts: &'a Facts) -> Option<Self> {
        Self::all(facts).find(|api_service| api_service.group == group)
    }

    fn new(object: &'a Value) -> Option<Self> {
        let spec = &object["spec"];
        let group = spec["group"].as_str()?;
        // No server takes another group, and this one goes into commands that people paste.
        let is_dns_name = group
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
        if object.kind() != "APIService" || spec["version"] != "v1" || !is_dns_name {
            return None;
        }
        let service = ServiceRef {
            namespace: spec["service"]["namespace"].as_str()?.into(),
            name: spec["service"]["name"].as_str()?.into(),
            port: spec["service"]["port"].port().unwrap_or(443),
        };
        Some(Self {
            object,
            group,
            service,
        })
    }

    pub(super) fn name(&self) -> String {
        format!("v1.{}", self.group)
    }

    pub(super) fn title(&self) -> String {
        format!("APIService {}", self.name())
    }

    /// The name that the API server checks the certificate for.
    pub(super) fn host(&self) -> String {
        format!("{}.{}.svc", self.service.name, self.service.namespace)
    }

    /// By its group's name, or because a sidecar claims the group.
    pub(super) fn is_ours(&self, sidecars: &[Sidecar<'_>]) -> bool {
        named_service(self.group).is_some()
            || sidecars.iter().any(|sidecar| sidecar.serves(self.group))
    }

    pub(super) fn skips_verification(&self) -> bool {
        self.object["spec"]["insecureSkipTLSVerify"] == true
    }

    fn condition(&self) -> Option<&'a Value> {
        let conditions = self.object["status"]["conditions"].items();
        conditions.iter().find(|entry| entry["type"] == "Available")
    }

    pub(super) fn is_available(&self) -> bool {
        self.condition()
            .is_some_and(|condition| condition["status"] == "True")
    }

    /// In the API server's words. `None` also if it has not said yet, as in manifests.
    pub(super) fn why_unavailable(&self) -> Option<String> {
        let condition = self.condition().filter(|_| !self.is_available())?;
        let (reason, message) = (condition["reason"].text(), condition["message"].text());
        Some(format!("{reason}: {message}"))
    }
}

/// The Service in a group that `inject` named, `SERVICE.NAMESPACE.webhook-auth-proxy.internal`.
pub(super) fn named_service(group: &str) -> Option<ServiceRef> {
    let (name, namespace) = group.strip_suffix(GROUP_SUFFIX)?.split_once('.')?;
    Some(ServiceRef {
        namespace: namespace.into(),
        name: name.into(),
        port: 443,
    })
}

/// Every hook. One that goes through the aggregator has the Service behind its APIService, and keeps its whole path.
pub(super) fn followed_hooks(facts: &Facts) -> Vec<Hook<'_>> {
    let mut hooks = Hook::all(&facts.objects());
    for hook in &mut hooks {
        let Some((group, _)) = hook.aggregated_path() else {
            continue;
        };
        // Without the APIService, the group's name still tells in which namespace to look.
        let behind = ApiService::of_group(group, facts).map(|api_service| api_service.service);
        if let Some(service) = behind.or_else(|| named_service(group)) {
            hook.service = Some(service);
        }
    }
    hooks
}
