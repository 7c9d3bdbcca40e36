//! The APIService, and the rights that the sidecar needs for it.

use serde_json::{Value, json};
use webhook_auth_proxy_config::{Aggregator, Binding};

use super::{service::Service, trust::Trust};
use crate::{
    inject::{Notes, edit::merge},
    manifest::{Object, Pod},
    names::{CONTAINER, GENERATED_FOR},
};

const RBAC: &str = "rbac.authorization.k8s.io";
/// Built in, and reads only the ConfigMap with the front-proxy CA.
const READER_ROLE: &str = "extension-apiserver-authentication-reader";
/// It orders groups in discovery, where this one has nothing to show.
const PRIORITY: u32 = 100;

/// The workload that objects outside its namespace are generated for.
pub(super) struct Owner<'a> {
    pub workload: Pod<'a>,
    pub namespace: &'a str,
}

impl Owner<'_> {
    pub(super) fn object(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        content: &Value,
    ) -> Value {
        let owner = format!("{}/{}", self.namespace, self.workload.owner.name());
        let metadata = json!({"name": name, "annotations": {GENERATED_FOR: owner}});
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        merge(&mut object, content);
        object
    }

    pub(super) fn api_service(
        &self,
        aggregator: &Aggregator,
        service: &Service,
        trust: &Trust,
        notes: &mut Notes,
    ) -> Value {
        let spec = json!({
            "group": aggregator.group,
            "version": "v1",
            "groupPriorityMinimum": PRIORITY,
            "versionPriority": PRIORITY,
            "service": {"name": service.name, "namespace": service.namespace, "port": service.port},
        });
        let name = format!("v1.{}", aggregator.group);
        let mut object = self.object(
            "apiregistration.k8s.io/v1",
            "APIService",
            &name,
            &json!({"spec": spec}),
        );
        // A bundle that is written at run time stays out, or each apply would reset it.
        let how = if let Some(source) = &aggregator.ca_bundle_from {
            format!(
                "which the sidecar keeps in step with that of {}",
                source.name
            )
        } else if trust.injector_annotations.is_empty() {
            merge(&mut object, &json!({"spec": {"caBundle": trust.bundle}}));
            "copied from the hooks".to_owned()
        } else {
            merge(
                &mut object,
                &json!({"metadata": {"annotations": trust.injector_annotations}}),
            );
            "which the hooks' own injector fills in".to_owned()
        };
        notes.change(format_args!(
            "adds {}, with a caBundle {how}",
            object.title()
        ));
        object
    }

    pub(super) fn rights(&self, aggregator: &Aggregator, notes: &mut Notes) -> Vec<Value> {
        // Neither part can hold a colon, so no two workloads share this name.
        let name = format!(
            "{CONTAINER}:{}:{}",
            self.namespace,
            self.workload.owner.name()
        );
        let account = self.workload.service_account();
        let rbac =
            |kind: &str, content: &Value| self.object(&format!("{RBAC}/v1"), kind, &name, content);
        let binding_to = |kind: &str, role: &str| {
            json!({
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": role},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.namespace}],
            })
        };

        let mut objects = Vec::new();
        if aggregator.front_proxy.is_none() {
            let mut binding = rbac("RoleBinding", &binding_to("Role", READER_ROLE));
            merge(
                &mut binding,
                &json!({"metadata": {"namespace": "kube-system"}}),
            );
            notes.change(format_args!(
                "adds {}, so that service account {account} can read the front-proxy CA",
                binding.title()
            ));
            objects.push(binding);
        }
        if let Some(source) = &aggregator.ca_bundle_from {
            let (group, resource) = match source.binding {
                Some(Binding::Validating) => (
                    "admissionregistration.k8s.io",
                    "validatingwebhookconfigurations",
                ),
                Some(Binding::Mutating) => (
                    "admissionregistration.k8s.io",
                    "mutatingwebhookconfigurations",
                ),
                None => ("apiextensions.k8s.io", "customresourcedefinitions"),
            };
            let rules = json!([
                {"apiGroups": [group], "resources": [resource], "resourceNames": [source.name], "verbs": ["get", "watch"]},
                {
                    "apiGroups": ["apiregistration.k8s.io"],
                    "resources": ["apiservices"],
                    "resourceNames": [format!("v1.{}", aggregator.group)],
                    "verbs": ["get", "watch", "patch"],
                },
            ]);
            objects.push(rbac("ClusterRole", &json!({"rules": rules})));
            objects.push(rbac(
                "ClusterRoleBinding",
                &binding_to("ClusterRole", &name),
            ));
            notes.change(format_args!(
                "adds ClusterRole {name} and its binding, so that service account {account} can read {} and patch its own APIService",
                source.name
            ));
            if account == "default" {
                notes.risk("every pod of the service account `default` in its namespace can patch that APIService; give the webhook its own");
            }
        }
        objects
    }
}
