//! The names that `inject` writes into manifests, and that `doctor` and later releases look for.

/// A pod's second sidecar has `-2` after it, and so have its other containers and its generated objects.
pub(crate) const CONTAINER: &str = "webhook-auth-proxy";
pub(crate) const REDIRECT_CONTAINER: &str = "webhook-auth-proxy-redirect";
pub(crate) const CLOSE_PORTS_CONTAINER: &str = "webhook-auth-proxy-close-ports";
/// The annotation with the way back from an injection.
pub(crate) const RECORD: &str = "webhook-auth-proxy/injection";
/// The annotation that ties a generated object to its workload.
pub(crate) const GENERATED_FOR: &str = "webhook-auth-proxy/generated-for";
