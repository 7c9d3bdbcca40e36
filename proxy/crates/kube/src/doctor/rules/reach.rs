//! Whether a hook's calls come to a sidecar.

use super::INJECT;
use crate::{
    doctor::{
        Facts,
        report::{Finding, Kind, State},
        sidecar::Sidecar,
    },
    manifest::{Hook, Object, Pod},
    resolve::{Resolver, Unresolved, Workload},
};

/// Where a hook's calls end up.
pub(crate) enum Reach<'a> {
    Backends(Vec<Backend<'a>>),
    /// Nothing that could hold a sidecar was found. The text says how far the trail went.
    Lost(String),
    /// The cluster has no such Service or port, so every call fails.
    Missing(String),
    Denied,
}

pub(crate) struct Backend<'a> {
    pod: Pod<'a>,
    /// `None` for a hook with a `url`, which reaches the pod in some way of its own.
    port: Option<u16>,
    sidecar: Option<&'a Sidecar<'a>>,
}

impl<'a> Reach<'a> {
    /// One for each hook. A backend that is only possible counts too, so that `protected` is never a guess.
    pub(crate) fn of_each(
        hooks: &[Hook<'_>],
        facts: &Facts,
        pods: &[Pod<'a>],
        sidecars: &'a [Sidecar<'a>],
    ) -> Vec<Self> {
        let sidecar_in = |pod: &Pod<'_>| {
            sidecars
                .iter()
                .find(|sidecar| std::ptr::eq(sidecar.pod.owner, pod.owner))
        };
        let mut workloads = Vec::new();
        for pod in pods {
            let sidecar = sidecar_in(pod);
            let config = sidecar.and_then(Sidecar::config);
            workloads.push(Workload {
                pod: *pod,
                origins: config
                    .map(|config| config.origins.clone())
                    .unwrap_or_default(),
                has_sidecar: sidecar.is_some(),
            });
        }
        let objects = facts.objects();
        let resolver = Resolver::new(&objects, workloads);

        let reach = |hook: &Hook<'_>| {
            if is_hidden(hook, facts) {
                return Self::Denied;
            }
            let found = match resolver.resolve(hook) {
                Ok(found) => found,
                Err(why) => return Self::unresolved(why, facts),
            };
            let mut backends = Vec::new();
            for backend in found {
                let pod = pods[backend.workload];
                backends.push(Backend {
                    pod,
                    port: backend.port,
                    sidecar: sidecar_in(&pod),
                });
            }
            Self::Backends(backends)
        };
        hooks.iter().map(reach).collect()
    }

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
                Self::Lost(format!("its {service} leads out of the cluster"))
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
        self.backends().iter().filter_map(|backend| {
            backend
                .sidecar
                .filter(|sidecar| backend.port.is_none_or(|port| sidecar.receives(port)))
        })
    }

    pub(crate) fn includes(&self, sidecar: &Sidecar<'_>) -> bool {
        self.sidecars()
            .any(|own| std::ptr::eq(own.pod.owner, sidecar.pod.owner))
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
            _ if hook.binding.is_none() => Vec::new(),
            Self::Lost(why) => vec![unprotected(
                Kind::NoSidecar,
                why.clone(),
                "Run doctor where that webhook runs, or add its manifests.",
            )],
            Self::Backends(backends) => backends.iter().filter_map(about).collect(),
        })
    }
}

/// Whether the user may not list what is behind the hook.
fn is_hidden(hook: &Hook<'_>, facts: &Facts) -> bool {
    let Some(service) = &hook.service else {
        return false;
    };
    let namespace = Some(service.namespace.as_str());
    !facts.could_list("services", namespace) || !facts.could_list("deployments", namespace)
}
