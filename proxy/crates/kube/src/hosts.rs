//! The hosts at which the API server calls admission hooks directly, and so can present a credential of its own.

use std::collections::{BTreeMap, HashSet};

use webhook_auth_proxy_config::RouteType;

use crate::{
    cluster::{Cluster, Sidecar, Workload},
    diagnose::Reach,
    manifest::Object,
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
pub(crate) fn hosts(cluster: &Cluster<'_>) -> Result<BTreeMap<String, Behind>, HostsError> {
    let may_list = |resource| cluster.facts.could_list(resource, None);
    if !may_list("validatingwebhookconfigurations") || !may_list("mutatingwebhookconfigurations") {
        return Err(HostsError::HooksNotSeen);
    }
    let mut found = Vec::new();
    let (mut called, mut called_sidecars) = (HashSet::new(), HashSet::new());
    // A conversion gets no credential from the admission configuration.
    for hook in cluster
        .hooks_in_scope()
        .filter(|hook| hook.binding.is_some())
    {
        let reach = Reach::of_hook(hook, cluster);
        called.extend(reach.workloads());
        called_sidecars.extend(reach.sidecars().map(Sidecar::title));
        found.push(match (&hook.service, &reach) {
            (Some(service), _) if hook.is_aggregated() => (
                format!("{}:{}", service.host(), service.port),
                Behind::Aggregator,
            ),
            (_, Reach::Denied) => (host_of(&hook.origin), Behind::NotSeen),
            _ if reach.sidecars().next().is_some() => (host_of(&hook.origin), Behind::Sidecar),
            _ => (host_of(&hook.origin), Behind::NoSidecar),
        });
    }

    // What no hook leads to yet may register its hooks when it runs.
    let mut uncalled = Vec::new();
    for pod in cluster.workloads_in_scope() {
        let is_called = called.contains(&pod.title());
        let own: Vec<_> = pod.sidecars.iter().collect();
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
                    .is_some_and(|aggregator| is_moved(&aggregator.group, cluster));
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
                    registered_hosts(pod, cluster)?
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
fn is_moved(group: &str, cluster: &Cluster<'_>) -> bool {
    let prefix = format!("/apis/{group}/v1");
    let mut policies = cluster.objects.of_kind("MutatingAdmissionPolicy", None);
    policies.any(|policy| policy["spec"].to_string().contains(&prefix))
        || cluster
            .hooks
            .iter()
            .any(|hook| hook.path.starts_with(&prefix))
}

/// Where a built-in profile says that this pod will register its hooks.
fn registered_hosts(
    workload: &Workload<'_>,
    cluster: &Cluster<'_>,
) -> Result<Vec<String>, HostsError> {
    let port = Profile::registration(&[], workload.pod.main_containers()).map(|(port, _)| port);
    let host = |(service, entry, _): (&serde_json::Value, &serde_json::Value, u16)| {
        let namespace = service
            .namespace()
            .or(workload.namespace())
            .or(cluster.facts.namespace.as_deref());
        let namespace = namespace.ok_or_else(|| HostsError::NoNamespace {
            service: service.title(),
        })?;
        Ok(format!(
            "{}.{namespace}.svc:{}",
            service.name(),
            entry["port"].port().unwrap_or(443)
        ))
    };
    workload
        .service_ports()
        .filter(|(.., target)| Some(*target) == port)
        .map(host)
        .collect()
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
