//! Puts the sidecar into manifests, and takes it out again. Offline, deterministic, and stopping when unsure.
//!
//! `inject` first undoes any earlier injection, so running it again is the same as running it once.

mod aggregator;
mod bind;
mod capture;
mod certificate;
mod configuration;
mod diff;
mod discovery;
mod edit;
mod error;
mod injection;
mod kustomize;
mod network_policy;
mod options;
mod preflight;
mod questions;
mod record;
mod redirect;
mod risks;
mod sidecar;
mod target;
mod undo;

use serde_json::Value;

pub(crate) use self::record::recorded_profiles;
use self::{
    aggregator::{Aggregation, HookEntry},
    capture::TrafficCapture,
    error::WorkloadError,
    injection::{Injection, Notes},
    questions::{Question, Questions},
    target::Target,
    undo::Restored,
};
pub use self::{
    error::Error,
    kustomize::{COMPONENT_MARK, Component},
    options::{CloseBypass, Mount, Options, PolicyVersion, Settings, Stage},
};
use crate::manifest::{Changes, Object, Stream};
pub use crate::profile::Profile;

pub struct Output<T> {
    pub result: T,
    /// One line for each change and each risk.
    pub notes: Vec<String>,
}

pub fn inject(input: &[u8], options: &Options) -> Result<Output<String>, Error> {
    let stream = Stream::parse(input)?;
    let restored = Restored::new(&stream.objects())?;
    let Output {
        result: injections,
        notes,
    } = plan(&restored, options)?;
    let mut changes = Changes::new();
    restored.replace_hook_owners(&injections, &mut changes)?;
    for Injection {
        workload,
        services,
        generated,
        settings,
        ..
    } in injections
    {
        for service in services {
            restored.replace(service, None, &mut changes)?;
        }
        // Generated objects keep their place, or else go before the workload that needs them.
        for (position, _) in restored.generated_for(&workload) {
            changes.entry(position).or_default();
        }
        let position = restored.replace(workload, Some(settings), &mut changes)?;
        for object in generated.into_iter().rev() {
            changes
                .entry(restored.position_of_generated(&object).unwrap_or(position))
                .or_default()
                .insert(0, object);
        }
    }
    Ok(Output {
        result: stream.render(&changes),
        notes,
    })
}

pub fn inject_as_component(input: &[u8], options: &Options) -> Result<Output<Component>, Error> {
    let stream = Stream::parse(input)?;
    let restored = Restored::new(&stream.objects())?;
    if restored.is_injected() {
        return Err(Error::AlreadyInjected);
    }
    let Output {
        result: injections,
        mut notes,
    } = plan(&restored, options)?;
    if options.settings.stage() != Stage::Off {
        notes.push("risk: a `namespace:` in the kustomization that takes in this component would rewrite kube-system and default/kubernetes too; set it in a base".to_owned());
    }
    Ok(Output {
        result: Component::new(&restored, &injections),
        notes,
    })
}

pub fn uninject(input: &[u8]) -> Result<Output<String>, Error> {
    let stream = Stream::parse(input)?;
    let (changes, notes) = Restored::new(&stream.objects())?.into_changes();
    Ok(Output {
        result: stream.render(&changes),
        notes,
    })
}

fn plan(restored: &Restored<'_>, options: &Options) -> Result<Output<Vec<Injection>>, Error> {
    let objects = restored.objects();
    let earlier = |workload: &Value| {
        restored
            .record(workload)
            .and_then(|record| record.settings.as_ref())
    };
    let mut output = Output {
        result: Vec::new(),
        notes: Vec::new(),
    };
    let targets = discovery::discover(&objects, options, earlier, &mut output.notes)?;
    preflight::refuse_ambiguous(&targets, options)?;
    aggregator::refuse_split_services(&targets, &objects, |workload| {
        earlier(workload).map_or(Stage::Off, Settings::stage)
    })?;
    output
        .notes
        .extend(risks::left_open(&targets, &objects, |workload| {
            restored.record(workload).is_some()
        }));
    let mut earlier_objects = Vec::new();
    let mut questions = Questions {
        needs_scope: targets.len() > 1,
        ..Questions::default()
    };
    let mut host_ports: Vec<u16> = Vec::new();
    for mut target in targets {
        if target.pod.is_on_host_network() {
            target.taken_ports.extend(&host_ports);
        }
        let mut notes = Notes {
            subject: target.pod.owner.title(),
            lines: Vec::new(),
        };
        if target.settings != options.settings {
            notes.change("keeps the flags of the earlier injection that are not given again; `uninject` first to drop them");
        }
        let name = target.pod.owner.name().to_owned();
        let mut injection = match inject_one(&target, &objects, options, &mut notes) {
            Ok(injection) => injection,
            Err(problem) => {
                questions.open.push(Question {
                    subject: notes.subject,
                    workload: Some(name),
                    answer: problem.answer(),
                    problem: problem.into(),
                });
                continue;
            }
        };
        questions.settled.push(name);
        if target.pod.is_on_host_network() {
            host_ports.extend(injection.ports.iter().copied());
        }
        // Workloads behind one Service share its APIService.
        injection
            .generated
            .retain(|object| !is_generated(&output.result, object));
        output.result.push(injection);
        output.notes.append(&mut notes.lines);
        if target.settings.aggregator == Some(Stage::Off) && !restored.is_injected() {
            earlier_objects.extend(generated_when_on(target, &objects, options));
        }
    }
    if !questions.open.is_empty() {
        return Err(Error::Questions(questions));
    }
    output
        .notes
        .extend(left_out(restored, &output.result, &earlier_objects));
    Ok(output)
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
    let injection = inject_one(&target, objects, options, &mut Notes::default());
    injection
        .map(|injection| injection.generated)
        .unwrap_or_default()
}

/// The lines about what an earlier injection generated, or may have, and this one does not.
fn left_out(restored: &Restored<'_>, injections: &[Injection], presumed: &[Value]) -> Vec<String> {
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

fn inject_one(
    target: &Target<'_>,
    objects: &[&Value],
    options: &Options,
    notes: &mut Notes,
) -> Result<Injection, WorkloadError> {
    preflight::refuse_unsupported(target, objects)?;
    let mut injection = Injection {
        workload: target.pod.owner.clone(),
        services: target.services.iter().copied().cloned().collect(),
        hooks: target.hooks.iter().map(HookEntry::unchanged).collect(),
        generated: Vec::new(),
        ports: Vec::new(),
        settings: target.settings.clone(),
    };
    let aggregation = Aggregation::plan(target, objects)?;
    let capture = TrafficCapture::choose(target, objects)?;
    let certificate = certificate::find(target, objects)?;
    let (file, config) = configuration::generate(
        target,
        &capture,
        &certificate,
        aggregation.as_ref(),
        options.mode,
    )?;
    let listeners = config.listen.iter().chain(&config.admin_listen);
    injection
        .ports
        .extend(listeners.map(|listen| listen.port()));
    capture.apply(
        target,
        objects,
        &config,
        &options.image,
        &mut injection,
        notes,
    )?;
    sidecar::add(
        target,
        &certificate,
        (&file, &config),
        &options.image,
        &mut injection,
        notes,
    )?;
    if let Some(aggregation) = aggregation {
        aggregation.apply(target, &config, &mut injection, notes)?;
    }
    risks::report(target, objects, &config, notes);
    Ok(injection)
}
