//! Who is at the addresses that sidecars have refused.

use std::{collections::BTreeMap, net::IpAddr};

use serde_json::Value;

use crate::manifest::Object;

#[derive(Default)]
pub struct Peers {
    /// The endpoints of the Service `kubernetes`. Behind a tunnel, their calls come from its agent instead.
    pub api_servers: Vec<IpAddr>,
    /// The Pods at each address that could be looked up. Those on the host network share their node's.
    pub pods: BTreeMap<IpAddr, Vec<Value>>,
}

impl Peers {
    /// Whether no ordinary workload could have called from there. Every node runs the cluster's own agents.
    pub(crate) fn is_only_an_api_server(&self, address: IpAddr) -> bool {
        let is_infrastructure = |pod: &Value| {
            let mut owners = pod["metadata"]["ownerReferences"].items().iter();
            pod.namespace() == Some("kube-system")
                || owners.any(|owner| matches!(owner.kind(), "DaemonSet" | "Node"))
        };
        let pods = self.pods.get(&address);
        self.api_servers.contains(&address)
            && pods.is_some_and(|pods| pods.iter().all(is_infrastructure))
    }

    pub(crate) fn name(&self, address: IpAddr) -> Option<String> {
        if self.api_servers.contains(&address) {
            return Some("an API server's address".into());
        }
        match self.pods.get(&address)?.as_slice() {
            [] => None,
            [pod, ..] if pod["spec"]["hostNetwork"] == true => {
                Some(format!("Node {}", pod["spec"]["nodeName"].text()))
            }
            [pod, ..] => Some(pod.title()),
        }
    }

    pub(crate) fn describe(&self, address: IpAddr) -> String {
        match self.name(address) {
            Some(name) => format!("{address} ({name})"),
            None => address.to_string(),
        }
    }
}
