//! Whether calls reach the sidecar, and whether they can go around it.

use webhook_auth_proxy_config::{Audience, UpstreamAddress, is_loopback};

use super::INJECT;
use crate::{
    doctor::{
        Facts,
        report::{Finding, Kind, State},
        sidecar::Sidecar,
    },
    manifest::{CommandLine, Flag, Hook, Object, Pod, admits_port, policies_for},
};
use webhook_auth_proxy_auth::status::Bypass;

/// A flag with any other word in it, such as `--redis-host`, is about something else.
const OWN_ADDRESS_WORDS: [&str; 12] = [
    "addr",
    "address",
    "admission",
    "bind",
    "host",
    "https",
    "ip",
    "listen",
    "secure",
    "server",
    "tls",
    "webhook",
];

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
    pub(crate) fn of(
        hook: &Hook<'_>,
        facts: &Facts,
        workloads: &[Pod<'a>],
        sidecars: &'a [Sidecar<'a>],
    ) -> Self {
        let Some(reference) = &hook.service else {
            let claims = |sidecar: &&Sidecar<'_>| {
                sidecar
                    .config()
                    .is_some_and(|config| config.origins.contains(&Audience::new(&hook.origin)))
            };
            let backends = sidecars.iter().filter(claims).map(|sidecar| Backend {
                pod: sidecar.pod,
                port: None,
                sidecar: Some(sidecar),
            });
            return Self::or_lost(
                backends.collect(),
                format!(
                    "no sidecar was seen that has the origin of its url, {}",
                    hook.origin
                ),
            );
        };
        let (namespace, name) = (
            Some(reference.namespace.as_str()),
            format!("Service {}/{}", reference.namespace, reference.name),
        );
        if !["services", "deployments"]
            .iter()
            .all(|resource| facts.could_list(resource, namespace))
        {
            return Self::Denied;
        }
        let service = match reference.find(&facts.objects()) {
            Some(service) if service["spec"]["type"] == "ExternalName" => {
                return Self::Lost(format!("its {name} leads out of the cluster"));
            }
            Some(service) => service,
            None if facts.is_live => return Self::Missing(format!("its {name} does not exist")),
            None => return Self::Lost(format!("its {name} is not in the manifests")),
        };
        let Some(entry) = reference.port_of(service) else {
            return Self::Missing(format!("its {name} has no port {}", reference.port));
        };
        let backends = workloads
            .iter()
            .filter(|pod| pod.is_behind(service))
            .filter_map(|pod| {
                let sidecar = sidecars
                    .iter()
                    .find(|sidecar| std::ptr::eq(sidecar.pod.owner, pod.owner));
                Some(Backend {
                    pod: *pod,
                    port: Some(pod.target_of(entry)?),
                    sidecar,
                })
            });
        let mut backends: Vec<_> = backends.collect();
        // A loose selector also takes in workloads that do not listen on the port.
        let listens = |backend: &&Backend<'_>| {
            backend.sidecar.is_some()
                || backend
                    .port
                    .is_some_and(|port| backend.pod.mentions_port(port))
        };
        let image = |backend: &Backend<'a>| &backend.pod.spec["containers"][0]["image"];
        let images: Vec<_> = backends.iter().filter(listens).map(image).collect();
        backends.retain(|backend| images.is_empty() || images.contains(&image(backend)));
        Self::or_lost(
            backends,
            format!("its {name} leads to no Deployment, StatefulSet or DaemonSet that was seen"),
        )
    }

    fn or_lost(backends: Vec<Backend<'a>>, otherwise: String) -> Self {
        if backends.is_empty() {
            Self::Lost(otherwise)
        } else {
            Self::Backends(backends)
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

pub(super) fn bypass(sidecar: &Sidecar<'_>, facts: &Facts) -> Option<Finding> {
    let seen = |state| sidecar.statuses().any(|(_, status)| status.bypass == state);
    let is_exposed = seen(Bypass::Open)
        || seen(Bypass::Guarded)
        || (!seen(Bypass::Closed) && !is_private_by_its_manifest(sidecar));
    let objects = facts.objects();
    let policies = policies_for(&objects, &sidecar.pod, "Ingress");
    let is_closed_by_policy = |port| {
        !policies.is_empty()
            && !policies
                .iter()
                .any(|policy| admits_port(policy, &sidecar.pod, port))
    };
    let is_guarded =
        sidecar.has_redirect() || sidecar.upstream_port().is_some_and(is_closed_by_policy);
    let may_be_guarded =
        seen(Bypass::Guarded) && !facts.could_list("networkpolicies", sidecar.namespace());
    if !is_exposed || ((is_guarded || may_be_guarded) && !sidecar.pod.is_on_host_network()) {
        return None;
    }
    let place = sidecar
        .upstream_port()
        .map_or("at its own address".into(), |port| {
            format!("on port {port} of the pod")
        });
    let message = format!(
        "the webhook can be reached {place}, around the sidecar, by a caller that forges the identity headers"
    );
    let fix =
        "Bind it to 127.0.0.1, or inject again with --close-bypass redirect or network-policy.";
    Some(Finding::new(Kind::BypassOpen, sidecar.title(), message, fix).making(State::Unprotected))
}

fn is_private_by_its_manifest(sidecar: &Sidecar<'_>) -> bool {
    let Some(config) = sidecar.config() else {
        return true;
    };
    let Some(port) = sidecar.upstream_port() else {
        return matches!(config.upstream.address, UpstreamAddress::Unix(_));
    };
    let others = sidecar
        .pod
        .containers()
        .filter(|container| !std::ptr::eq(*container, sidecar.container));
    let flags: Vec<_> = others
        .flat_map(|container| CommandLine::of(container).flags)
        .collect();
    let binds_loopback = |flag: &Flag<'_>| {
        let words = flag.words();
        let is_address = flag.port() == Some(port) && flag.host().is_some_and(is_loopback);
        (is_address && !words.contains("url"))
            || (is_loopback(&flag.value)
                && words
                    .split_whitespace()
                    .all(|word| OWN_ADDRESS_WORDS.contains(&word)))
    };
    // After a takeover, a webhook on every address could not even start.
    let is_takeover = config.listen.iter().any(|listen| listen.port() == port);
    !flags.iter().any(|flag| flag.is_wildcard_on(port))
        && (is_takeover || flags.iter().any(binds_loopback))
}

pub(super) fn replicas_without_sidecar(sidecar: &Sidecar<'_>) -> Option<Finding> {
    let bare: Vec<_> = sidecar
        .replicas
        .iter()
        .filter(|replica| !replica.has_sidecar)
        .map(|replica| replica.pod.name())
        .collect();
    let message = format!("these pods run without the sidecar: {}", bare.join(", "));
    let finding = Finding::new(
        Kind::NoSidecar,
        sidecar.title(),
        message,
        "Let the rollout finish; `kubectl rollout status` shows what holds it up.",
    );
    (!bare.is_empty()).then(|| finding.making(State::Unprotected))
}
