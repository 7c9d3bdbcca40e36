//! Gathers facts through the user's own kubectl, and so with the user's own rights. Only `get` is ever run.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::Value;

use super::{
    Facts,
    api_service::{ApiService, named_service},
    sidecar::Sidecar,
};
use crate::manifest::{Object, Pod, WORKLOAD_KINDS};
use webhook_auth_proxy_auth::clip;

const CLUSTER_WIDE: [&str; 5] = [
    "validatingwebhookconfigurations",
    "mutatingwebhookconfigurations",
    "customresourcedefinitions",
    "apiservices",
    "namespaces",
];
/// No Secret is among them: the served certificate comes from `/status`.
const NAMESPACED: [&str; 7] = [
    "services",
    "deployments",
    "statefulsets",
    "daemonsets",
    "pods",
    "networkpolicies",
    "roles",
];

#[derive(Debug, thiserror::Error)]
#[error("cannot list {resource}: {error}")]
pub struct ListError {
    resource: &'static str,
    error: KubectlError,
}

/// Why one run of kubectl gave nothing.
#[derive(Debug, thiserror::Error)]
enum KubectlError {
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Failed(String),
    #[error("cannot run kubectl: {error}. Install it, or look at manifests with -f")]
    NotRun { error: std::io::Error },
    #[error("kubectl could not be waited for")]
    NotAwaited,
    #[error("kubectl did not print JSON: {error}")]
    NotJson { error: serde_json::Error },
    #[error("it is not this release's /status: {error}")]
    NotAStatus { error: serde_json::Error },
}

pub struct Kubectl {
    flags: Vec<OsString>,
}

impl Kubectl {
    pub fn new(context: Option<&str>, kubeconfig: Option<&Path>) -> Self {
        let context = context.map(|name| ["--context".into(), name.into()]);
        let kubeconfig = kubeconfig.map(|path| ["--kubeconfig".into(), path.into()]);
        Self {
            flags: context.into_iter().chain(kubeconfig).flatten().collect(),
        }
    }

    pub fn gather(&self, namespace: Option<String>) -> Result<Facts, ListError> {
        let mut facts = self.gather_objects(namespace)?;
        self.add_statuses(&mut facts);
        Ok(facts)
    }

    /// Without asking any sidecar for its `/status`.
    pub fn gather_objects(&self, namespace: Option<String>) -> Result<Facts, ListError> {
        let mut facts = Facts::new(true, namespace.clone());
        self.list(&CLUSTER_WIDE, None, &mut facts)?;
        let mut namespaces: BTreeSet<_> = match namespace {
            Some(only) => [only].into(),
            None => webhook_namespaces(&facts),
        };
        if facts.namespace.is_none() && !facts.sees_all_hooks() {
            let own = self
                .run(&[
                    "config",
                    "view",
                    "--minify",
                    "--output=jsonpath={..namespace}",
                ])
                .unwrap_or_default();
            namespaces.insert(if own.is_empty() {
                "default".into()
            } else {
                own
            });
        }
        for namespace in &namespaces {
            self.list(&NAMESPACED, Some(namespace), &mut facts)?;
        }
        self.add_configurations(&mut facts);
        Ok(facts)
    }

    /// One call for each resource, all at once, so that a denied one hides no other.
    fn list(
        &self,
        resources: &[&'static str],
        namespace: Option<&str>,
        facts: &mut Facts,
    ) -> Result<(), ListError> {
        let scope = namespace.map_or("--all-namespaces".into(), |namespace| {
            format!("--namespace={namespace}")
        });
        let results: Vec<_> = std::thread::scope(|threads| {
            let calls: Vec<_> = resources
                .iter()
                .map(|resource| threads.spawn(|| self.get(&[resource, &scope])))
                .collect();
            calls
                .into_iter()
                .map(|call| call.join().unwrap_or(Err(KubectlError::NotAwaited)))
                .collect()
        });
        for (resource, result) in resources.iter().zip(results) {
            match result {
                Ok(mut list) => facts.objects.append(
                    list.get_mut("items")
                        .and_then(Value::as_array_mut)
                        .unwrap_or(&mut Vec::new()),
                ),
                Err(KubectlError::Forbidden(_)) => {
                    facts.denied.push((resource, namespace.map(str::to_owned)));
                    facts.not_seen.push(format!(
                        "{resource}: you may not list them (kubectl auth can-i list {resource} {scope})"
                    ));
                }
                Err(error) => return Err(ListError { resource, error }),
            }
        }
        Ok(())
    }

    fn add_configurations(&self, facts: &mut Facts) {
        let objects = facts.objects();
        let sidecars = Pod::all(&objects, &WORKLOAD_KINDS)
            .into_iter()
            .filter_map(|pod| Sidecar::find(pod, facts));
        let wanted = sidecars.filter_map(|sidecar| {
            Some((
                sidecar.namespace()?.to_owned(),
                sidecar.config_file?.name.to_owned(),
            ))
        });
        for (namespace, name) in wanted.collect::<BTreeSet<_>>() {
            match self.get(&[
                &format!("configmap/{name}"),
                &format!("--namespace={namespace}"),
            ]) {
                Ok(config_map) => facts.objects.push(config_map),
                Err(KubectlError::NotFound(_)) => {}
                Err(error) => {
                    facts
                        .not_seen
                        .push(format!("ConfigMap {namespace}/{name}: {error}"));
                    facts.denied.push(("configmaps", Some(namespace)));
                }
            }
        }
    }

    fn add_statuses(&self, facts: &mut Facts) {
        let objects = facts.objects();
        let mut statuses = Vec::new();
        for sidecar in Pod::all(&objects, &WORKLOAD_KINDS)
            .into_iter()
            .filter_map(|pod| Sidecar::find(pod, facts))
        {
            for replica in sidecar
                .replicas
                .iter()
                .filter(|replica| replica.has_sidecar)
            {
                let (namespace, name) =
                    (sidecar.namespace().unwrap_or_default(), replica.pod.name());
                let path = format!(
                    "/api/v1/namespaces/{namespace}/pods/{name}:{}/proxy/status",
                    sidecar.admin_port()
                );
                let status = self
                    .run(&["get", "--request-timeout=10s", "--raw", &path])
                    .and_then(|text| {
                        serde_json::from_str(&text)
                            .map_err(|error| KubectlError::NotAStatus { error })
                    });
                statuses.push((replica.pod.title(), namespace.to_owned(), status));
            }
        }
        for (pod, namespace, status) in statuses {
            match status {
Ok(status) => { facts.statuses.insert(pod, status); }
Err(error) => facts.not_seen.push(format!("/status of {pod}: {error} (kubectl auth can-i get pods --subresource=proxy --namespace={namespace})")),
}
        }
    }

    fn get(&self, what: &[&str]) -> Result<Value, KubectlError> {
        let text =
            self.run(&[&["get", "--output=json", "--request-timeout=60s"], what].concat())?;
        serde_json::from_str(&text).map_err(|error| KubectlError::NotJson { error })
    }

    fn run(&self, args: &[&str]) -> Result<String, KubectlError> {
        let output = Command::new("kubectl")
            .args(&self.flags)
            .args(args)
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(|error| KubectlError::NotRun { error })?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        Err(KubectlError::from_stderr(&String::from_utf8_lossy(
            &output.stderr,
        )))
    }
}

/// Where hooks lead, and APIServices that `inject` wrote, which may have outlived their hooks.
fn webhook_namespaces(facts: &Facts) -> BTreeSet<String> {
    let of_hooks = facts.hooks().into_iter().filter_map(|hook| hook.service);
    let of_api_services = ApiService::all(facts)
        .filter(|api_service| named_service(api_service.group).is_some())
        .map(|api_service| api_service.service);
    of_hooks
        .chain(of_api_services)
        .map(|service| service.namespace)
        .collect()
}

impl KubectlError {
    /// kubectl exits with 1 for every failure, and gives the API server's reason only on its last line.
    fn from_stderr(stderr: &str) -> Self {
        let line = clip(stderr.lines().last().unwrap_or("kubectl failed"));
        if line.contains("Forbidden") {
            Self::Forbidden(line)
        } else if line.contains("NotFound") {
            Self::NotFound(line)
        } else {
            Self::Failed(line)
        }
    }
}
