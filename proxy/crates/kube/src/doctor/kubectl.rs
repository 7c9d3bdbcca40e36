//! Gathers facts through the user's own kubectl, and so with the user's own rights. Only `get` is ever run.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io::{self, Read},
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use serde_json::Value;
use webhook_auth_proxy_status::clip;

use super::{
    Facts,
    api_service::{ApiService, named_service},
    sidecar::Sidecar,
};
use crate::manifest::{Object, Pod, WORKLOAD_KINDS};

const PATIENCE: Duration = Duration::from_secs(60);
/// For a sidecar, which answers at once or cannot be reached.
const STATUS_PATIENCE: Duration = Duration::from_secs(10);
/// Each costs the API server a walk through all pods.
const MAX_PEERS: usize = 8;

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
    #[error("kubectl gave no answer within {} s", .0.as_secs())]
    TimedOut(Duration),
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
        self.add_peers(&mut facts);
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
                .run(
                    &[
                        "config",
                        "view",
                        "--minify",
                        "--output=jsonpath={..namespace}",
                    ],
                    PATIENCE,
                )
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
        let sidecars = Sidecar::all(&Pod::all(&objects, &WORKLOAD_KINDS), facts);
        let wanted = sidecars.into_iter().filter_map(|sidecar| {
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
        for sidecar in Sidecar::all(&Pod::all(&objects, &WORKLOAD_KINDS), facts) {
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
                    .run(&["get", "--raw", &path], STATUS_PATIENCE)
                    .and_then(|text| {
                        serde_json::from_str(&text)
                            .map_err(|error| KubectlError::NotAStatus { error })
                    });
                statuses.push((sidecar.title_in(replica.pod), namespace.to_owned(), status));
            }
        }
        for (pod, namespace, status) in statuses {
            match status {
                Ok(status) => {
                    facts.statuses.insert(pod, status);
                }
                Err(error) => facts.not_seen.push(format!(
                    "/status of {pod}: {error} (kubectl auth can-i get pods --subresource=proxy --namespace={namespace})"
                )),
            }
        }
    }

    /// Only where a sidecar has refused someone, or would have.
    fn add_peers(&self, facts: &mut Facts) {
        let mut refused = Vec::new();
        for status in facts.statuses.values() {
            refused.extend(status.locked_out.iter().map(|lockout| &lockout.latest));
            refused.extend(status.routes.iter().flat_map(|route| &route.would_refuse));
        }
        if refused.is_empty() {
            return;
        }
        let selector = "--selector=kubernetes.io/service-name=kubernetes";
        match self.get(&["endpointslices", "--namespace=default", selector]) {
            Ok(slices) => {
                let endpoints = slices["items"]
                    .items()
                    .iter()
                    .flat_map(|slice| slice["endpoints"].items());
                let addresses = endpoints.flat_map(|endpoint| endpoint["addresses"].items());
                facts.peers.api_servers = addresses
                    .filter_map(|address| address.text().parse().ok())
                    .collect();
            }
            Err(error) => facts
                .not_seen
                .push(format!("the API servers' addresses: {error}")),
        }

        let peers = &mut facts.peers;
        refused.sort_by_key(|latest| (peers.api_servers.contains(&latest.peer), latest.last_seen));
        for address in refused.iter().rev().map(|latest| latest.peer) {
            if peers.pods.contains_key(&address) || peers.pods.len() == MAX_PEERS {
                continue;
            }
            let selector = format!("--field-selector=status.podIP={address},status.phase=Running");
            match self.get(&["pods", "--all-namespaces", &selector]) {
                Ok(pods) => peers.pods.insert(address, pods["items"].items().to_vec()),
                Err(error) => {
                    facts
                        .not_seen
                        .push(format!("the pods at refused callers' addresses: {error}"));
                    return;
                }
            };
        }
    }

    fn get(&self, what: &[&str]) -> Result<Value, KubectlError> {
        let text = self.run(&[&["get", "--output=json"], what].concat(), PATIENCE)?;
        serde_json::from_str(&text).map_err(|error| KubectlError::NotJson { error })
    }

    /// The time is kept here, since `--request-timeout` makes kubectl ignore a pod's in-cluster configuration.
    fn run(&self, args: &[&str], patience: Duration) -> Result<String, KubectlError> {
        let mut child = Command::new("kubectl")
            .args(&self.flags)
            .args(args)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| KubectlError::NotRun { error })?;
        let (stdout, stderr) = (
            read_aside(child.stdout.take()),
            read_aside(child.stderr.take()),
        );
        let Ok(output) = stdout.recv_timeout(patience) else {
            let _ = child.kill().and_then(|()| child.wait());
            return Err(KubectlError::TimedOut(patience));
        };
        if child.wait().or(Err(KubectlError::NotAwaited))?.success() {
            return Ok(output);
        }
        Err(KubectlError::from_stderr(
            &stderr.recv_timeout(patience).unwrap_or_default(),
        ))
    }
}

/// Gives all of a pipe's text once it closes.
fn read_aside(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let text = pipe.and_then(|pipe| io::read_to_string(pipe).ok());
        sender.send(text.unwrap_or_default())
    });
    receiver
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
