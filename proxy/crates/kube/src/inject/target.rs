//! Follows each hook to its Service, its workload and its container.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Options, Settings};
use crate::manifest::{CommandLine, Hook, Object, Pod, WORKLOAD_KINDS, declares};
use crate::profile::Profile;

/// A workload to inject, with all that is known about its webhook.
pub(super) struct Target<'a> {
    pub pod: Pod<'a>,
    /// The webhook's container, and its position in `containers`.
    pub container: &'a Value,
    pub container_index: usize,
    pub command_line: CommandLine<'a>,
    pub port: u16,
    pub namespace: Option<String>,
    pub hooks: Vec<Hook<'a>>,
    pub services: Vec<&'a Value>,
    pub profile: Profile,
    pub settings: Settings,
}

struct Candidate<'a> {
    pod: Pod<'a>,
    settings: Settings,

    /// Each with the pod's port that it leads to.
    hooks: Vec<(Hook<'a>, u16)>,
}

pub(super) fn discover<'a, 's>(
    objects: &[&'a Value],
    options: &Options,
    earlier: impl Fn(&Value) -> Option<&'s Settings>,
    notes: &mut Vec<String>,
) -> Result<Vec<Target<'a>>, String> {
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
        return Err(format!(
            "--workload {unknown}: the input has no Deployment, StatefulSet or DaemonSet of that name"
        ));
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

    for hook in Hook::all(objects) {
        let (title, owner) = (hook.title(), hook.owner.name());
        match follow(&hook, objects, &candidates) {
            // A hook that reaches a sidecar needs its route, skipped or not.
            Ok(reached) => reached
                .into_iter()
                .for_each(|(index, port)| candidates[index].hooks.push((hook.clone(), port))),
            Err(why) if skipped.contains(owner) || !options.workloads.is_empty() => {
                notes.push(format!("risk: {title}: left as it is, since {why}"))
            }
            Err(why) => {
                return Err(format!(
                    "{title}: {why}. Add what is missing to the input, or leave this hook out with --skip {owner}"
                ));
            }
        }
    }

    let mut targets = Vec::new();
    for candidate in candidates {
        let title = candidate.pod.owner.title();
        targets.extend(
            candidate
                .into_target(objects)
                .map_err(|problem| format!("{title}: {problem}"))?,
        );
    }
    if targets.is_empty() {
        let fix = "Include its webhook configuration and Service, also when injecting again. For one that registers itself, describe it with --profile FILE";
        return Err(format!("the input has no webhook to inject. {fix}"));
    }
    Ok(targets)
}

/// The candidates that serve a hook, each with its port.
fn follow(
    hook: &Hook<'_>,
    objects: &[&Value],
    candidates: &[Candidate<'_>],
) -> Result<Vec<(usize, u16)>, String> {
    let Some(reference) = &hook.service else {
        let by_profile = candidates
            .iter()
            .enumerate()
            .filter_map(|(index, found)| Some((index, found.port_for_origin(&hook.origin)?)));
        let reached: Vec<_> = by_profile.collect();
        return if reached.is_empty() {
            Err(format!(
                "its url {} names no Service, and no --profile claims it",
                hook.origin
            ))
        } else {
            Ok(reached)
        };
    };
    let name = format!("Service {}/{}", reference.namespace, reference.name);
    let service = reference
        .find(objects)
        .ok_or_else(|| format!("its {name} is not in the input"))?;
    let entry = reference
        .port_of(service)
        .ok_or_else(|| format!("its {name} has no port {}", reference.port))?;
    let selected = candidates.iter().enumerate().filter(|(_, found)| {
        found.pod.is_behind(service) && found.pod.owner.may_be_in(Some(&reference.namespace))
    });
    let mut reached: Vec<_> = selected
        .filter_map(|(index, found)| Some((index, found.pod.target_of(entry)?)))
        .collect();
    if reached.len() > 1 {
        // A loose selector also takes in workloads that do not listen on the port.
        reached.retain(|&(index, port)| candidates[index].pod.mentions_port(port));
        if reached.is_empty() {
            return Err(format!(
                "its {name} selects several workloads, and none declares the port; --workload NAME picks one"
            ));
        }
    }
    if reached.is_empty() {
        Err(format!(
            "its {name} leads to no Deployment, StatefulSet or DaemonSet being injected"
        ))
    } else {
        Ok(reached)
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

    fn port_for_origin(&self, origin: &str) -> Option<u16> {
        let (port, origins) = self.registration()?;
        origins
            .iter()
            .any(|own| own.trim_end_matches('/') == origin)
            .then_some(port)
    }

    fn into_target(self, objects: &[&'a Value]) -> Result<Option<Target<'a>>, String> {
        let ports: BTreeSet<u16> = self
            .hooks
            .iter()
            .map(|(_, port)| *port)
            .chain(self.registration().map(|(port, _)| port))
            .collect();
        let Some(&port) = ports.first() else {
            return Ok(None);
        };
        if ports.len() > 1 {
            return Err(format!(
                "it serves hooks on the ports {ports:?}, and a sidecar fronts one. Leave it out with --workload, or use a sidecar for each by hand"
            ));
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

    /// The first clue that points at exactly one container decides.
    fn webhook_container(&self, port: u16) -> Result<usize, String> {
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
            return position.ok_or(format!("--container {name}: its containers are {names}"));
        }
        let clues: [&dyn Fn(&Value) -> bool; 4] = [
            &|container| declares(container, port),
            &|container| self.profile_of(container).is_some(),
            &|container| {
                CommandLine::of(container)
                    .flags
                    .iter()
                    .any(|flag| flag.port() == Some(port) && !flag.value.contains("://"))
            },
            &|_| true,
        ];
        let only_match = |clue: &dyn Fn(&Value) -> bool| match containers
            .iter()
            .enumerate()
            .filter(|(_, container)| clue(container))
            .collect::<Vec<_>>()[..]
        {
            [(index, _)] => Some(index),
            _ => None,
        };
        clues.into_iter().find_map(only_match).ok_or(format!(
            "any of {names} may be the one that listens on {port}. Name it with --container"
        ))
    }
}

impl Target<'_> {
    /// Each Service and each of its ports that leads to the webhook.
    pub(super) fn service_ports(&self) -> impl Iterator<Item = (&Value, &Value)> {
        let all = self.services.iter().flat_map(|service| {
            service["spec"]["ports"]
                .items()
                .iter()
                .map(move |entry| (*service, entry))
        });
        all.filter(|(_, entry)| self.pod.target_of(entry) == Some(self.port))
    }

    pub(super) fn origins(&self) -> Result<Vec<String>, String> {
        let mut origins: BTreeSet<_> = self.hooks.iter().map(|hook| hook.origin.clone()).collect();
        origins.extend(
            self.profile
                .registers_itself
                .iter()
                .flat_map(|registration| registration.origins.clone()),
        );
        // A profile's routes are for hooks that are not in the input, and those may use any of the Services.
        for (service, entry) in self
            .service_ports()
            .filter(|_| !self.profile.routes.is_empty())
        {
            let namespace = service.namespace().or(self.namespace.as_deref());
            let namespace = namespace.ok_or(
                "nothing in the input tells its namespace, which is part of the audience. Add --namespace",
            )?;
            origins.insert(format!(
                "https://{}.{namespace}.svc:{}",
                service.name(),
                entry["port"]
            ));
        }
        Ok(origins.into_iter().collect())
    }
}
