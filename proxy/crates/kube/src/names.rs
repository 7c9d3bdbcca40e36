//! The names that `inject` writes into manifests, and that `doctor` and later releases look for.

/// A pod's second sidecar has `-2` after it, and so have its other containers and its generated objects.
pub(crate) const CONTAINER: &str = "webhook-auth-proxy";
pub(crate) const REDIRECT_CONTAINER: &str = "webhook-auth-proxy-redirect";
pub(crate) const CLOSE_PORTS_CONTAINER: &str = "webhook-auth-proxy-close-ports";
/// The annotation with the way back from an injection.
pub(crate) const RECORD: &str = "webhook-auth-proxy/injection";
/// The annotation that ties a generated object to its workload.
pub(crate) const GENERATED_FOR: &str = "webhook-auth-proxy/generated-for";
/// The annotation in which a policy keeps the `caBundle` that it takes off a moved hook.
pub(crate) const KEPT_BUNDLE: &str = webhook_auth_proxy_config::Aggregator::KEPT_BUNDLE;
/// The `matchCondition` with which a moved hook lets our APIServices pass.
pub(crate) const API_SERVICE_CONDITION: &str = "webhook-auth-proxy/not-own-apiservice";
pub(crate) const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// Where `protect` makes the call that must be refused.
pub(crate) const PROBE_PATH: &str = "/webhook-auth-proxy-proof";
/// On a pod that a policy has changed: which changes those were.
pub(crate) const REVISION: &str = "webhook-auth-proxy/revision";
/// On a pod in which a policy did not find what it changes: what that was.
pub(crate) const FLAG_GONE: &str = "webhook-auth-proxy/address-flag-gone";
/// On the sidecar's ConfigMap: what `protect` remembers.
pub(crate) const PROTECTION: &str = "webhook-auth-proxy/protection";
/// The label of a pod that serves until its replacement is ready. Its value is the `pod-template-hash` that it had.
pub(crate) const LEAVING: &str = "webhook-auth-proxy/leaving";
/// The annotation whose change makes a kubelet look at a pod's ConfigMaps at once.
pub(crate) const NUDGED: &str = "webhook-auth-proxy/nudged";
/// The `matchCondition` with which `unprotect` gets past a hook that fails.
pub(crate) const WAY_OUT: &str = "webhook-auth-proxy/unprotecting";

/// The name of the policy that changes a workload's `pods` or `services`.
pub(crate) fn policy_name(resource: &str, namespace: &str, workload: &str) -> String {
    format!(
        "{resource}.{workload}.{namespace}{}",
        webhook_auth_proxy_config::Aggregator::GROUP_SUFFIX
    )
}

/// The name of the copy of a policy that acts while the second owner exists.
pub(crate) fn spare_name(policy: &str) -> String {
    format!("{policy}.spare")
}
