//! A sidecar as the facts show it, whether `inject` put it there or a person did.

use std::{path::Path, time::SystemTime};

use serde_json::Value;
use webhook_auth_proxy_config::{Config, Mode, UpstreamAddress};
use webhook_auth_proxy_status::Status;

use super::{Facts, report::RefusedCaller};
use crate::{
    manifest::{CommandLine, Hook, MountedFile, Object, Pod, find, mounted_file, selects},
    names::{CONTAINER, REDIRECT_CONTAINER},
};

const DEFAULT_ADMIN_PORT: u16 = 9790;

pub(super) struct Sidecar<'a> {
    pub pod: Pod<'a>,
    pub container: &'a Value,
    /// Among its pod's sidecars, of which there is one for each webhook port.
    position: usize,
    pub config_file: Option<MountedFile<'a>>,
    /// `None` when the file is not among the facts.
    pub config: Option<Result<Config, webhook_auth_proxy_config::Error>>,
    pub replicas: Vec<Replica<'a>>,
}

pub(super) struct Replica<'a> {
    pub pod: &'a Value,
    pub has_sidecar: bool,
    pub status: Option<&'a Status>,
}

fn containers_in<'a>(pod: &Pod<'a>) -> Vec<&'a Value> {
    let is_ours = |container: &Value| {
        container["name"].text().starts_with(CONTAINER)
            || container["image"].text().contains(CONTAINER)
    };
    let serves = |container: &Value| {
        ["command", "args"]
            .iter()
            .any(|list| container[list].items().contains(&"serve".into()))
    };
    pod.containers()
        .filter(|container| is_ours(container) && serves(container))
        .collect()
}

/// A pod's first sidecar goes by the title of the pod or workload alone.
fn title(owner: &Value, container: &Value, position: usize) -> String {
    match position {
        0 => owner.title(),
        _ => format!("{}, container {}", owner.title(), container["name"].text()),
    }
}

impl<'a> Sidecar<'a> {
    pub(super) fn all(workloads: &[Pod<'a>], facts: &'a Facts) -> Vec<Self> {
        let mut sidecars = Vec::new();
        for pod in workloads {
            for (position, container) in containers_in(pod).into_iter().enumerate() {
                sidecars.extend(Self::new(*pod, container, position, facts));
            }
        }
        sidecars
    }

    fn new(pod: Pod<'a>, container: &'a Value, position: usize, facts: &'a Facts) -> Option<Self> {
        let objects = facts.objects();
        let command_line = CommandLine::of(container);
        let path = Path::new(command_line.value("config")?);
        let config_file =
            mounted_file(&pod, container, path).filter(|file| file.kind == "ConfigMap");
        let text = config_file.as_ref().and_then(|file| {
            find(&objects, file.kind, pod.owner.namespace(), file.name)?["data"][&file.key].as_str()
        });
        let config = text.map(|text| Config::parse(text.as_bytes(), path.parent().unwrap_or(path)));

        let is_replica = |other: &Pod<'_>| {
            let is_running = other.owner["status"]["phase"] == "Running"
                && other.owner["metadata"]["deletionTimestamp"].is_null();
            is_running
                && other.owner.namespace() == pod.owner.namespace()
                && selects(&pod.owner["spec"]["selector"], other.labels)
        };
        let replicas = Pod::all(&objects, &["Pod"])
            .into_iter()
            .filter(is_replica)
            .map(|replica| Replica {
                pod: replica.owner,
                has_sidecar: containers_in(&replica).len() > position,
                status: facts
                    .statuses
                    .get(&title(replica.owner, container, position)),
            });
        Some(Self {
            pod,
            container,
            position,
            config_file,
            config,
            replicas: replicas.collect(),
        })
    }

    pub(super) fn title(&self) -> String {
        self.title_in(self.pod.owner)
    }

    /// `owner` is its workload, or one of the replicas.
    pub(super) fn title_in(&self, owner: &Value) -> String {
        title(owner, self.container, self.position)
    }

    pub(super) fn is_in(&self, pod: &Pod<'_>) -> bool {
        std::ptr::eq(self.pod.owner, pod.owner)
    }

    pub(super) fn is_first(&self) -> bool {
        self.position == 0
    }

    pub(super) fn has_siblings(&self) -> bool {
        containers_in(&self.pod).len() > 1
    }

    /// `name`, with the number that `inject` gave to this sidecar's container.
    fn numbered(&self, name: &str) -> String {
        let number = self.container["name"].text().strip_prefix(CONTAINER);
        match number.and_then(|number| number.strip_prefix('-')?.parse::<u16>().ok()) {
            Some(number) => format!("{name}-{number}"),
            None => name.to_owned(),
        }
    }

    pub(super) fn namespace(&self) -> Option<&'a str> {
        self.pod.owner.namespace()
    }

    pub(super) fn config(&self) -> Option<&Config> {
        self.config.as_ref()?.as_ref().ok()
    }

    /// Whether its file takes this API group's calls from the aggregator.
    pub(super) fn serves(&self, group: &str) -> bool {
        let aggregator = self.config().and_then(|config| config.aggregator.as_ref());
        aggregator.is_some_and(|aggregator| aggregator.group == group)
    }

    /// Each with its Pod's name.
    pub(super) fn statuses(&self) -> impl Iterator<Item = (&'a str, &'a Status)> {
        self.replicas
            .iter()
            .filter_map(|replica| Some((replica.pod.name(), replica.status?)))
    }

    /// What runs counts before what is written, and one observing replica is enough to let an impostor in.
    pub(super) fn mode(&self) -> Option<Mode> {
        let running = self
            .statuses()
            .filter_map(|(_, status)| status.mode.parse().ok());
        running
            .max_by_key(|mode| *mode == Mode::Observe)
            .or(self.config().map(|config| config.mode))
    }

    /// The callers that `enforce` refused, or would have, since `start`.
    pub(super) fn refused_callers(&self, start: SystemTime, facts: &Facts) -> Vec<RefusedCaller> {
        let mut callers = Vec::new();
        for (pod, status) in self.statuses() {
            for route in &status.routes {
                for latest in &route.would_refuse {
                    if latest.last_seen.0 >= start {
                        callers.push(RefusedCaller::new(pod, &route.route, latest, facts));
                    }
                }
            }
        }
        callers
    }

    /// As `/status` names it.
    pub(super) fn route_of(&self, hook: &Hook<'_>) -> Option<String> {
        Some(self.config()?.route_for_review(&hook.path)?.to_string())
    }

    pub(super) fn admin_port(&self) -> u16 {
        let configured = self
            .config()
            .and_then(|config| config.admin_listen.first())
            .map(|listen| listen.port());
        configured
            .or(self.pod.resolve(&self.numbered("auth-admin").into()))
            .unwrap_or(DEFAULT_ADMIN_PORT)
    }

    /// The webhook's own port in this pod.
    pub(super) fn upstream_port(&self) -> Option<u16> {
        match &self.config()?.upstream.address {
            address @ UpstreamAddress::Tcp { port, .. } if address.is_local() => Some(*port),
            _ => None,
        }
    }

    pub(super) fn has_redirect(&self) -> bool {
        self.has_beside_it(&self.numbered(REDIRECT_CONTAINER))
    }

    pub(super) fn has_beside_it(&self, name: &str) -> bool {
        self.pod
            .containers()
            .any(|container| container["name"] == name)
    }

    /// Whether calls to this port of the pod's address come to the sidecar. Without its file, they are taken to.
    pub(super) fn receives(&self, port: u16) -> bool {
        let listens = self
            .config()
            .is_none_or(|config| config.listen.iter().any(|listen| listen.port() == port));
        listens || (self.has_redirect() && self.upstream_port() == Some(port))
    }
}
