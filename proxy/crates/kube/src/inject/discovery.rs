//! Chooses the workloads to inject, from where the hooks lead and from what the flags and profiles say.

use std::{collections::BTreeSet, fmt};

use serde_json::Value;
use webhook_auth_proxy_config::Audience;

use super::{Options, Settings, target::Target};
use crate::{
    manifest::{CommandLine, Hook, Object, Pod, ServiceRef, WORKLOAD_KINDS},
    profile::Profile,
    resolve::{Backend, Confidence, Resolver, Unresolved, Workload, container_on},
};

/// Why the workloads to inject are not known.
#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error(
        "--workload {unknown}: the input has no Deployment, StatefulSet or DaemonSet of that name"
    )]
    UnknownWorkload { unknown: String },
    #[error(
        "{hook}: {why}. Add what is missing to the input, or leave this hook out with --skip {owner}"
    )]
    Hook {
        hook: String,
        why: DeadEnd,
        owner: String,
    },
    #[error("{workload}: {problem}")]
    Workload {
        workload: String,
        problem: Undecided,
    },
    #[error(
        "the input has no webhook to inject. Include its webhook configuration and Service, also when injecting again. For one that registers itself, describe it with --profile FILE"
    )]
    NoWebhook,
}

/// Which port or container of a workload to front is not known.
#[derive(Debug, thiserror::Error)]
pub enum Undecided {
    #[error(
        "it serves hooks on the ports {ports:?}, and a sidecar fronts one. Leave it out with --workload, or use a sidecar for each by hand"
    )]
    SeveralPorts { ports: BTreeSet<u16> },
    #[error("--container {name}: its containers are {names}")]
    UnknownContainer { name: String, names: String },
    #[error("any of {names} may be the one that listens on {port}. Name it with --container")]
    SeveralContainers { names: String, port: u16 },
}

/// Why a hook leads to nothing that can be injected.
#[derive(Debug)]
pub enum DeadEnd {
    Unresolved(Unresolved),
    Ambiguous(ServiceRef),
}

impl fmt::Display for DeadEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unresolved(Unresolved::UnclaimedOrigin(origin)) => write!(
                f,
                "its url {origin} names no Service, and no --profile claims it"
            ),
            Self::Unresolved(Unresolved::NoService(service)) => {
                write!(f, "its {service} is not in the input")
            }
            Self::Unresolved(Unresolved::ExternalName(service)) => {
                write!(f, "its {service} leads out of the cluster")
            }
            Self::Unresolved(Unresolved::NoPort(service)) => {
                write!(f, "its {service} has no port {}", service.port)
            }
            Self::Unresolved(Unresolved::NoWorkload(service)) => write!(
                f,
                "its {service} leads to no Deployment, StatefulSet or DaemonSet being injected"
            ),
            Self::Ambiguous(service) => write!(
                f,
                "its {service} selects several workloads, and none declares the port; --workload NAME picks one"
            ),
        }
    }
}

struct Candidate<'a> {
    pod: Pod<'a>,
    settings: Settings,

    /// Each with the pod's port that it leads to, if a Service tells that.
    hooks: Vec<(Hook<'a>, Option<u16>)>,
}

pub(super) fn discover<'a, 's>(
    objects: &[&'a Value],
    options: &Options,
    earlier: impl Fn(&Value) -> Option<&'s Settings>,
    notes: &mut Vec<String>,
) -> Result<Vec<Target<'a>>, DiscoveryError> {
    let candidate = |pod: Pod<'a>| {
        let settings = options.settings.over(earlier(pod.owner));
        Candidate {
            pod,

            settings,
            hooks: Vec::new(),
        }
    };
    let mut candidates: Vec<_> = Pod::all(objects, &WORKLOAD_KINDS)
        .into_iter()
        .map(candidate)
        .collect();
    if let Some(unknown) = options.workloads.iter().find(|name| {
        !candidates
            .iter()
            .any(|found| found.pod.owner.name() == *name)
    }) {
        return Err(DiscoveryError::UnknownWorkload {
            unknown: unknown.clone(),
        });
    }
    let skipped: BTreeSet<_> = candidates
        .iter()
        .map(|found| &found.settings)
        .chain([&options.settings])
        .flat_map(|all| all.skip.clone())
        .collect();
    candidates.retain(|found| {
        options.workloads.is_empty()
            || options
                .workloads
                .iter()
                .any(|name| name == found.pod.owner.name())
    });

    let resolver = Resolver::new(
        objects,
        candidates.iter().map(Candidate::workload).collect(),
    );
    for hook in Hook::all(objects) {
        let (title, owner) = (hook.title(), hook.owner.name());
        match follow(&hook, &resolver) {
            // A hook that reaches a sidecar needs its route, skipped or not.
            Ok(backends) => {
                for backend in backends {
                    candidates[backend.workload]
                        .hooks
                        .push((hook.clone(), backend.port));
                }
            }
            Err(why) if skipped.contains(owner) || !options.workloads.is_empty() => {
                notes.push(format!("risk: {title}: left as it is, since {why}"))
            }
            Err(why) => {
                return Err(DiscoveryError::Hook {
                    hook: title,
                    why,
                    owner: owner.to_owned(),
                });
            }
        }
    }

    let mut targets = Vec::new();
    for candidate in candidates {
        let title = candidate.pod.owner.title();
        targets.extend(candidate.into_target(objects).map_err(|problem| {
            DiscoveryError::Workload {
                workload: title,
                problem,
            }
        })?);
    }
    if targets.is_empty() {
        return Err(DiscoveryError::NoWebhook);
    }
    Ok(targets)
}

/// Only a certain backend is injected: a sidecar in front of nothing would break its pod.
fn follow(hook: &Hook<'_>, resolver: &Resolver<'_>) -> Result<Vec<Backend>, DeadEnd> {
    let mut backends = resolver.resolve(hook).map_err(DeadEnd::Unresolved)?;
    backends.retain(|backend| backend.confidence == Confidence::Certain);
    match &hook.service {
        Some(service) if backends.is_empty() => Err(DeadEnd::Ambiguous(service.clone())),
        _ => Ok(backends),
    }
}

impl<'a> Candidate<'a> {
    fn containers(&self) -> &'a [Value] {
        self.pod.spec["containers"].items()
    }

    fn profile_of(&self, container: &Value) -> Option<&Profile> {
        self.settings
            .profiles
            .iter()
            .chain(Profile::built_in())
            .find(|profile| profile.matches(container))
    }

    /// The port of a webhook that registers itself, and the origins that it does so under.
    fn registration(&self) -> Option<(u16, &[String])> {
        self.containers().iter().find_map(|container| {
            let registration = self.profile_of(container)?.registers_itself.as_ref()?;
            Some((
                registration
                    .port
                    .read(&CommandLine::of(container))?
                    .parse()
                    .ok()?,
                &registration.origins[..],
            ))
        })
    }

    fn workload(&self) -> Workload<'a> {
        let origins = self.registration().map_or(&[][..], |(_, origins)| origins);
        Workload {
            pod: self.pod,
            origins: origins.iter().map(|origin| Audience::new(origin)).collect(),
            // Any earlier injection has been undone.
            has_sidecar: false,
        }
    }

    fn into_target(self, objects: &[&'a Value]) -> Result<Option<Target<'a>>, Undecided> {
        let ports: BTreeSet<u16> = self
            .hooks
            .iter()
            .filter_map(|(_, port)| *port)
            .chain(self.registration().map(|(port, _)| port))
            .collect();
        let Some(&port) = ports.first() else {
            return Ok(None);
        };
        if ports.len() > 1 {
            return Err(Undecided::SeveralPorts { ports });
        }
        let container_index = self.webhook_container(port)?;
        let container = &self.containers()[container_index];
        let from_hooks = self
            .hooks
            .iter()
            .find_map(|(hook, _)| Some(hook.service.as_ref()?.namespace.clone()));
        Ok(Some(Target {
            pod: self.pod,
            container,
            container_index,
            command_line: CommandLine::of(container),
            port,
            ordinal: 1,
            taken_ports: BTreeSet::new(),
            namespace: self
                .pod
                .owner
                .namespace()
                .map(str::to_owned)
                .or(from_hooks)
                .or(self.settings.namespace.clone()),
            services: objects
                .iter()
                .copied()
                .filter(|object| self.pod.is_behind(object))
                .collect(),
            profile: self.profile_of(container).cloned().unwrap_or_default(),
            hooks: self.hooks.into_iter().map(|(hook, _)| hook).collect(),
            settings: self.settings,
        }))
    }

    fn webhook_container(&self, port: u16) -> Result<usize, Undecided> {
        let containers = self.containers();
        let names = containers
            .iter()
            .map(|container| container["name"].text())
            .collect::<Vec<_>>()
            .join(", ");
        if let Some(name) = &self.settings.container {
            let position = containers
                .iter()
                .position(|container| container["name"] == *name);
            return position.ok_or(Undecided::UnknownContainer {
                name: name.clone(),
                names,
            });
        }
        container_on(&self.pod, port, |container| {
            self.profile_of(container).is_some()
        })
        .ok_or(Undecided::SeveralContainers { names, port })
    }
}
