//! How the APIService comes to trust what the hooks trust.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use super::AggregatorError;
use crate::{
    inject::target::Target,
    manifest::{Hook, Object, Pod, find},
};

/// Each of these works on an APIService as it does on a webhook configuration.
const INJECTOR_ANNOTATIONS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

/// The first of these that is there decides.
pub(super) struct Trust {
    /// For `caBundleFrom`, where the bundle is written at run time by something that knows of no APIService.
    pub source_to_follow: Option<String>,
    pub injector_annotations: Map<String, Value>,
    pub bundle: Option<String>,
}

impl Trust {
    pub(super) fn of(target: &Target<'_>, objects: &[&Value]) -> Result<Self, AggregatorError> {
        let mut hooks: Vec<_> = target.hooks.iter().collect();
        // A CRD is the larger object to watch.
        hooks.sort_by_key(|hook| hook.binding.is_none());

        let (mut bundles, mut without_bundle) = (Vec::new(), None);
        for hook in &hooks {
            let pem = bundle_of(hook)?;
            if pem.trim_ascii().is_empty() {
                without_bundle.get_or_insert(hook);
            } else if !bundles.contains(&pem) {
                bundles.push(pem);
            }
        }
        let injected: Vec<_> = hooks
            .iter()
            .filter(|hook| !injector_of(hook).is_empty())
            .collect();
        let injector_annotations = injected
            .first()
            .map(|hook| injector_of(hook))
            .unwrap_or_default();
        let to_follow = match injected.first() {
            // An object can have only one injector.
            Some(first) => injected
                .iter()
                .any(|hook| injector_of(hook) != injector_annotations)
                .then_some(*first),
            None => hooks
                .iter()
                .find(|hook| is_writable(hook, target, objects))
                .or(without_bundle),
        };
        let from_profile = target
            .profile
            .registers_itself
            .as_ref()
            .and_then(|own| own.configuration.clone());
        Ok(Self {
            source_to_follow: from_profile.or(to_follow.map(|hook| hook.configuration())),
            injector_annotations,
            bundle: (!bundles.is_empty()).then(|| BASE64_STANDARD.encode(bundles.join(&b'\n'))),
        })
    }
}

fn bundle_of(hook: &Hook<'_>) -> Result<Vec<u8>, AggregatorError> {
    // Kubernetes reads past line ends, which a block scalar leaves in.
    let text = hook.spec["clientConfig"]["caBundle"]
        .text()
        .replace(['\r', '\n'], "");
    BASE64_STANDARD
        .decode(text)
        .map_err(|_| AggregatorError::BundleNotBase64 { hook: hook.title() })
}

fn injector_of(hook: &Hook<'_>) -> Map<String, Value> {
    let annotations = &hook.owner["metadata"]["annotations"];
    let is_on = |key: &&str| !matches!(annotations[*key].text(), "" | "false");
    INJECTOR_ANNOTATIONS
        .into_iter()
        .filter(is_on)
        .map(|key| (key.to_owned(), annotations[key].clone()))
        .collect()
}

/// Whether the input lets the workload, or a Job, write the hook's object.
fn is_writable(hook: &Hook<'_>, target: &Target<'_>, objects: &[&Value]) -> bool {
    let jobs = Pod::all(objects, &["Job"]);
    let is_writer = |subject: &Value| {
        subject["kind"] == "ServiceAccount"
            && jobs
                .iter()
                .chain([&target.pod])
                .any(|pod| subject["name"] == pod.service_account())
    };
    let resource = format!("{}s", hook.owner.kind().to_lowercase());
    let has = |list: &Value, wanted: &str| {
        list.items()
            .iter()
            .any(|item| item == wanted || item == "*")
    };
    let group = hook.owner["apiVersion"]
        .text()
        .split('/')
        .next()
        .unwrap_or_default();
    let allows = |rule: &Value| {
        has(&rule["apiGroups"], group)
            && has(&rule["resources"], &resource)
            && (has(&rule["verbs"], "update") || has(&rule["verbs"], "patch"))
            && (rule["resourceNames"].items().is_empty()
                || has(&rule["resourceNames"], hook.owner.name()))
    };
    objects
        .iter()
        .filter(|object| {
            object.kind() == "ClusterRoleBinding"
                && object["subjects"].items().iter().any(is_writer)
        })
        .map(|binding| binding["roleRef"]["name"].text())
        .any(|name| {
            name == "cluster-admin"
                || find(objects, "ClusterRole", None, name)
                    .is_some_and(|role| role["rules"].items().iter().any(allows))
        })
}
