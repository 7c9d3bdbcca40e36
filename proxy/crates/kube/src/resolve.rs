//! Follows a hook to what serves it: Service, workload, port and container. `inject` and `doctor` both ask here.
//!
//! It only reports what the objects show. What to do about a doubt or a dead end is the caller's choice.

use serde_json::Value;
use webhook_auth_proxy_config::Audience;

use crate::manifest::{CommandLine, Hook, Object, Pod, ServiceRef, declares};

/// A workload that may serve hooks, with what a profile or its sidecar's file tells about it.
pub(crate) struct Workload<'a> {
    pub pod: Pod<'a>,
    /// The origins of `url` hooks that reach it without a Service.
    pub origins: Vec<Audience>,
    pub has_sidecar: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Backend {
    /// Its position in the list that the resolver was given.
    pub workload: usize,
    /// `None` for a hook with a `url`, which reaches the pod in some way of its own.
    pub port: Option<u16>,
    pub confidence: Confidence,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Confidence {
    /// It claims the origin, names the port, has a sidecar, or is all that the Service selects.
    Certain,
    /// The Service selects it, and either it runs a certain backend's image or no backend is certain.
    Possible,
}

/// Where the trail ended.
#[derive(Debug, PartialEq)]
pub(crate) enum Unresolved {
    UnclaimedOrigin(String),
    NoService(ServiceRef),
    ExternalName(ServiceRef),
    NoPort(ServiceRef),
    NoWorkload(ServiceRef),
}

pub(crate) struct Resolver<'a> {
    objects: &'a [&'a Value],
    workloads: Vec<Workload<'a>>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(objects: &'a [&'a Value], workloads: Vec<Workload<'a>>) -> Self {
        Self { objects, workloads }
    }

    /// At least one backend. A hook's answer does not depend on any other hook.
    pub(crate) fn resolve(&self, hook: &Hook<'_>) -> Result<Vec<Backend>, Unresolved> {
        match &hook.service {
            Some(reference) => self.behind_service(reference),
            None => self.behind_origin(&hook.origin),
        }
    }

    fn behind_origin(&self, origin: &str) -> Result<Vec<Backend>, Unresolved> {
        let wanted = Audience::new(origin);
        let mut backends = Vec::new();
        for (index, workload) in self.workloads.iter().enumerate() {
            if workload.origins.contains(&wanted) {
                backends.push(Backend {
                    workload: index,
                    port: None,
                    confidence: Confidence::Certain,
                });
            }
        }
        if backends.is_empty() {
            return Err(Unresolved::UnclaimedOrigin(origin.to_owned()));
        }
        Ok(backends)
    }

    pub(crate) fn behind_service(
        &self,
        reference: &ServiceRef,
    ) -> Result<Vec<Backend>, Unresolved> {
        let Some(service) = reference.find(self.objects) else {
            return Err(Unresolved::NoService(reference.clone()));
        };
        if service["spec"]["type"] == "ExternalName" {
            return Err(Unresolved::ExternalName(reference.clone()));
        }
        let Some(entry) = reference.port_of(service) else {
            return Err(Unresolved::NoPort(reference.clone()));
        };

        let mut backends = Vec::new();
        for (
            index,
            Workload {
                pod, has_sidecar, ..
            },
        ) in self.workloads.iter().enumerate()
        {
            if pod.is_behind(service)
                && pod.owner.may_be_in(Some(&reference.namespace))
                && let Some(port) = pod.target_of(entry)
            {
                let confidence = if *has_sidecar || pod.mentions_port(port) {
                    Confidence::Certain
                } else {
                    Confidence::Possible
                };
                backends.push(Backend {
                    workload: index,
                    port: Some(port),
                    confidence,
                });
            }
        }
        match &mut backends[..] {
            [] => return Err(Unresolved::NoWorkload(reference.clone())),
            [only] => only.confidence = Confidence::Certain,
            _ => self.drop_unrelated(&mut backends),
        }
        Ok(backends)
    }

    /// A loose selector also takes in other programs, which do not listen on the port.
    fn drop_unrelated(&self, backends: &mut Vec<Backend>) {
        let image = |backend: &Backend| {
            &self.workloads[backend.workload].pod.spec["containers"][0]["image"]
        };
        let certain: Vec<_> = backends
            .iter()
            .filter(|backend| backend.confidence == Confidence::Certain)
            .map(image)
            .collect();
        if !certain.is_empty() {
            backends.retain(|backend| certain.contains(&image(backend)));
        }
    }
}

/// The position in `containers` of the one that listens on `port`. The first clue that fits exactly one decides.
pub(crate) fn container_on(
    pod: &Pod<'_>,
    port: u16,
    has_profile: impl Fn(&Value) -> bool,
) -> Option<usize> {
    let containers = pod.spec["containers"].items();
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Confidence::*, *};

    fn deployment(namespace: &str, image: &str, args: &[&str]) -> Value {
        let spec = json!({"containers": [{"image": image, "args": args}]});
        let template = json!({"metadata": {"labels": {"app": "hook"}}, "spec": spec});
        json!({"kind": "Deployment", "metadata": {"namespace": namespace}, "spec": {"template": template}})
    }

    /// Through a Service that leaves its namespace out.
    fn backends(deployments: &[Value]) -> Vec<(usize, Confidence)> {
        let spec =
            json!({"selector": {"app": "hook"}, "ports": [{"port": 443, "targetPort": 9443}]});
        let service = json!({"kind": "Service", "metadata": {"name": "hook"}, "spec": spec});
        let reference = ServiceRef {
            namespace: "demo".into(),
            name: "hook".into(),
            port: 443,
        };
        let workloads = deployments.iter().map(|owner| Workload {
            pod: Pod::of(owner),
            origins: Vec::new(),
            has_sidecar: false,
        });
        let found = Resolver::new(&[&service], workloads.collect()).behind_service(&reference);
        found
            .iter()
            .flatten()
            .map(|backend| (backend.workload, backend.confidence))
            .collect()
    }

    #[test]
    fn a_loose_selector_keeps_what_names_the_port_or_runs_the_same_image() {
        let all = [
            deployment("demo", "other", &[]),
            deployment("demo", "hook", &["--port=9443"]),
            deployment("demo", "hook", &[]),
        ];
        assert_eq!(backends(&all), [(1, Certain), (2, Possible)]);
    }

    #[test]
    fn several_that_do_not_name_the_port_are_all_possible() {
        let all = [deployment("demo", "a", &[]), deployment("demo", "b", &[])];
        assert_eq!(backends(&all), [(0, Possible), (1, Possible)]);
    }

    #[test]
    fn the_only_one_in_the_hooks_namespace_is_certain() {
        let all = [
            deployment("elsewhere", "hook", &["--port=9443"]),
            deployment("demo", "hook", &[]),
        ];
        assert_eq!(backends(&all), [(1, Certain)]);
    }
}
