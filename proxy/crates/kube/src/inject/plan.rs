//! Takes every target through the steps, and gathers the results or else all the questions.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Error, Injection, Notes, Options, Output, Settings, Stage, aggregator,
    discovery::{self, Discovered},
    error::WorkloadError,
    inject_one, paths, plain_port, preflight,
    questions::{Question, Questions},
    risks,
    scope::Scope,
    target::Target,
    undo::Restored,
};
use crate::manifest::Object;

pub(super) struct Plan {
    pub injections: Vec<Injection>,
    /// The titles of what `--workload` leaves out.
    pub left_out: BTreeSet<String>,
}

pub(super) fn plan(restored: &Restored<'_>, options: &Options) -> Result<Output<Plan>, Error> {
    let objects = restored.objects();
    let earlier = |workload: &Value| {
        restored
            .record(workload)
            .and_then(|record| record.settings.as_ref())
    };
    let mut notes = Vec::new();
    let embedded = paths::embedded(&objects, &mut notes);
    let embedded: Vec<_> = embedded.iter().collect();
    let scope = Scope::new(options, restored);
    let Discovered {
        mut targets,
        questions,
        serving,
    } = discovery::discover(&objects, &embedded, options, &scope, earlier, &mut notes)?;
    // A guess must not stop what is certain.
    let has_certain = targets.iter().any(|target| !target.is_optional);
    if has_certain && preflight::refuse_ambiguous(&targets, options).is_err() {
        targets.retain(|target| !target.is_optional);
    }
    preflight::refuse_ambiguous(&targets, options)?;
    aggregator::refuse_split_services(&targets, &objects, |workload| {
        earlier(workload).map_or(Stage::Off, Settings::stage)
    })?;

    let mut planner = Planner {
        objects: &objects,
        options,
        injections: Vec::new(),
        fronted: Vec::new(),
        host_ports: Vec::new(),
        questions,
        spared: Vec::new(),
        notes: Vec::new(),
    };
    planner.questions.needs_scope |= targets
        .iter()
        .any(|one| one.pod.owner != targets[0].pod.owner);
    for target in targets {
        let settings = options.settings.over(earlier(target.pod.owner));
        planner.add(target, settings);
    }
    let Planner {
        injections,
        mut fronted,
        mut questions,
        spared,
        notes: mut lines,
        ..
    } = planner;
    if injections.is_empty() && questions.open.is_empty() {
        questions.open = spared;
    } else {
        notes.extend(spared.iter().map(Question::as_risk));
    }
    if !questions.open.is_empty() {
        return Err(Error::Questions(questions));
    }

    let is_injected = |workload: &Value| restored.record(workload).is_some();
    notes.extend(risks::left_open(&fronted, &objects, is_injected));
    let closed: Vec<_> = fronted.iter().flat_map(plain_port::to_close).collect();
    for port in options
        .settings
        .close_ports
        .iter()
        .filter(|port| !closed.contains(port))
    {
        notes.push(format!(
            "risk: --close-port {port}: no webhook's pod has such a port beside its own, so nothing is closed"
        ));
    }
    notes.append(&mut lines);
    let has_sidecar = |title: &String| {
        fronted
            .iter()
            .any(|target| target.pod.owner.title() == *title)
            || objects.iter().any(|one| {
                one.title() == *title && one["spec"]["template"].is_object() && is_injected(one)
            })
    };
    let left_out = serving
        .into_iter()
        .filter(|title| scope.keeps_out(title) && !has_sidecar(title))
        .collect();
    fronted
        .retain(|target| target.settings.aggregator == Some(Stage::Off) && !restored.is_injected());
    let presumed: Vec<_> = fronted
        .into_iter()
        .flat_map(|target| generated_when_on(target, &objects, options))
        .collect();
    notes.extend(no_longer_generated(restored, &injections, &presumed));
    Ok(Output {
        result: Plan {
            injections,
            left_out,
        },
        notes,
    })
}

struct Planner<'a> {
    objects: &'a [&'a Value],
    options: &'a Options,
    injections: Vec<Injection>,
    fronted: Vec<Target<'a>>,
    /// Sidecars on the host's network may meet on one node.
    host_ports: Vec<u16>,
    questions: Questions,
    /// Those about optional targets.
    spared: Vec<Question>,
    notes: Vec<String>,
}

impl<'a> Planner<'a> {
    /// The targets of one pod come one after another, and each builds on the one before.
    fn add(&mut self, mut target: Target<'a>, settings: Settings) {
        let owner = target.pod.owner;
        let siblings = self
            .fronted
            .iter()
            .filter(|other| other.pod.owner == owner)
            .count();
        let mut notes = Notes::about(owner.title());
        if siblings == 0 && settings != self.options.settings {
            notes.change("keeps the flags of the earlier injection that are not given again; `uninject` first to drop them");
        }
        let mut injection = match self.injections.last().filter(|_| siblings > 0) {
            Some(so_far) => so_far.clone(),
            None => Injection::new(&target, settings),
        };
        target.ordinal = siblings + 1;
        target.taken_ports.extend(&injection.ports);
        if target.pod.is_on_host_network() {
            target.taken_ports.extend(&self.host_ports);
        }
        if let Err(problems) = inject_one(
            &target,
            self.objects,
            self.options,
            &mut injection,
            &mut notes,
        ) {
            return self.ask(&target, problems);
        }
        if siblings > 0 {
            self.injections.pop();
        }
        if target.pod.is_on_host_network() {
            self.host_ports.extend(&injection.ports);
        }
        // Workloads behind one Service share its APIService.
        injection
            .generated
            .retain(|object| !is_generated(&self.injections, object));
        injection.keep_risks(&target, notes.lasting);
        self.injections.push(injection);
        notes.lines.retain(|line| !self.notes.contains(line));
        self.notes.append(&mut notes.lines);
        self.questions.include(owner.name());
        self.fronted.push(target);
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

fn is_generated(injections: &[Injection], object: &Value) -> bool {
    injections
        .iter()
        .flat_map(|injection| &injection.generated)
        .any(|other| other.title() == object.title())
}

/// A chart's fresh output does not show what `--aggregator off` leaves behind in a cluster.
fn generated_when_on(mut target: Target<'_>, objects: &[&Value], options: &Options) -> Vec<Value> {
    target.settings.aggregator = Some(Stage::On);
    let mut injection = Injection::new(&target, Settings::default());
    inject_one(
        &target,
        objects,
        options,
        &mut injection,
        &mut Notes::default(),
    )
    .map(|()| injection.generated)
    .unwrap_or_default()
}

/// The lines about what an earlier injection generated, or may have, and this one does not.
fn no_longer_generated(
    restored: &Restored<'_>,
    injections: &[Injection],
    presumed: &[Value],
) -> Vec<String> {
    let is_gone = |object: &&Value| !is_generated(injections, object);
    let earlier = injections
        .iter()
        .flat_map(|injection| restored.generated_for(&injection.workload));
    let mut gone: Vec<_> = earlier.map(|(_, object)| object).filter(is_gone).collect();
    let mut lines: Vec<_> = gone
        .iter()
        .map(|object| {
            format!(
                "risk: {}: left out, and must be deleted from a cluster",
                object.title()
            )
        })
        .collect();
    gone.extend(presumed.iter().filter(is_gone));
    lines.extend(restored.way_back(&gone));
    lines
}
