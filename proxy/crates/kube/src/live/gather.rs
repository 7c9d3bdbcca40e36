//! Reads the facts. What the user may not read is noted, and hides nothing else.

use std::{collections::BTreeSet, time::Duration};

use futures_util::{StreamExt, stream};
use kube::api::ListParams;
use webhook_auth_proxy_status::Status;

use super::{
    client::{Client, ClientError},
    resource::Resource,
};
use crate::{
    cluster::{Cluster, Facts, named_service},
    manifest::Object,
    names::PROTECTION,
};

/// For a sidecar, which answers at once or cannot be reached.
const STATUS_PATIENCE: Duration = Duration::from_secs(10);
/// Each costs the API server a walk through all pods.
const MAX_PEERS: usize = 8;
const REQUESTS_AT_ONCE: usize = 16;

/// An API version and a kind.
pub(crate) type Kind = (&'static str, &'static str);

pub(crate) const CONFIGURATIONS: [Kind; 2] = [
    (
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
    ),
];
pub(crate) const DEFINITIONS: Kind = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
pub(crate) const CLUSTER_WIDE: [Kind; 4] = [
    CONFIGURATIONS[0],
    CONFIGURATIONS[1],
    ("apiregistration.k8s.io/v1", "APIService"),
    ("v1", "Namespace"),
];
/// No Secret is among them: the served certificate comes from `/status`.
pub(crate) const NAMESPACED: [Kind; 7] = [
    ("v1", "Service"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("v1", "Pod"),
    ("networking.k8s.io/v1", "NetworkPolicy"),
    ("rbac.authorization.k8s.io/v1", "Role"),
];

impl Client {
    pub fn gather(&self, namespace: Option<String>) -> Result<Facts, ClientError> {
        let mut facts = self.gather_objects(namespace)?;
        self.add_statuses(&mut facts);
        Ok(facts)
    }

    /// Without asking any sidecar for its `/status`.
    pub fn gather_objects(&self, namespace: Option<String>) -> Result<Facts, ClientError> {
        let mut facts = Facts::new(true, namespace.clone());
        self.add_all(
            &[&CLUSTER_WIDE[..], &[DEFINITIONS]].concat(),
            &[None],
            &mut facts,
        )?;
        let namespaces = namespace.map_or_else(
            || self.webhook_namespaces(&Cluster::of(&facts)),
            |only| [only].into(),
        );
        self.add_all(
            &NAMESPACED,
            &namespaces
                .iter()
                .map(|name| Some(name.as_str()))
                .collect::<Vec<_>>(),
            &mut facts,
        )?;
        self.add_configurations(&mut facts);
        if facts
            .objects
            .iter()
            .any(|object| object.annotation(PROTECTION).is_some())
        {
            self.add_policies(&mut facts);
        }
        Ok(facts)
    }

    /// Where hooks lead, and our APIServices, which may have outlived their hooks.
    fn webhook_namespaces(&self, cluster: &Cluster<'_>) -> BTreeSet<String> {
        let ours = cluster
            .api_services
            .values()
            .filter(|one| named_service(one.group).is_some())
            .map(|one| &one.service);
        let services = cluster
            .hooks
            .iter()
            .filter_map(|hook| hook.service.as_ref())
            .chain(ours);
        let own = (!cluster.sees_all_hooks()).then(|| self.client.default_namespace().to_owned());
        services
            .map(|service| service.namespace.clone())
            .chain(own)
            .collect()
    }

    pub(crate) fn add_all(
        &self,
        kinds: &[Kind],
        namespaces: &[Option<&str>],
        facts: &mut Facts,
    ) -> Result<(), ClientError> {
        let wanted = namespaces.iter().flat_map(|&namespace| {
            kinds
                .iter()
                .map(move |(version, kind)| (Resource::new(version, kind), namespace))
        });
        let lists = stream::iter(wanted).map(async |(resource, namespace)| {
            let objects = self
                .pages(&resource, namespace, ListParams::default())
                .await;
            (resource.plural, namespace, objects)
        });
        for (resource, namespace, objects) in self
            .runtime
            .block_on(lists.buffered(REQUESTS_AT_ONCE).collect::<Vec<_>>())
        {
            match objects {
                Err(error) if error.code() == Some(403) => {
                    let scope = namespace.map_or("--all-namespaces".into(), |name| {
                        format!("--namespace={name}")
                    });
                    facts.not_seen.push(format!("{resource}: you may not list them (kubectl auth can-i list {resource} {scope})"));
                    facts.denied.push((resource, namespace.map(str::to_owned)));
                }
                objects => facts.objects.extend(objects?),
            }
        }
        Ok(())
    }

    fn add_configurations(&self, facts: &mut Facts) {
        let cluster = Cluster::of(facts);
        let files = cluster.sidecars().filter_map(|sidecar| {
            Some((
                sidecar.namespace()?.to_owned(),
                sidecar.config_file.as_ref()?.name.to_owned(),
            ))
        });
        for (namespace, name) in files.collect::<BTreeSet<_>>() {
            match self.get(&Resource::new("v1", "ConfigMap"), Some(&namespace), &name) {
                Ok(config_map) => facts.objects.extend(config_map),
                Err(error) => {
                    facts
                        .not_seen
                        .push(format!("ConfigMap {namespace}/{name}: {error}"));
                    facts.denied.push(("configmaps".into(), Some(namespace)));
                }
            }
        }
    }

    pub(crate) fn add_statuses(&self, facts: &mut Facts) {
        let mut wanted = Vec::new();
        for sidecar in Cluster::of(facts).sidecars() {
            for replica in sidecar
                .replicas
                .iter()
                .filter(|replica| replica.container.is_some())
            {
                let namespace = sidecar.namespace().unwrap_or_default().to_owned();
                let path = format!(
                    "/api/v1/namespaces/{namespace}/pods/{}:{}/proxy/status",
                    replica.name(),
                    sidecar.admin_port()
                );
                wanted.push((sidecar.title_in(replica.pod.owner), namespace, path));
            }
        }
        let statuses = stream::iter(wanted).map(async |(pod, namespace, path)| {
            (
                pod,
                namespace,
                self.send::<Status>(http::Request::get(path).body(Vec::new()), STATUS_PATIENCE)
                    .await,
            )
        });
        for (pod, namespace, status) in self
            .runtime
            .block_on(statuses.buffered(REQUESTS_AT_ONCE).collect::<Vec<_>>())
        {
            match status {
                Ok(status) => drop(facts.statuses.insert(pod, status)),
                Err(error) => facts.not_seen.push(format!("/status of {pod}: {error} (kubectl auth can-i get pods --subresource=proxy --namespace={namespace})")),
            }
        }
        if let Err((what, error)) = self.add_peers(facts) {
            facts.not_seen.push(format!("{what}: {error}"));
        }
    }

    /// Only where a sidecar has refused someone, or would have.
    fn add_peers(
        &self,
        Facts {
            statuses, peers, ..
        }: &mut Facts,
    ) -> Result<(), (&'static str, ClientError)> {
        let mut refused = Vec::new();
        for status in statuses.values() {
            refused.extend(status.locked_out.iter().map(|lockout| &lockout.latest));
            refused.extend(status.routes.iter().flat_map(|route| &route.would_refuse));
        }
        if refused.is_empty() {
            return Ok(());
        }
        let of_the_api = ListParams::default().labels("kubernetes.io/service-name=kubernetes");
        let slices = self.list(
            &Resource::new("discovery.k8s.io/v1", "EndpointSlice"),
            Some("default"),
            of_the_api,
        );
        let endpoints = slices
            .iter()
            .flatten()
            .flat_map(|slice| slice["endpoints"].items());
        let addresses = endpoints.flat_map(|endpoint| endpoint["addresses"].items());
        peers.api_servers = addresses
            .filter_map(|address| address.text().parse().ok())
            .collect();

        refused.sort_by_key(|latest| (peers.api_servers.contains(&latest.peer), latest.last_seen));
        for address in refused.iter().rev().map(|latest| latest.peer) {
            if !peers.pods.contains_key(&address) && peers.pods.len() < MAX_PEERS {
                let at_address = ListParams::default()
                    .fields(&format!("status.podIP={address},status.phase=Running"));
                let pods = self.list(&Resource::new("v1", "Pod"), None, at_address);
                peers.pods.insert(
                    address,
                    pods.map_err(|error| ("the pods at refused callers' addresses", error))?,
                );
            }
        }
        slices
            .map(drop)
            .map_err(|error| ("the API servers' addresses", error))
    }
}
