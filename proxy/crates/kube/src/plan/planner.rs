//! Takes every target through the steps, and gathers the results or else all the questions.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ptr,
};

use serde_json::Value;

use super::{
    aggregator,
    discovery::{self, Discovered},
    edits::{Change, Injection, Plan},
    error::{PlanError, WorkloadError},
    paths, ports, preflight,
    questions::{Question, Questions},
    scope::Scope,
    steps,
    target::Target,
};
use crate::{
    cluster::Cluster,
    diagnostic::Problem,
    manifest::{Object, ObjectRef},
    settings::{Options, Settings, Stage},
};

/// `cluster` is as it would be without any sidecar. `earlier` has the settings of the workloads that had one.
pub(crate) fn plan(
    cluster: &Cluster<'_>,
    options: &Options,
    scope: &Scope<'_>,
    earlier: &HashMap<ObjectRef, Settings>,
) -> Result<Plan, PlanError> {
    let settings_of = |workload: &Value| options.settings.over(earlier.get(&workload.reference()));
    let mut notes = Vec::new();
    let embedded = paths::embedded(cluster, &mut notes);
    let Discovered {
        mut targets,
        mut questions,
        serving,
    } = discovery::discover(cluster, &embedded, options, scope, &settings_of, &mut notes)?;
    // A guess must not stop what is certain.
    if targets.iter().any(|target| !target.is_optional)
        && preflight::refuse_ambiguous(&targets, options).is_err()
    {
        targets.retain(|target| !target.is_optional);
    }
    preflight::refuse_ambiguous(&targets, options)?;
    questions.needs_scope |= targets
        .iter()
        .any(|one| !ptr::eq(one.pod.owner, targets[0].pod.owner));

    let stages: HashMap<_, _> = targets
        .iter()
        .map(|target| (target.pod.owner.reference(), target.settings.stage()))
        .collect();
    let stage_of = |workload: &Value| {
        let workload = workload.reference();
        stages
            .get(&workload)
            .copied()
            .or(earlier.get(&workload).map(Settings::stage))
            .unwrap_or(Stage::Off)
    };
    let mut planner = Planner {
        options,
        questions,
        injections: Vec::new(),
        sidecars: 0,
        host_ports: Vec::new(),
        closed_ports: BTreeSet::new(),
        spared: Vec::new(),
    };
    for target in targets {
        match aggregator::split_service(&target, stage_of) {
            Some(problem) => planner.ask(&target, vec![problem.into()]),
            None => planner.add(settings_of(target.pod.owner), target),
        }
    }

    let Planner {
        mut injections,
        mut questions,
        spared,
        closed_ports,
        ..
    } = planner;
    if injections.is_empty() && questions.open.is_empty() {
        questions.open = spared;
    } else {
        notes.extend(spared.into_iter().map(|question| {
            Problem::LeftAsItIs {
                why: question.problem.to_string(),
            }
            .about(question.subject)
        }));
    }
    if !questions.open.is_empty() {
        return Err(PlanError::Questions(questions));
    }
    let unmatched = options
        .settings
        .close_ports
        .iter()
        .filter(|port| !closed_ports.contains(port));
    notes.extend(unmatched.map(|&port| Problem::NoSuchPort { port }.about(String::new())));

    // Workloads behind one Service share its APIService.
    let (mut generated, mut groups) = (HashSet::new(), HashSet::new());
    for injection in &mut injections {
        injection
            .generated
            .retain(|object| generated.insert(object.reference()));
        injection
            .moves
            .retain(|one| groups.insert(one.group.clone()));
    }
    let injected: HashSet<_> = injections
        .iter()
        .map(|one| &one.workload)
        .chain(earlier.keys())
        .map(ToString::to_string)
        .collect();
    let left_out = serving
        .into_iter()
        .filter(|title| scope.keeps_out(title) && !injected.contains(title))
        .collect();
    Ok(Plan {
        injections,
        notes,
        left_out,
    })
}

struct Planner<'o> {
    options: &'o Options,
    injections: Vec<Injection>,
    /// How many the last of those has.
    sidecars: usize,
    /// Sidecars on the host's network may meet on one node.
    host_ports: Vec<u16>,
    closed_ports: BTreeSet<u16>,
    questions: Questions,
    /// Those about optional targets.
    spared: Vec<Question>,
}

impl Planner<'_> {
    /// The targets of one pod come one after another, and each builds on the one before.
    fn add(&mut self, settings: Settings, mut target: Target<'_>) {
        let workload = target.pod.owner.reference();
        let so_far = self
            .injections
            .last()
            .filter(|last| last.workload == workload);
        target.ordinal = so_far.map_or(1, |_| self.sidecars + 1);
        let mut injection = so_far.cloned().unwrap_or_else(|| Injection {
            changes: Vec::from_iter(
                (settings != self.options.settings).then_some(Change::KeepsFlags),
            ),
            workload,
            settings,
            pod: Vec::new(),
            services: Vec::new(),
            hooks: Vec::new(),
            moves: Vec::new(),
            generated: Vec::new(),
            phases: Default::default(),
            ports: Vec::new(),
            webhook_ports: Vec::new(),
            notes: Vec::new(),
        });
        target.taken_ports.extend(&injection.ports);
        if target.pod.is_on_host_network() {
            target.taken_ports.extend(&self.host_ports);
        }
        if let Err(problems) = steps::add_sidecar(&target, self.options, &mut injection) {
            return self.ask(&target, problems);
        }

        if target.ordinal > 1 {
            self.injections.pop();
        }
        if target.pod.is_on_host_network() {
            self.host_ports.extend(&injection.ports);
        }
        self.sidecars = target.ordinal;
        self.closed_ports.extend(ports::to_close(&target));
        self.questions.include(target.pod.owner.name());
        self.injections.push(injection);
    }

    fn ask(&mut self, target: &Target<'_>, problems: Vec<WorkloadError>) {
        let owner = target.pod.owner;
        let subject = match target.pod_ports.len() {
            1 => owner.title(),
            _ => format!("{}, port {}", owner.title(), target.port),
        };
        let questions = problems.into_iter().map(|problem| Question {
            subject: subject.clone(),
            workload: problem
                .is_about_one_workload()
                .then(|| owner.name().to_owned()),
            answer: problem.answer(),
            problem: problem.into(),
        });
        if target.is_optional {
            self.spared.extend(questions);
        } else {
            self.questions.open.extend(questions);
            self.questions.include(owner.name());
        }
    }
}
