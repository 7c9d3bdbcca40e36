//! A workload's pod: its containers, ports and probes.

use serde_json::Value;

use super::packet_rules::PacketRules;
use crate::manifest::{CommandLine, Object};

pub(crate) const WORKLOAD_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

#[derive(Clone, Copy)]
pub(crate) struct Pod<'a> {
    /// The workload, or a Pod that has none.
    pub owner: &'a Value,
    pub labels: &'a Value,
    pub annotations: &'a Value,
    pub spec: &'a Value,
}

pub(crate) struct Probe<'a> {
    pub container: &'a str,
    pub port: u16,
    /// `None` for one that only connects.
    pub path: Option<String>,
}

pub(crate) fn declares(container: &Value, port: u16) -> bool {
    container["ports"]
        .items()
        .iter()
        .any(|entry| entry["containerPort"].port() == Some(port))
}

impl<'a> Pod<'a> {
    pub(crate) fn of(owner: &'a Value) -> Self {
        let template = if owner.kind() == "Pod" {
            owner
        } else {
            &owner["spec"]["template"]
        };
        Self {
            owner,
            labels: &template["metadata"]["labels"],
            annotations: &template["metadata"]["annotations"],
            spec: &template["spec"],
        }
    }

    /// The ordinary ones.
    pub(crate) fn main_containers(&self) -> &'a [Value] {
        self.spec["containers"].items()
    }

    pub(crate) fn packet_rules(&self) -> PacketRules {
        PacketRules::read(self.spec["initContainers"].items())
    }

    pub(crate) fn is_on_host_network(&self) -> bool {
        self.spec["hostNetwork"] == true
    }

    pub(crate) fn service_account(&self) -> &'a str {
        let names = ["serviceAccountName", "serviceAccount"].map(|key| self.spec[key].text());
        names
            .into_iter()
            .find(|name| !name.is_empty())
            .unwrap_or("default")
    }

    /// The name under which it calls an API server.
    pub(crate) fn user(&self, namespace: &str) -> String {
        format!(
            "system:serviceaccount:{namespace}:{}",
            self.service_account()
        )
    }

    /// Init containers too.
    pub(crate) fn containers(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.spec["containers"]
            .items()
            .iter()
            .chain(self.spec["initContainers"].items())
    }

    /// Whether any container declares the port or has it on its command line.
    pub(crate) fn mentions_port(&self, port: u16) -> bool {
        self.containers().any(|container| {
            declares(container, port) || CommandLine::of(container).mentions_port(port)
        })
    }

    /// A port given by number or by name.
    pub(crate) fn resolve(&self, port: &Value) -> Option<u16> {
        let mut declared = self
            .containers()
            .flat_map(|container| container["ports"].items());
        port.port().or_else(|| {
            declared.find(|entry| port.is_string() && entry["name"] == *port)?["containerPort"]
                .port()
        })
    }

    /// Where an entry in a Service's `ports` leads.
    pub(crate) fn target_of(&self, entry: &Value) -> Option<u16> {
        let target = &entry["targetPort"];
        self.resolve(if target.is_null() || *target == 0 || *target == "" {
            &entry["port"]
        } else {
            target
        })
    }

    /// What the kubelet sends to the pod's address: probes, and lifecycle hooks that look like them.
    pub(crate) fn probes(&self) -> Vec<Probe<'a>> {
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

/// The position in `containers` of the one that listens on `port`. The first clue that fits exactly one decides.
pub(crate) fn container_on(
    pod: &Pod<'_>,
    port: u16,
    has_profile: impl Fn(&Value) -> bool,
) -> Option<usize> {
    let containers = pod.main_containers();
    // A flag with a URL is for calling the port, as a proxy beside the webhook does.
    let has_port_flag = |container: &Value| {
        let flags = CommandLine::of(container).flags;
        flags
            .iter()
            .any(|flag| flag.port() == Some(port) && !flag.value.contains("://"))
    };
    let clues: [&dyn Fn(&Value) -> bool; 4] = [
        &|container| declares(container, port),
        &has_profile,
        &has_port_flag,
        &|_| true,
    ];
    for fits in clues {
        let fitting: Vec<_> = (0..containers.len())
            .filter(|&index| fits(&containers[index]))
            .collect();
        if let [only] = fitting[..] {
            return Some(only);
        }
    }
    None
}
