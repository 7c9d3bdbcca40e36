//! A workload's pod: its containers, ports and probes.

use serde_json::Value;

use super::{CommandLine, Object, selector::has_all};

pub const WORKLOAD_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

#[derive(Clone, Copy)]
pub struct Pod<'a> {
    /// The workload, or the Pod itself.
    pub owner: &'a Value,
    pub labels: &'a Value,
    pub spec: &'a Value,
}

pub struct Probe<'a> {
    pub container: &'a str,
    pub port: u16,
    /// `None` for one that only connects.
    pub path: Option<String>,
}

pub fn declares(container: &Value, port: u16) -> bool {
    container["ports"]
        .items()
        .iter()
        .any(|entry| entry["containerPort"].port() == Some(port))
}

impl<'a> Pod<'a> {
    pub fn of(owner: &'a Value) -> Self {
        let template = if owner.kind() == "Pod" {
            owner
        } else {
            &owner["spec"]["template"]
        };
        Self {
            owner,
            labels: &template["metadata"]["labels"],
            spec: &template["spec"],
        }
    }

    pub fn all(objects: &[&'a Value], kinds: &[&str]) -> Vec<Self> {
        objects
            .iter()
            .copied()
            .filter(|object| kinds.contains(&object.kind()))
            .map(Self::of)
            .collect()
    }

    /// Of any kind, such as Argo's Rollout.
    pub fn templates(objects: &[&'a Value]) -> Vec<Self> {
        let all = objects
            .iter()
            .copied()
            .filter(|object| object.kind() != "Pod")
            .map(Self::of);
        all.filter(|pod| pod.spec.is_object()).collect()
    }

    pub fn is_behind(&self, service: &Value) -> bool {
        let selector = &service["spec"]["selector"];
        let has_selector = selector
            .as_object()
            .is_some_and(|selector| !selector.is_empty());
        service.kind() == "Service"
            && has_selector
            && self.owner.may_be_in(service.namespace())
            && has_all(selector, self.labels)
    }

    pub fn annotations(&self) -> &'a Value {
        match self.owner.kind() {
            "Pod" => &self.owner["metadata"]["annotations"],
            _ => &self.owner["spec"]["template"]["metadata"]["annotations"],
        }
    }

    pub fn is_on_host_network(&self) -> bool {
        self.spec["hostNetwork"] == true
    }

    pub fn service_account(&self) -> &'a str {
        let names = ["serviceAccountName", "serviceAccount"].map(|key| self.spec[key].text());
        names
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or("default")
    }

    /// Init containers too.
    pub fn containers(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.spec["containers"]
            .items()
            .iter()
            .chain(self.spec["initContainers"].items())
    }

    /// Whether any container declares the port or has it on its command line.
    pub fn mentions_port(&self, port: u16) -> bool {
        self.containers().any(|container| {
            declares(container, port) || CommandLine::of(container).mentions_port(port)
        })
    }

    /// A port given by number or by name.
    pub fn resolve(&self, port: &Value) -> Option<u16> {
        let mut declared = self
            .containers()
            .flat_map(|container| container["ports"].items());
        port.port().or_else(|| {
            declared.find(|entry| port.is_string() && entry["name"] == *port)?["containerPort"]
                .port()
        })
    }

    /// Where an entry in a Service's `ports` leads.
    pub fn target_of(&self, entry: &Value) -> Option<u16> {
        let target = &entry["targetPort"];
        self.resolve(if target.is_null() || *target == 0 || *target == "" {
            &entry["port"]
        } else {
            target
        })
    }

    /// What the kubelet sends to the pod's address: probes, and lifecycle hooks that look like them.
    pub fn probes(&self) -> Vec<Probe<'a>> {
        let of = |container: &'a Value| {
            let probes =
                ["startupProbe", "livenessProbe", "readinessProbe"].map(|key| &container[key]);
            let hooks = ["postStart", "preStop"].map(|key| &container["lifecycle"][key]);
            probes.into_iter().chain(hooks).filter_map(|handler| {
                let action = handler
                    .get("httpGet")
                    .or(handler.get("tcpSocket"))
                    .filter(|action| action["host"].text().is_empty())?;
                let path = action["path"]
                    .text()
                    .split('?')
                    .next()
                    .unwrap_or_default()
                    .trim_start_matches('/');
                Some(Probe {
                    container: container["name"].text(),
                    port: self.resolve(&action["port"])?,
                    path: handler.get("httpGet").map(|_| format!("/{path}")),
                })
            })
        };
        self.containers().flat_map(of).collect()
    }
}
