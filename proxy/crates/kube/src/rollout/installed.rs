//! One workload, with all of ours that the cluster has for it.

use std::borrow::Cow;

use serde_json::{Value, json};
use webhook_auth_proxy_config::Mode;

use super::{Step, Write};
use crate::{
    cluster::{Cluster, Hook, Workload},
    manifest::{Object, ObjectRef, from_yaml, merge, to_yaml},
    names::{KEPT_BUNDLE, NUDGED},
    protection::{OwnTarget, Protection},
    record::{RecordError, is_generated_for},
};

pub(crate) struct Installed<'a> {
    pub cluster: &'a Cluster<'a>,
    pub workload: &'a Workload<'a>,
    pub generated: Vec<&'a Value>,
}

impl<'a> Installed<'a> {
    pub(crate) fn find(cluster: &'a Cluster<'a>, workload: &ObjectRef) -> Option<Self> {
        let workload = cluster
            .workloads
            .iter()
            .find(|one| one.object().reference() == *workload)?;
        let generated = cluster
            .objects
            .all
            .iter()
            .copied()
            .filter(|object| is_generated_for(object, workload.object()));
        Some(Self {
            cluster,
            workload,
            generated: generated.collect(),
        })
    }

    pub(crate) fn of_kind(&self, kind: &str) -> impl Iterator<Item = &'a Value> {
        self.generated
            .iter()
            .copied()
            .filter(move |object| object.kind() == kind)
    }

    /// Empty before the first `protect`.
    pub(crate) fn protection(&self) -> Result<Protection, RecordError> {
        self.of_kind("ConfigMap")
            .find_map(Protection::on)
            .unwrap_or_else(|| Ok(Protection::default()))
    }

    /// Those that lead to one of its webhook's ports, directly or not, and conversions too.
    pub(crate) fn hooks(&self) -> impl Iterator<Item = &'a Hook<'a>> {
        let of_service = move |&service: &&'a Value| {
            self.cluster.hooks_of(service).filter(move |hook| {
                let entry = hook
                    .service
                    .as_ref()
                    .and_then(|called| called.port_of(service));
                entry.is_some_and(|entry| self.workload.pod.target_of(entry).is_some())
            })
        };
        self.workload.services.iter().flat_map(of_service)
    }

    pub(crate) fn admission_hooks(&self) -> impl Iterator<Item = &'a Hook<'a>> {
        self.hooks().filter(|hook| hook.binding.is_some())
    }

    /// What its files say, which may not have reached its pods yet.
    pub(crate) fn is_set_to_enforce(&self) -> bool {
        let mut configs = self
            .workload
            .sidecars
            .iter()
            .map(|sidecar| sidecar.config())
            .peekable();
        configs.peek().is_some()
            && configs.all(|config| config.is_some_and(|config| config.mode == Mode::Enforce))
    }

    /// The cluster as it would be had `protect` never run. Moved hooks stay, since a plan reads them as direct.
    pub(super) fn baseline(&self, services: &[OwnTarget]) -> Vec<Cow<'a, Value>> {
        let is_added = |object: &Value| {
            object.kind() == "Pod"
                || (object.kind() != "APIService"
                    && is_generated_for(object, self.workload.object()))
        };
        let restore = |object: &'a Value| {
            let mut object = Cow::Borrowed(object);
            if let Some(bundle) = object.annotation(KEPT_BUNDLE).map(Value::from) {
                let hooks = object
                    .to_mut()
                    .get_mut("webhooks")
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flatten();
                hooks
                    .filter(|hook| hook["clientConfig"]["caBundle"].is_null())
                    .for_each(|hook| hook["clientConfig"]["caBundle"] = bundle.clone());
            }
            for own in services {
                if let Some(index) = self.repointed(&object, own) {
                    object.to_mut()["spec"]["ports"][index]["targetPort"] = own.target_port.clone();
                }
            }
            object
        };
        self.cluster
            .objects
            .all
            .iter()
            .copied()
            .filter(|object| !is_added(object))
            .map(restore)
            .collect()
    }

    /// The position of that port, if this is its Service and it leads to the sidecar.
    fn repointed(&self, service: &Value, own: &OwnTarget) -> Option<usize> {
        let is_it = service.kind() == "Service"
            && service.name() == own.service
            && service.namespace() == self.workload.namespace();
        let mut entries = service["spec"]["ports"].items().iter();
        entries.position(|entry| {
            is_it && entry["port"] == own.port && entry["targetPort"] == own.sidecar_port
        })
    }

    /// Until a policy has made each lead to the sidecar, or away from it.
    pub(crate) fn repoint_services(&self, targets: &[OwnTarget], to_sidecar: bool) -> Step {
        let is_due = |service: &&&Value| {
            targets.iter().any(|own| {
                own.service == service.name()
                    && self.repointed(service, own).is_some() != to_sidecar
            })
        };
        Step::writing(
            self.workload
                .services
                .iter()
                .filter(is_due)
                .map(|service| Write::touch(service)),
            "the policy has not changed the Service",
        )
    }

    /// Sets the mode in each of its files.
    pub(crate) fn observe(&self) -> Vec<Write> {
        let patch = |config_map: &Value| {
            let files = config_map["data"].as_object().into_iter().flatten();
            let enforcing = files.filter_map(|(key, text)| {
                Some((
                    key,
                    from_yaml(text.text())
                        .ok()
                        .filter(|file| file["mode"] == "enforce")?,
                ))
            });
            let changed: Vec<_> = enforcing
                .map(|(key, mut file)| {
                    merge(&mut file, &json!({"mode": "observe"}));
                    (key.clone(), to_yaml(&file))
                })
                .collect();
            (!changed.is_empty())
                .then(|| Write::patch(config_map, json!({"data": Value::from_iter(changed)})))
        };
        self.of_kind("ConfigMap").filter_map(patch).collect()
    }

    /// Until no replica that answers has another mode. Left alone, a kubelet would take a minute or two.
    pub(crate) fn spread_mode(&self, mode: Mode) -> Step {
        let now = humantime::format_rfc3339_seconds(self.cluster.facts.now).to_string();
        let with_file = self
            .workload
            .sidecars
            .iter()
            .filter(|sidecar| sidecar.config.is_some());
        let behind = with_file
            .flat_map(|sidecar| &sidecar.replicas)
            .filter(|replica| {
                replica
                    .status
                    .is_some_and(|status| status.mode != mode.as_str())
            });
        let nudges = behind.map(|replica| {
            Write::patch(
                replica.pod.owner,
                json!({"metadata": {"annotations": {NUDGED: now}}}),
            )
        });
        Step::writing(nudges, &format!("a pod has not taken up {mode}"))
    }
}
