//! What a pod's service account may do.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::{index::Index, objects::Objects, pod::Pod, selector::Labelled};
use crate::manifest::{Object, listed_in};

const WRITES: [&str; 3] = ["create", "update", "patch"];
const HOOK_GROUP: &str = "admissionregistration.k8s.io";
const CONFIGURATIONS: [&str; 2] = [
    "validatingwebhookconfigurations",
    "mutatingwebhookconfigurations",
];
const DEFINITIONS: &str = "customresourcedefinitions";

/// The weakest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grant {
    /// By a ClusterRole that the manifests bind to no one, and that may be anyone's.
    Perhaps,
    AnyName,
    ByName,
}

/// Roles and bindings, resolved.
#[derive(Default)]
pub(super) struct Roles<'a> {
    /// By the service account's name.
    bindings: Index<&'a Value>,
    /// What is aggregated into each ClusterRole.
    parts: HashMap<&'a str, Vec<&'a Value>>,
    /// Those of the pods, by name and namespace. Many pods may share one, and many rules ask about each.
    accounts: HashMap<(&'a str, Option<&'a str>), Arc<Account<'a>>>,
    /// Of the unbound roles: each resource with hooks that they may write, and its name, or none for any.
    unbound_writes: HashSet<(&'static str, Option<&'a str>)>,
    unbound_resources: HashSet<&'static str>,
    has_unbound_creator: bool,
    /// The same for all Jobs together, by their own roles.
    job_writes: HashSet<(&'static str, Option<String>)>,
}

impl<'a> Roles<'a> {
    pub(super) fn new(objects: &Objects<'a>, is_live: bool) -> Self {
        let (mut roles, mut labelled, mut bound) =
            (Self::default(), Labelled::default(), HashSet::new());
        for role in objects.of_kind("ClusterRole", None) {
            labelled.insert(&role["metadata"]["labels"], None, role);
        }
        for role in objects.of_kind("ClusterRole", None) {
            let selectors = role["aggregationRule"]["clusterRoleSelectors"]
                .items()
                .iter();
            roles.parts.insert(
                role.name(),
                selectors
                    .flat_map(|selector| labelled.selected_by(selector, None))
                    .collect(),
            );
        }
        for binding in objects
            .of_kind("ClusterRoleBinding", None)
            .chain(objects.of_kind("RoleBinding", None))
        {
            for subject in binding["subjects"]
                .items()
                .iter()
                .filter(|subject| subject["kind"] == "ServiceAccount")
            {
                roles.bindings.insert(
                    subject["name"].text(),
                    subject["namespace"].as_str(),
                    binding,
                );
            }
            let role = binding["roleRef"]["name"].text();
            if binding.kind() == "ClusterRoleBinding" && bound.insert(role) {
                bound.extend(
                    roles
                        .parts
                        .get(role)
                        .into_iter()
                        .flatten()
                        .map(|part| part.name()),
                );
            }
        }
        let unbound = objects
            .of_kind("ClusterRole", None)
            .filter(|role| !is_live && !bound.contains(role.name()));
        unbound
            .flat_map(|role| role["rules"].items())
            .for_each(|rule| roles.note_unbound(rule));
        let pods = objects.all.iter().map(|object| Pod::of(object));
        for pod in pods.filter(|pod| pod.spec.is_object()) {
            let key @ (name, namespace) = (pod.service_account(), pod.owner.namespace());
            if !roles.accounts.contains_key(&key) {
                let account = roles.resolve(name, namespace, objects);
                roles.accounts.insert(key, Arc::new(account));
            }
        }
        roles.job_writes = roles.writes_of_jobs(objects);
        roles
    }

    fn writes_of_jobs(&self, objects: &Objects<'a>) -> HashSet<(&'static str, Option<String>)> {
        let (mut writes, mut accounts) = (HashSet::new(), HashSet::new());
        for job in objects.of_kind("Job", None) {
            let pod = Pod::of(job);
            if !accounts.insert((job.namespace(), pod.service_account())) {
                continue;
            }
            let rights = self.of(&pod, job.namespace(), objects);
            // No object has an empty name, so only a rule for any name allows it.
            let names: HashSet<_> = rights.named_objects().chain([""]).collect();
            for resource in CONFIGURATIONS.into_iter().chain([DEFINITIONS]) {
                let may_change = |name: &&&str| {
                    ["update", "patch"]
                        .iter()
                        .any(|verb| rights.may(verb, resource, Some(name)).is_some())
                };
                let allowed = names.iter().filter(may_change);
                writes.extend(
                    allowed.map(|name| (resource, (!name.is_empty()).then(|| (*name).to_owned()))),
                );
            }
        }
        writes
    }

    fn note_unbound(&mut self, rule: &'a Value) {
        self.has_unbound_creator |= is_meant_to_create_hooks(rule);
        for resource in CONFIGURATIONS.into_iter().chain([DEFINITIONS]) {
            if WRITES
                .iter()
                .any(|verb| allows(rule, verb, group_of(resource), resource))
            {
                self.unbound_resources.insert(resource);
                match rule["resourceNames"].items() {
                    [] => drop(self.unbound_writes.insert((resource, None))),
                    names => self
                        .unbound_writes
                        .extend(names.iter().map(|name| (resource, name.as_str()))),
                }
            }
        }
    }

    /// `namespace` is the pod's, as far as that is known.
    pub(super) fn of<'r>(
        &'r self,
        pod: &Pod<'_>,
        namespace: Option<&str>,
        objects: &Objects<'a>,
    ) -> Rights<'r> {
        let own = (pod.service_account(), namespace);
        let account = match self.accounts.get(&own) {
            Some(known) => Arc::clone(known),
            None => Arc::new(self.resolve(own.0, namespace, objects)),
        };
        Rights {
            roles: self,
            account,
        }
    }

    fn resolve(&self, name: &str, namespace: Option<&str>, objects: &Objects<'a>) -> Account<'a> {
        let bindings = self.bindings.get(name, namespace);
        let mut account = Account::default();
        for binding in bindings
            .filter(|binding| binding.kind() != "RoleBinding" || binding.may_be_in(namespace))
        {
            let (kind, name) = (
                binding["roleRef"]["kind"].text(),
                binding["roleRef"]["name"].text(),
            );
            let role = objects.find(kind, namespace.filter(|_| kind == "Role"), name);
            let parts = self
                .parts
                .get(name)
                .filter(|_| kind != "Role")
                .into_iter()
                .flatten();
            let own = role
                .into_iter()
                .chain(parts.copied())
                .flat_map(|role| role["rules"].items());
            let is_everywhere = binding.kind() != "RoleBinding";
            for rule in own {
                account.rules.push(rule);
                if is_everywhere && is_about_hooks(rule) {
                    account.rules_about_hooks.push(rule);
                }
            }
            // Built in, and so never among the manifests.
            account.is_admin |= name == "cluster-admin";
            account.is_admin_everywhere |= name == "cluster-admin" && is_everywhere;
        }
        account
    }
}

/// What is bound to one service account.
#[derive(Default)]
struct Account<'a> {
    rules: Vec<&'a Value>,
    /// The few of those that hold beyond its namespace, and name a resource with hooks.
    rules_about_hooks: Vec<&'a Value>,
    is_admin: bool,
    is_admin_everywhere: bool,
}

pub(crate) struct Rights<'a> {
    roles: &'a Roles<'a>,
    account: Arc<Account<'a>>,
}

impl<'a> Rights<'a> {
    /// In its own namespace. With no `name`, any one will do.
    pub(crate) fn may(&self, verb: &str, resource: &str, name: Option<&str>) -> Option<Grant> {
        let group = group_of(resource);
        let is_cluster_wide = !matches!(group, "" | "apps");
        let grant = |rule: &Value| match rule["resourceNames"].items() {
            [] => Some(Grant::AnyName),
            names => name
                .is_none_or(|name| names.iter().any(|listed| listed == name))
                .then_some(Grant::ByName),
        };
        let (rules, is_admin) = if is_cluster_wide {
            (
                &self.account.rules_about_hooks,
                self.account.is_admin_everywhere,
            )
        } else {
            (&self.account.rules, self.account.is_admin)
        };
        let granted = rules
            .iter()
            .filter(|rule| allows(rule, verb, group, resource))
            .filter_map(|rule| grant(rule));
        granted.max().or(is_admin.then_some(Grant::AnyName))
    }

    /// A webhook configuration or a CRD.
    pub(crate) fn may_write(&self, object: &Value) -> Option<Grant> {
        self.writes(
            &format!("{}s", object.kind().to_lowercase()),
            Some(object.name()),
        )
    }

    /// The same, for any Job among the manifests.
    pub(crate) fn may_a_job_write(&self, object: &Value) -> bool {
        let resource = format!("{}s", object.kind().to_lowercase());
        let mut known = CONFIGURATIONS.into_iter().chain([DEFINITIONS]);
        known.find(|own| *own == resource).is_some_and(|resource| {
            [None, Some(object.name().to_owned())]
                .into_iter()
                .any(|name| self.roles.job_writes.contains(&(resource, name)))
        })
    }

    pub(crate) fn may_write_definitions(&self) -> bool {
        self.writes(DEFINITIONS, None).is_some()
    }

    pub(crate) fn may_write_hooks(&self) -> bool {
        CONFIGURATIONS
            .iter()
            .any(|resource| self.writes(resource, None).is_some())
    }

    /// By a rule that says so in as many words, which shows an intent that a wildcard does not.
    pub(crate) fn is_meant_to_create_hooks(&self) -> bool {
        let mut rules = self.account.rules_about_hooks.iter();
        self.roles.has_unbound_creator || rules.any(|rule| is_meant_to_create_hooks(rule))
    }

    /// The names of the objects that its rules single out.
    pub(crate) fn named_objects(&self) -> impl Iterator<Item = &'a str> {
        self.account
            .rules
            .iter()
            .flat_map(|&rule| rule["resourceNames"].items())
            .map(Object::text)
    }

    fn writes(&self, resource: &str, name: Option<&str>) -> Option<Grant> {
        let Roles {
            unbound_writes,
            unbound_resources,
            ..
        } = self.roles;
        let is_unbound = match name {
            Some(_) => {
                unbound_writes.contains(&(resource, name))
                    || unbound_writes.contains(&(resource, None))
            }
            None => unbound_resources.contains(resource),
        };
        let bound = WRITES
            .iter()
            .filter_map(|verb| self.may(verb, resource, name))
            .max();
        bound.or(is_unbound.then_some(Grant::Perhaps))
    }
}

fn group_of(resource: &str) -> &'static str {
    match resource {
        DEFINITIONS => "apiextensions.k8s.io",
        "deployments" => "apps",
        _ if CONFIGURATIONS.contains(&resource) => HOOK_GROUP,
        _ => "",
    }
}

fn allows(rule: &Value, verb: &str, group: &str, resource: &str) -> bool {
    listed_in(&rule["apiGroups"], group)
        && listed_in(&rule["resources"], resource)
        && listed_in(&rule["verbs"], verb)
}

fn is_about_hooks(rule: &Value) -> bool {
    let mut resources = CONFIGURATIONS.into_iter().chain([DEFINITIONS]);
    resources.any(|resource| listed_in(&rule["resources"], resource))
}

fn is_meant_to_create_hooks(rule: &Value) -> bool {
    let mut resources = rule["resources"].items().iter();
    resources.any(|resource| CONFIGURATIONS.contains(&resource.text()))
        && listed_in(&rule["verbs"], "create")
        && rule["resourceNames"].items().is_empty()
}
