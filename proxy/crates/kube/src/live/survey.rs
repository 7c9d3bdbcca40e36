//! All that `protect` looks at, for one namespace. It reads more than `doctor` does, and may miss nothing.

use std::collections::BTreeSet;

use kube::api::ListParams;
use serde_json::Value;

use super::{
    client::{Client, ClientError},
    gather::{CLUSTER_WIDE, DEFINITIONS, Kind, NAMESPACED},
    resource::Resource,
};
use crate::{
    cluster::{Cluster, Facts},
    settings::PolicyVersion,
};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const MONITORING: &str = "monitoring.coreos.com/v1";
const SURROUNDINGS: [Kind; 6] = [
    ("v1", "Secret"),
    ("v1", "ConfigMap"),
    ("v1", "ResourceQuota"),
    ("v1", "LimitRange"),
    (RBAC, "RoleBinding"),
    ("batch/v1", "Job"),
];

pub(crate) struct Survey<'c> {
    pub client: &'c Client,
    namespace: String,
    /// `None` on a server without MutatingAdmissionPolicies.
    pub policy_version: Option<PolicyVersion>,
    /// The largest part, which only the way back from `inject` changes.
    definitions: Vec<Value>,
    follows_definitions: bool,
    /// What changes only when it is written.
    surroundings: Option<Vec<Value>>,
}

impl<'c> Survey<'c> {
    pub(crate) fn new(client: &'c Client, namespace: &str) -> Result<Self, ClientError> {
        let definitions = client.list_all(&[DEFINITIONS], None)?;
        Ok(Self {
            client,
            namespace: namespace.to_owned(),
            policy_version: client.policy_version()?,
            definitions,
            follows_definitions: false,
            surroundings: None,
        })
    }

    pub(crate) fn move_to(&mut self, namespace: &str) {
        namespace.clone_into(&mut self.namespace);
        self.forget();
    }

    /// Call it after a write.
    pub(crate) fn forget(&mut self) {
        self.surroundings = None;
    }

    /// From now on, they too are read again after each write.
    pub(crate) fn follow_definitions(&mut self) {
        self.follows_definitions = true;
        self.forget();
    }

    pub(crate) fn facts(&mut self) -> Result<Facts, ClientError> {
        let mut facts = Facts::new(true, Some(self.namespace.clone()));
        facts.objects = self.client.list_all(&CLUSTER_WIDE, None)?;
        facts
            .objects
            .extend(self.client.list_all(&NAMESPACED, Some(&self.namespace))?);
        if self.follows_definitions && self.surroundings.is_none() {
            self.definitions = self.client.list_all(&[DEFINITIONS], None)?;
        }
        let surroundings = match self.surroundings.take() {
            Some(known) => known,
            None => self.read_surroundings(&Cluster::of(&facts))?,
        };
        facts.objects.extend(
            self.surroundings
                .insert(surroundings)
                .iter()
                .chain(&self.definitions)
                .cloned(),
        );
        self.client.add_statuses(&mut facts);
        Ok(facts)
    }

    fn read_surroundings(&self, cluster: &Cluster<'_>) -> Result<Vec<Value>, ClientError> {
        let (client, own) = (self.client, self.namespace.as_str());
        let mut cluster_wide = vec![(RBAC, "ClusterRole"), (RBAC, "ClusterRoleBinding")];
        if let Some(version) = self.policy_version.map(PolicyVersion::api_version) {
            cluster_wide.extend([
                (version, "MutatingAdmissionPolicy"),
                (version, "MutatingAdmissionPolicyBinding"),
            ]);
        }
        let mut objects = [
            client.list_all(&cluster_wide, None)?,
            client.list_all(&SURROUNDINGS, Some(own))?,
        ]
        .concat();
        if own != "kube-system" {
            objects.extend(client.list_all(&[(RBAC, "RoleBinding")], Some("kube-system"))?);
        }
        for kind in ["PodMonitor", "ServiceMonitor"] {
            if self.definitions.iter().any(|one| {
                one["spec"]["group"] == "monitoring.coreos.com"
                    && one["spec"]["names"]["kind"] == kind
            }) {
                objects.extend(client.list_all(&[(MONITORING, kind)], Some(own))?);
            }
        }
        // A Service's IPAddress is named after its address, and stands in for it as an owner.
        let addresses = cluster
            .hooks_in_scope()
            .filter_map(|hook| cluster.service_of(hook)?["spec"]["clusterIP"].as_str());
        for address in addresses.collect::<BTreeSet<_>>() {
            let resource = Resource::new("networking.k8s.io/v1", "IPAddress");
            objects.extend(client.get(&resource, None, address)?);
        }
        // An aggregated API server calls hooks under the name of its pods' service account.
        let servers = cluster
            .hooks_in_scope()
            .flat_map(|hook| cluster.aggregated_servers_for(hook));
        for namespace in servers
            .map(|server| server.service.namespace.as_str())
            .filter(|name| *name != own)
            .collect::<BTreeSet<_>>()
        {
            objects.extend(client.list_all(&NAMESPACED[..4], Some(namespace))?);
        }
        Ok(objects)
    }
}

impl Client {
    fn list_all(&self, kinds: &[Kind], namespace: Option<&str>) -> Result<Vec<Value>, ClientError> {
        let lists = kinds.iter().map(async |(version, kind)| {
            self.pages(
                &Resource::new(version, kind),
                namespace,
                ListParams::default(),
            )
            .await
        });
        Ok(self
            .runtime
            .block_on(futures_util::future::try_join_all(lists))?
            .concat())
    }

    /// The newest that the server has.
    pub(super) fn policy_version(&self) -> Result<Option<PolicyVersion>, ClientError> {
        for version in [PolicyVersion::V1, PolicyVersion::V1beta1] {
            match self.list_all(
                &[(version.api_version(), "MutatingAdmissionPolicyBinding")],
                None,
            ) {
                Err(error) if error.code() == Some(404) => {}
                other => return other.map(|_| Some(version)),
            }
        }
        Ok(None)
    }

    /// They tell whether `protect` still holds a workload. One who may not see them is taken at the ConfigMap's word.
    pub(super) fn add_policies(&self, facts: &mut Facts) {
        let list = |version: PolicyVersion| {
            self.list_all(
                &[(version.api_version(), "MutatingAdmissionPolicyBinding")],
                None,
            )
        };
        match self
            .policy_version()
            .and_then(|version| version.map(list).transpose())
        {
            Ok(bindings) => facts.objects.extend(bindings.into_iter().flatten()),
            Err(_) => facts
                .denied
                .push(("mutatingadmissionpolicybindings".into(), None)),
        }
    }
}
