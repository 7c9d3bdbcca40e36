//! A workload to inject, and the origins under which it is called.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Settings, paths::AnyPath};
use crate::{
    manifest::{CommandLine, Hook, Object, Pod, find},
    names::CONTAINER,
    profile::Profile,
};

/// Why the origins are not known.
#[derive(Debug, thiserror::Error)]
pub enum OriginError {
    #[error(
        "nothing in the input tells its namespace, which is part of the audience. Add --namespace"
    )]
    NoNamespace,
}

/// One port of a workload, which gets a sidecar, with all that is known about its webhook.
pub(super) struct Target<'a> {
    pub pod: Pod<'a>,
    /// The webhook's container, and its position in `containers`.
    pub container: &'a Value,
    pub container_index: usize,
    pub command_line: CommandLine<'a>,
    pub port: u16,
    /// Which of the pod's sidecars this is, from 1.
    pub ordinal: usize,
    /// Those of the sidecars that are planned already and share its network.
    pub taken_ports: BTreeSet<u16>,
    pub namespace: Option<String>,
    pub hooks: Vec<Hook<'a>>,
    /// Those inside a ConfigMap, which get routes and cannot be edited.
    pub embedded_hooks: Vec<Hook<'a>>,
    pub any_path: Option<AnyPath>,
    /// Every webhook port of the pod, this one too.
    pub pod_ports: Vec<u16>,
    /// A guess, or put off earlier: a question about it leaves it out, and stops nothing else.
    pub is_optional: bool,
    /// A flag that may be meant for another of the pod's containers.
    pub unassigned_flag: Option<&'static str>,
    pub services: Vec<&'a Value>,
    pub profile: Profile,
    pub settings: Settings,
}

impl<'a> Target<'a> {
    pub(super) fn all_hooks(&self) -> impl Iterator<Item = &Hook<'a>> {
        self.hooks.iter().chain(&self.embedded_hooks)
    }

    /// `name` for the pod's first sidecar, and `name-2` for its second.
    pub(super) fn numbered(&self, name: &str) -> String {
        match self.ordinal {
            1 => name.to_owned(),
            ordinal => format!("{name}-{ordinal}"),
        }
    }

    pub(super) fn sidecar_name(&self) -> String {
        self.numbered(CONTAINER)
    }

    /// The `metadata` of its Namespace. Null if the input does not have that.
    pub(super) fn namespace_metadata<'o>(&self, objects: &[&'o Value]) -> &'o Value {
        let name = self.namespace.as_ref();
        let namespace = name.and_then(|name| find(objects, "Namespace", None, name));
        &namespace.unwrap_or(&Value::Null)["metadata"]
    }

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

    /// Those of the `url` hooks that it writes by itself.
    pub(super) fn registered_origins(&self) -> &[String] {
        self.profile
            .registers_itself
            .as_ref()
            .map_or(&[], |registration| &registration.origins)
    }

    pub(super) fn origins(&self) -> Result<Vec<String>, OriginError> {
        let mut origins: BTreeSet<_> = self.all_hooks().map(|hook| hook.origin.clone()).collect();
        origins.extend(self.registered_origins().iter().cloned());
        // Hooks that are not in the input may use any of the Services.
        let has_unseen_hooks = !self.profile.routes.is_empty()
            || self.any_path.as_ref().is_some_and(AnyPath::is_registration);
        for (service, entry) in self.service_ports().filter(|_| has_unseen_hooks) {
            let namespace = service.namespace().or(self.namespace.as_deref());
            let namespace = namespace.ok_or(OriginError::NoNamespace)?;
            origins.insert(format!(
                "https://{}.{namespace}.svc:{}",
                service.name(),
                entry["port"]
            ));
        }
        Ok(origins.into_iter().collect())
    }
}
