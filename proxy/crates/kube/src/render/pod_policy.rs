//! The policy that gives each new pod of a workload its sidecar. The workload itself is never written.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::{
    cel::{Policy, add, annotate, literal, segment},
    edits::DEFAULT_GRACE_SECONDS,
};
use crate::{
    cluster::{Pod, declares},
    manifest::{Object, Place},
    names::{CONTAINER, FLAG_GONE, NAME_LABEL, REVISION, policy_name},
    plan::{Injection, PodEdit, Rebind},
    settings::PolicyVersion,
};

const CONTAINERS: &str = "object.spec.containers";

pub(crate) struct PodPolicy {
    pub objects: [Value; 2],
    /// What it stamps on each pod.
    pub revision: String,
}

impl PodPolicy {
    /// A later version of the workload may lack what the edits change. Its pods get the `fallback`, or else never become ready.
    /// So it is, with no fallback, when the webhook has another port.
    pub(crate) fn new(
        template: &Pod<'_>,
        injection: &Injection,
        fallback: Option<&[PodEdit]>,
        version: PolicyVersion,
    ) -> Self {
        let (workload, edits) = (template.owner.reference(), &injection.pod);
        let gate =
            push_all(&[(&["readinessGates"], json!({"conditionType": FLAG_GONE}))]).join(" +\n");
        let otherwise = fallback.map_or_else(|| gate.clone(), |edits| patches(template, edits));
        let flags = edits.iter().filter_map(|edit| precondition(template, edit));
        let declared = injection.webhook_ports.iter().filter(|&&port| {
            template
                .main_containers()
                .iter()
                .any(|container| declares(container, port))
        });
        let ports = declared.map(|port| {
            let condition = format!("{CONTAINERS}.exists(container, container.?ports.orValue([]).exists(port, port.containerPort == {port}))");
            (condition, format!("port {port}"))
        });
        let mutation = provided(
            ports,
            provided(flags, patches(template, edits), &otherwise),
            &gate,
        );
        let revision =
            BASE64_URL_SAFE_NO_PAD.encode(&digest(&SHA256, mutation.as_bytes()).as_ref()[..9]);
        let namespace = workload.namespace.as_deref().unwrap_or_default();
        let policy = Policy {
            name: policy_name("pods", namespace, &workload.name),
            workload: &workload,
            version,
            constraints: json!({
                "namespaceSelector": {"matchLabels": {NAME_LABEL: namespace}},
                "objectSelector": template.owner["spec"]["selector"],
                "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            }),
            condition: is_new_pod_of(template.owner),
            // A pod without the sidecar could not answer a moved hook.
            fails_closed: true,
            mutations: vec![mutation, annotate(REVISION, json!(revision))],
        };
        Self {
            objects: policy.objects(),
            revision,
        }
    }
}

/// A pod that fails one of the conditions is marked with what it lacks.
fn provided(
    conditions: impl Iterator<Item = (String, String)>,
    patches: String,
    otherwise: &str,
) -> String {
    let (conditions, needed): (Vec<_>, Vec<_>) = conditions.unzip();
    if conditions.is_empty() {
        return patches;
    }
    let mark = annotate(FLAG_GONE, json!(needed.join(" or ")));
    format!(
        "({} ?\n{patches} :\n{otherwise} +\n{mark})",
        conditions.join(" &&\n")
    )
}

/// Jobs and canaries often have the same labels.
fn is_new_pod_of(workload: &Value) -> String {
    let (kind, name) = match workload.kind() {
        "Deployment" => (
            "ReplicaSet",
            format!(
                "{} + '-' + object.metadata.?labels[?'pod-template-hash'].orValue('')",
                json!(workload.name())
            ),
        ),
        kind => (kind, json!(workload.name()).to_string()),
    };
    format!(
        "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == '{kind}' && owner.name == {name}) &&\n\
         !object.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == '{FLAG_GONE}') &&\n\
         !(object.spec.?initContainers.orValue([]) + {CONTAINERS}).exists(container, container.name == '{CONTAINER}')"
    )
}

/// What a pod must have for this edit to move its webhook to loopback: as a condition, and in words.
fn precondition(template: &Pod<'_>, edit: &PodEdit) -> Option<(String, String)> {
    let PodEdit::Rebind { container, rebind } = edit else {
        return None;
    };
    let container = &template.main_containers()[*container];
    let exists = |condition: &str| {
        format!(
            "{CONTAINERS}.exists(container, container.name == {}{condition})",
            container["name"]
        )
    };
    Some(match rebind {
        Rebind::Replace { name, place, .. } => (
            exists(&format!(" && size({}) > 0", pointers(container, place))),
            if place.pointer.starts_with("/env/") {
                format!("variable {name}")
            } else {
                format!("flag --{name}")
            },
        ),
        Rebind::Append(_) => (
            exists(""),
            format!("container {}", container["name"].text()),
        ),
    })
}

/// The JSON pointers, within `container`, of the word that the template has at this place. It may have moved.
fn pointers(original: &Value, place: &Place) -> String {
    let word = original.pointer(&place.pointer).unwrap_or(&Value::Null);
    let mut segments = place.pointer.split('/').skip(1);
    let (list, index) = (
        segments.next().unwrap_or_default(),
        segments
            .next()
            .and_then(|index| index.parse::<usize>().ok())
            .unwrap_or_default(),
    );
    let (condition, below) = match list {
        "env" => (
            format!(
                "word.name == {} && word.?value.orValue('') == {word}",
                original[list][index]["name"]
            ),
            "/value",
        ),
        // A value that is a word of its own is known by the flag before it.
        _ if place.prefix.is_empty() && index > 0 => (
            format!(
                "word == {word} && at > 0 && container.{list}[at - 1] == {}",
                original[list][index - 1]
            ),
            "",
        ),
        _ => (format!("word == {word}"), ""),
    };
    format!(
        "container.?{list}.orValue([]).transformList(at, word, {condition}, '/{list}/' + string(at) + '{below}')"
    )
}

fn patches(template: &Pod<'_>, edits: &[PodEdit]) -> String {
    let (mut parts, mut pushed, mut grace) = (Vec::new(), Vec::<(&[&str], Value)>::new(), None);
    for edit in edits {
        let in_container = |index: usize, condition: &str, path: &str, value: &str| {
            let patch = add(
                format!("'/spec/containers/' + string(index) + {path}"),
                value,
            );
            format!(
                "{CONTAINERS}.transformList(index, container, container.name == {}{condition},\n  {patch})",
                template.main_containers()[index]["name"]
            )
        };
        match edit {
            PodEdit::AddInitContainer(added) => pushed.push((&["initContainers"], added.clone())),
            PodEdit::AddContainer(added) => pushed.push((&["containers"], added.clone())),
            PodEdit::AddVolume(added) => pushed.push((&["volumes"], added.clone())),
            PodEdit::AddSysctl(added) => {
                pushed.push((&["securityContext", "sysctls"], added.clone()))
            }
            PodEdit::Rebind {
                container,
                rebind: Rebind::Replace { place, value, .. },
            } => {
                // Of a flag that is given twice, the last counts.
                let path = format!(
                    "[{}].map(all, all[size(all) - 1])[0]",
                    pointers(&template.main_containers()[*container], place)
                );
                let word = json!(format!("{}{value}", place.prefix)).to_string();
                parts.push(in_container(*container, "", &path, &word).replacen(
                    "op: 'add'",
                    "op: 'replace'",
                    1,
                ));
            }
            PodEdit::Rebind {
                container,
                rebind: rebind @ Rebind::Append(argument),
            } => {
                let (list, item) = rebind
                    .appended_variable()
                    .map_or(("args", json!(argument)), |variable| ("env", variable));
                parts.push(in_container(
                    *container,
                    &format!(" && !has(container.{list})"),
                    &format!("'/{list}'"),
                    "[]",
                ));
                parts.push(in_container(
                    *container,
                    "",
                    &format!("'/{list}/-'"),
                    &literal(&item),
                ));
            }
            PodEdit::SleepBeforeStop { container, seconds } => {
                let sleep = literal(&json!({"sleep": {"seconds": seconds}}));
                parts.push(in_container(
                    *container,
                    " && !has(container.lifecycle)",
                    "'/lifecycle'",
                    "{}",
                ));
                parts.push(in_container(
                    *container,
                    " && !container.?lifecycle.?preStop.hasValue()",
                    "'/lifecycle/preStop'",
                    &sleep,
                ));
                grace = grace.max(Some(seconds));
            }
            PodEdit::MoveProbe {
                container,
                probe,
                action,
                port,
            } => {
                let has_it = format!(" && container.?{probe}.?{action}.hasValue()");
                parts.push(in_container(
                    *container,
                    &has_it,
                    &format!("'/{probe}/{action}/port'"),
                    &port.to_string(),
                ));
                parts.extend((*action == "httpGet").then(|| {
                    in_container(
                        *container,
                        &has_it,
                        &format!("'/{probe}/{action}/scheme'"),
                        "'HTTPS'",
                    )
                }));
            }
            PodEdit::ListPort { annotation, port } => {
                let list = format!("object.metadata.?annotations[?{}]", json!(annotation));
                let longer = add(
                    json!(format!("/metadata/annotations/{}", segment(annotation))),
                    format!("{list}.value() + ',{port}'"),
                );
                parts.push(format!("({list}.hasValue() ? [{longer}] : [])"));
            }
        }
    }
    parts.extend(grace.map(|seconds| {
        let longer = format!("object.spec.?terminationGracePeriodSeconds.orValue({DEFAULT_GRACE_SECONDS}) + {seconds}");
        format!("[{}]", add("'/spec/terminationGracePeriodSeconds'", longer))
    }));
    parts.extend(push_all(&pushed));
    parts.join(" +\n")
}

/// Appends to lists under the pod's `spec`, each of which is made once if it is missing.
fn push_all(items: &[(&[&str], Value)]) -> Vec<String> {
    let mut parts = Vec::new();
    for (path, item) in items {
        for depth in 1..=path.len() {
            let (above, empty) = (
                &path[..depth],
                if depth == path.len() { "[]" } else { "{}" },
            );
            let make = format!(
                "(object.spec.?{}.hasValue() ? [] : [{}])",
                above.join(".?"),
                add(format!("'/spec/{}'", above.join("/")), empty)
            );
            if !parts.contains(&make) {
                parts.push(make);
            }
        }
        parts.push(format!(
            "[{}]",
            add(format!("'/spec/{}/-'", path.join("/")), literal(item))
        ));
    }
    parts
}
