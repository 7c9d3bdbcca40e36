//! The hosts at which the API server calls admission hooks directly, and so can present a credential of its own.

use std::collections::BTreeMap;

use serde_json::Value;
use webhook_auth_proxy_config::RouteType;

use super::{
    Facts,
    rules::{Reach, Tracer},
    sidecar::Sidecar,
};
use crate::{
    manifest::{CommandLine, Object, Pod},
    profile::Profile,
};

/// Of several hooks at one host, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Behind {
    Aggregator,
    NotSeen,
    NoSidecar,
    Sidecar,
}

#[derive(Debug, thiserror::Error)]
pub enum HostsError {
    #[error(
        "you may not list the webhook configurations, so hosts would be missed. Use a context that may, or -f with the manifests"
    )]
    HooksNotSeen,
    #[error("{service} has no namespace, which is part of its host name. Give it with -n")]
    NoNamespace { service: String },
}

/// By `HOST:PORT`, as the API server looks a kubeconfig user up.
pub(crate) fn hosts(facts: &Facts) -> Result<BTreeMap<String, Behind>, HostsError> {
    let may_list = |resource| facts.could_list(resource, None);
    if !may_list("validatingwebhookconfigurations") || !may_list("mutatingwebhookconfigurations") {
        return Err(HostsError::HooksNotSeen);
    }
    let (objects, workloads) = (facts.objects(), facts.workloads());
    let sidecars = Sidecar::all(&workloads, facts);
    let tracer = Tracer::new(facts, &objects, &workloads, &sidecars);

    let mut found = Vec::new();
    let mut called = Vec::new();
    let mut called_sidecars = Vec::new();
    // A conversion gets no credential from the admission configuration.
    for hook in facts.hooks().iter().filter(|hook| hook.binding.is_some()) {
        let reach = tracer.hook(hook);
        called.extend(reach.workloads());
        called_sidecars.extend(reach.sidecars().map(Sidecar::title));
        found.push(match (&hook.service, &reach) {
            (Some(service), _) if hook.is_aggregated() => (
                format!(
                    "{}.{}.svc:{}",
                    service.name, service.namespace, service.port
                ),
                Behind::Aggregator,
            ),
            (_, Reach::Denied) => (host_of(&hook.origin), Behind::NotSeen),
            _ if reach.sidecars().next().is_some() => (host_of(&hook.origin), Behind::Sidecar),
            _ => (host_of(&hook.origin), Behind::NoSidecar),
        });
    }

    // What no hook leads to yet may register its hooks when it runs.
    let mut uncalled = Vec::new();
    for pod in &workloads {
        let is_called = called.contains(&pod.owner.title());
        let own: Vec<_> = sidecars.iter().filter(|one| one.is_in(pod)).collect();
        if own.len() > 1 {
            let rest = own
                .into_iter()
                .filter(|one| !called_sidecars.contains(&one.title()));
            uncalled.extend(rest.map(|sidecar| (pod, Some(sidecar))));
        } else if !is_called {
            uncalled.push((pod, own.first().copied()));
        }
    }
    for (pod, sidecar) in uncalled {
        match sidecar.and_then(Sidecar::config) {
            Some(config)
                if config
                    .routes
                    .iter()
                    .any(|route| route.kind == RouteType::Admission) =>
            {
                let is_moved = config
                    .aggregator
                    .as_ref()
                    .is_some_and(|aggregator| is_moved(&aggregator.group, facts));
                let behind = if is_moved {
                    Behind::Aggregator
                } else {
                    Behind::Sidecar
                };
                found.extend(
                    config
                        .origins
                        .iter()
                        .map(|origin| (host_of(&origin.to_string()), behind)),
                );
            }
            _ => {
                let behind = sidecar.map_or(Behind::NoSidecar, |_| Behind::Sidecar);
                found.extend(
                    registered_hosts(pod, facts)?
                        .into_iter()
                        .map(|host| (host, behind)),
                );
            }
        }
    }
    found.sort();
    Ok(found.into_iter().collect())
}

/// Whether a hook, or a policy for hooks that do not exist yet, has this group in its path.
fn is_moved(group: &str, facts: &Facts) -> bool {
    let prefix = format!("/apis/{group}/v1");
    let moves = |object: &Value| {
        object.kind() == "MutatingAdmissionPolicy" && object["spec"].to_string().contains(&prefix)
    };
    facts.objects.iter().any(moves)
        || facts
            .hooks()
            .iter()
            .any(|hook| hook.path.starts_with(&prefix))
}

/// Where a built-in profile says that this pod will register its hooks.
fn registered_hosts(pod: &Pod<'_>, facts: &Facts) -> Result<Vec<String>, HostsError> {
    let port = pod.containers().find_map(|container| {
        let profile = Profile::built_in()
            .iter()
            .find(|profile| profile.matches(container))?;
        let port = &profile.registers_itself.as_ref()?.port;
        port.read(&CommandLine::of(container))?.parse::<u16>().ok()
    });
    let Some(port) = port else {
        return Ok(Vec::new());
    };
    let mut hosts = Vec::new();
    for service in facts.objects.iter().filter(|object| pod.is_behind(object)) {
        for entry in service["spec"]["ports"].items() {
            if pod.target_of(entry) != Some(port) {
                continue;
            }
            let namespace = service
                .namespace()
                .or(pod.owner.namespace())
                .or(facts.namespace.as_deref());
            let namespace = namespace.ok_or_else(|| HostsError::NoNamespace {
                service: service.title(),
            })?;
            hosts.push(format!(
                "{}.{namespace}.svc:{}",
                service.name(),
                entry["port"].port().unwrap_or(443)
            ));
        }
    }
    Ok(hosts)
}

/// The API server takes a url's host as it is written, and adds 443 where it has no port.
fn host_of(origin: &str) -> String {
    let authority = origin.trim_start_matches("https://").trim_end_matches('/');
    match authority.rsplit_once(':') {
        Some((_, port)) if port.parse::<u16>().is_ok() => authority.into(),
        // Its JoinHostPort puts brackets around an IPv6 address that already has them.
        Some(_) => format!("[{authority}]:443"),
        None => format!("{authority}:443"),
    }
}
