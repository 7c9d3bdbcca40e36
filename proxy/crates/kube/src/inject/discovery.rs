//! Chooses the workloads to inject, from where the hooks lead and from what the flags and profiles say.

use std::{collections::BTreeSet, fmt};

use serde_json::Value;

use super::{
    Options, Settings,
    candidate::Candidate,
    questions::{Question, Questions},
    risks,
    scope::Scope,
    target::Target,
};
use crate::{
    manifest::{Hook, Object, Pod, ServiceRef, WORKLOAD_KINDS},
    resolve::{Backend, Confidence, Resolver, Unresolved},
};

/// Why the workloads to inject are not known.
#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error(
        "--workload {unknown}: the input has no Deployment, StatefulSet or DaemonSet of that name"
    )]
    UnknownWorkload { unknown: String },
    #[error(
        "the input has no webhook to inject. Include its webhook configuration and Service, also when injecting again. For one that registers itself, describe it with --profile FILE{}",
        .suspects.iter().flat_map(|line| ["\n", line]).collect::<String>()
    )]
    NoWebhook { suspects: Vec<String> },
}

#[derive(Debug, thiserror::Error)]
#[error("{why}. Add what is missing to the input, or leave this hook out with --skip {owner}")]
struct LostHook {
    why: DeadEnd,
    owner: String,
}

/// Why a hook leads to nothing that can be injected.
#[derive(Debug)]
enum DeadEnd {
    Unresolved(Unresolved),
    Ambiguous(ServiceRef),
}

impl fmt::Display for DeadEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unresolved(Unresolved::UnclaimedOrigin(origin)) => write!(
                f,
                "its url {origin} names no Service, and no --profile claims it"
            ),
            Self::Unresolved(Unresolved::NoService(service)) => {
                write!(f, "its {service} is not in the input")
            }
            Self::Unresolved(Unresolved::ExternalName(service)) => {
                write!(f, "its {service} leads out of the cluster")
            }
            Self::Unresolved(Unresolved::NoPort(service)) => {
                write!(f, "its {service} has no port {}", service.port)
            }
            Self::Unresolved(Unresolved::NoWorkload(service)) => write!(
                f,
                "its {service} leads to no Deployment, StatefulSet or DaemonSet being injected"
            ),
            Self::Ambiguous(service) => write!(
                f,
                "its {service} selects several workloads, and none declares the port; --workload NAME picks one"
            ),
        }
    }
}

pub(super) struct Discovered<'a> {
    /// Those of one pod are next to each other, the certain ones first.
    pub targets: Vec<Target<'a>>,
    pub questions: Questions,
    /// The titles of all that a run without `--workload` would inject or stop at.
    pub serving: BTreeSet<String>,
}

/// `embedded` are the objects that ConfigMaps carry.
pub(super) fn discover<'a, 's>(
    objects: &[&'a Value],
    embedded: &[&'a Value],
    options: &Options,
    scope: &Scope<'_>,
    earlier: impl Fn(&Value) -> Option<&'s Settings>,
    notes: &mut Vec<String>,
) -> Result<Discovered<'a>, DiscoveryError> {
    let candidate = |pod: Pod<'a>| Candidate {
        pod,
        settings: options.settings.over(earlier(pod.owner)),
        hooks: Vec::new(),
        embedded_hooks: Vec::new(),
    };
    let mut candidates: Vec<_> = Pod::all(objects, &WORKLOAD_KINDS)
        .into_iter()
        .map(candidate)
        .collect();
    if let Some(unknown) = options.workloads.iter().find(|name| {
        !candidates
            .iter()
            .any(|found| found.pod.owner.name() == *name)
    }) {
        return Err(DiscoveryError::UnknownWorkload {
            unknown: unknown.clone(),
        });
    }
    let skipped: BTreeSet<_> = candidates
        .iter()
        .map(|found| &found.settings)
        .chain([&options.settings])
        .flat_map(|all| all.skip.clone())
        .collect();
    let serving = serving(&candidates, objects, embedded);
    candidates.retain(|found| scope.includes(found.pod.owner));

    let resolver = Resolver::new(
        objects,
        candidates.iter().map(Candidate::workload).collect(),
    );
    let mut questions = Questions::default();
    let mut lost = BTreeSet::new();
    for hook in Hook::all(objects) {
        let (title, owner) = (hook.title(), hook.owner.name());
        match follow(&hook, &resolver) {
            // A hook that reaches a sidecar needs its route, skipped or not.
            Ok(backends) => {
                for backend in backends {
                    candidates[backend.workload]
                        .hooks
                        .push((hook.clone(), backend.port));
                }
            }
            Err(why) if skipped.contains(owner) || scope.is_narrowed() => {
                lost.insert(owner);
                notes.push(format!("risk: {title}: left as it is, since {why}"));
            }
            Err(why) => questions.open.push(Question {
                subject: title,
                workload: None,
                answer: vec!["--skip".to_owned(), owner.to_owned()],
                problem: LostHook {
                    why,
                    owner: owner.to_owned(),
                }
                .into(),
            }),
        }
    }
    for name in options
        .settings
        .skip
        .iter()
        .filter(|name| !lost.contains(name.as_str()))
    {
        notes.push(format!(
            "risk: --skip {name} matches nothing: no webhook configuration or CRD of that name leads nowhere. To leave a workload out, use --workload"
        ));
    }
    for hook in Hook::all(embedded) {
        match follow(&hook, &resolver) {
            Ok(backends) => {
                for backend in backends {
                    candidates[backend.workload]
                        .embedded_hooks
                        .push((hook.clone(), backend.port));
                }
            }
            Err(why) => notes.push(format!(
                "risk: {}, inside a ConfigMap: has no route, since {why}",
                hook.title()
            )),
        }
    }

    let mut targets = Vec::new();
    for candidate in candidates {
        let owner = candidate.pod.owner;
        match candidate.targets(objects, scope.can_spare(owner)) {
            Ok(found) => targets.extend(found),
            Err(problem) => {
                questions.needs_scope |= serving.len() > 1;
                questions.open.push(Question {
                    subject: owner.title(),
                    workload: Some(owner.name().to_owned()),
                    answer: vec!["--container".to_owned(), "NAME".to_owned()],
                    problem: problem.into(),
                });
            }
        }
    }
    if targets.is_empty() && questions.open.is_empty() {
        let suspects = risks::left_open(&[], objects, |_| false);
        return Err(DiscoveryError::NoWebhook { suspects });
    }
    Ok(Discovered {
        targets,
        questions,
        serving,
    })
}

fn serving(
    candidates: &[Candidate<'_>],
    objects: &[&Value],
    embedded: &[&Value],
) -> BTreeSet<String> {
    let resolver = Resolver::new(
        objects,
        candidates.iter().map(Candidate::workload).collect(),
    );
    let registering = candidates
        .iter()
        .filter(|found| found.registration().is_some() || !found.guesses(objects).is_empty());
    let mut titles: BTreeSet<_> = registering.map(|found| found.pod.owner.title()).collect();
    for hook in Hook::all(&[objects, embedded].concat()) {
        match follow(&hook, &resolver).or_else(|_| resolver.resolve(&hook)) {
            Ok(backends) => titles.extend(
                backends
                    .iter()
                    .map(|backend| candidates[backend.workload].pod.owner.title()),
            ),
            Err(_) => titles.extend([hook.owner.title()]),
        }
    }
    titles
}

/// Only a certain backend is injected: a sidecar in front of nothing would break its pod.
fn follow(hook: &Hook<'_>, resolver: &Resolver<'_>) -> Result<Vec<Backend>, DeadEnd> {
    let mut backends = resolver.resolve(hook).map_err(DeadEnd::Unresolved)?;
    backends.retain(|backend| backend.confidence == Confidence::Certain);
    match &hook.service {
        Some(service) if backends.is_empty() => Err(DeadEnd::Ambiguous(service.clone())),
        _ => Ok(backends),
    }
}
