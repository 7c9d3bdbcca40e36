//! Whether a hook's calls come to a sidecar.

use serde_json::Value;
use webhook_auth_proxy_config::Audience;

use super::INJECT;
use crate::{
    doctor::{
        Facts,
        api_service::{ApiService, named_service},
        report::{Finding, Kind, State},
        sidecar::Sidecar,
    },
    manifest::{Hook, Object, Pod, ServiceRef},
    resolve::{self, Resolver, Unresolved, Workload},
};

/// Where a hook's calls end up.
pub(crate) enum Reach<'a> {
    Backends(Vec<Backend<'a>>),
    /// Nothing that could hold a sidecar was found. The text says how far the trail went.
    Lost(String),
    /// The Service is an ExternalName.
    Outside(String),
    /// The cluster has no such Service or port, so every call fails.
    Missing(String),
    /// The hook goes through the aggregator, which does not know its group.
    NoApiService(String),
    Denied,
}

pub(crate) struct Backend<'a> {
    pod: Pod<'a>,
    /// `None` for a hook with a `url`, which reaches the pod in some way of its own.
    port: Option<u16>,
    /// The one that gets the calls, or else any of the pod's.
    sidecar: Option<&'a Sidecar<'a>>,
}

/// Follows hooks and Services. A backend that is only possible counts too, so that `protected` is never a guess.
pub(crate) struct Tracer<'a> {
    facts: &'a Facts,
    resolver: Resolver<'a>,
    /// In the resolver's order.
    workloads: Vec<(Pod<'a>, Vec<&'a Sidecar<'a>>)>,
}

impl<'a> Tracer<'a> {
    pub(crate) fn new(
        facts: &'a Facts,
        objects: &'a [&'a Value],
        pods: &[Pod<'a>],
        sidecars: &'a [Sidecar<'a>],
    ) -> Self {
        let with_sidecars = |pod: &Pod<'a>| {
            let own = sidecars.iter().filter(|sidecar| sidecar.is_in(pod));
            (*pod, own.collect::<Vec<_>>())
        };
        let workloads: Vec<_> = pods.iter().map(with_sidecars).collect();
        let described = workloads.iter().map(|(pod, sidecars)| Workload {
            pod: *pod,
            origins: sidecars
                .iter()
                .filter_map(|sidecar| sidecar.config())
                .flat_map(|config| config.origins.clone())
                .collect(),
            has_sidecar: !sidecars.is_empty(),
        });
        Self {
            facts,
            resolver: Resolver::new(objects, described.collect()),
            workloads,
        }
    }

    pub(crate) fn hook(&self, hook: &Hook<'_>) -> Reach<'a> {
        if let Some((group, _)) = hook.aggregated_path()
            && ApiService::of_group(group, self.facts).is_none()
        {
            return self.without_api_service(group);
        }
        match &hook.service {
            Some(service) => self.service(service),
            None => self.reach(self.resolver.resolve(hook), Some(&hook.origin)),
        }
    }

    pub(crate) fn service(&self, service: &ServiceRef) -> Reach<'a> {
        let may_list = |resource| self.facts.could_list(resource, Some(&service.namespace));
        if !may_list("services") || !may_list("deployments") {
            return Reach::Denied;
        }
        self.reach(self.resolver.behind_service(service), None)
    }

    fn without_api_service(&self, group: &str) -> Reach<'a> {
        let why = format!("it goes through APIService v1.{group}, which was not found");
        if !self.facts.could_list("apiservices", None) {
            Reach::Denied
        } else if self.facts.is_live || named_service(group).is_some() {
            Reach::NoApiService(why)
        } else {
            Reach::Lost(why)
        }
    }

    /// `origin` is that of a hook with a `url`.
    fn reach(
        &self,
        found: Result<Vec<resolve::Backend>, Unresolved>,
        origin: Option<&str>,
    ) -> Reach<'a> {
        let origin = origin.map(Audience::new);
        let backend = |found: &resolve::Backend| {
            let (pod, sidecars) = &self.workloads[found.workload];
            let is_called = |sidecar: &&&Sidecar<'_>| {
                sidecar.config().is_some_and(|config| match found.port {
                    Some(port) => sidecar.receives(port),
                    None => origin
                        .as_ref()
                        .is_some_and(|own| config.origins.contains(own)),
                })
            };
            let may_be_called = || sidecars.iter().find(|sidecar| sidecar.config().is_none());
            let sidecar = sidecars.iter().find(is_called).or_else(may_be_called);
            Backend {
                pod: *pod,
                port: found.port,
                sidecar: sidecar.or(sidecars.first()).copied(),
            }
        };
        match found {
            Ok(found) => Reach::Backends(found.iter().map(backend).collect()),
            Err(why) => Reach::unresolved(why, self.facts),
        }
    }
}

impl<'a> Backend<'a> {
    /// Its sidecar, if the calls come to that.
    fn receiver(&self) -> Option<&'a Sidecar<'a>> {
        self.sidecar
            .filter(|sidecar| self.port.is_none_or(|port| sidecar.receives(port)))
    }
}

impl<'a> Reach<'a> {
    fn unresolved(why: Unresolved, facts: &Facts) -> Self {
        match why {
            Unresolved::UnclaimedOrigin(origin) => Self::Lost(format!(
                "no sidecar was seen that has the origin of its url, {origin}"
            )),
            Unresolved::NoService(service) if facts.is_live => {
                Self::Missing(format!("its {service} does not exist"))
            }
            Unresolved::NoService(service) => {
                Self::Lost(format!("its {service} is not in the manifests"))
            }
            Unresolved::ExternalName(service) => {
                Self::Outside(format!("its {service} leads out of the cluster"))
            }
            Unresolved::NoPort(service) => {
                Self::Missing(format!("its {service} has no port {}", service.port))
            }
            Unresolved::NoWorkload(service) => Self::Lost(format!(
                "its {service} leads to no Deployment, StatefulSet or DaemonSet that was seen"
            )),
        }
    }

    fn backends(&self) -> &[Backend<'a>] {
        if let Self::Backends(backends) = self {
            backends
        } else {
            &[]
        }
    }

    pub(crate) fn workloads(&self) -> Vec<String> {
        self.backends()
            .iter()
            .map(|backend| backend.pod.owner.title())
            .collect()
    }

    pub(crate) fn sidecars(&self) -> impl Iterator<Item = &'a Sidecar<'a>> {
        self.backends().iter().filter_map(Backend::receiver)
    }

    /// The workloads in which the calls come to no sidecar.
    pub(crate) fn without_sidecar(&self) -> impl Iterator<Item = String> {
        let bare = self
            .backends()
            .iter()
            .filter(|backend| backend.receiver().is_none());
        bare.map(|backend| backend.pod.owner.title())
    }

    pub(crate) fn includes(&self, sidecar: &Sidecar<'_>) -> bool {
        self.sidecars()
            .any(|own| std::ptr::eq(own.container, sidecar.container))
    }

    pub(super) fn findings(&self, hook: &Hook<'_>) -> Option<Vec<Finding>> {
        let unprotected = |kind, message: String, fix: &str| {
            Finding::new(kind, hook.title(), message, fix).making(State::Unprotected)
        };
        let about = |backend: &Backend<'_>| match (backend.sidecar, backend.port) {
            (None, _) => Some(unprotected(
                Kind::NoSidecar,
                format!(
                    "{} has no sidecar, so any pod can call it",
                    backend.pod.owner.title()
                ),
                INJECT,
            )),
            (Some(sidecar), Some(port)) if !sidecar.receives(port) => {
                let message = format!(
                    "its Service leads to port {port} of {}, where the sidecar does not listen",
                    sidecar.title()
                );
                Some(unprotected(
                    Kind::ServiceSkipsSidecar,
                    message,
                    "Point the Service's targetPort at the sidecar's `listen` port.",
                ))
            }
            _ => None,
        };
        Some(match self {
            Self::Denied => return None,
            Self::Missing(why) => {
                let fix =
                    "Install the webhook again, or delete a configuration that was left behind.";
                vec![Finding::new(Kind::NoBackend, hook.title(), why, fix).making(State::Broken)]
            }
            Self::NoApiService(why) => {
                let fix = "Apply the APIService that `inject --aggregator` writes, or point the hook back at the webhook's own Service.";
                vec![Finding::new(Kind::NoApiService, hook.title(), why, fix).making(State::Broken)]
            }
            _ if hook.binding.is_none() => Vec::new(),
            Self::Lost(why) | Self::Outside(why) => vec![unprotected(
                Kind::NoSidecar,
                why.clone(),
                "Run doctor where that webhook runs, or add its manifests.",
            )],
            Self::Backends(backends) => backends.iter().filter_map(about).collect(),
        })
    }
}
