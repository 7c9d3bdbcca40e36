//! Puts the sidecar into manifests, and takes it out again. Offline, deterministic, and stopping when unsure.
//!
//! `inject` first undoes any earlier injection, so running it again is the same as running it once.

mod aggregator;
mod bind;
mod candidate;
mod capture;
mod certificate;
mod configuration;
mod diff;
mod discovery;
mod edit;
mod error;
mod injection;
mod kustomize;
mod mesh;
mod metrics;
mod network_policy;
mod options;
mod paths;
mod plain_port;
mod plan;
mod ports;
mod preflight;
mod questions;
mod record;
mod redirect;
mod risks;
mod scope;
mod sidecar;
mod sync_waves;
mod target;
mod undo;

use serde_json::Value;

pub(crate) use self::record::{Recorded, Topic};
use self::{
    aggregator::{Aggregation, HookEntry},
    capture::TrafficCapture,
    error::WorkloadError,
    injection::{Injection, Notes},
    plan::{Plan, plan},
    target::Target,
    undo::Restored,
};
pub use self::{
    error::Error,
    kustomize::{COMPONENT_MARK, Component},
    options::{CloseBypass, Mount, Options, PolicyVersion, Settings, Stage},
};
use crate::manifest::{Changes, Stream};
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
        result: Plan {
            injections,
            left_out,
        },
        notes,
    } = plan(&restored, options)?;
    let mut changes = Changes::new();
    restored.replace_hook_owners(&injections, &mut changes)?;
    for Injection {
        workload,
        services,
        generated,
        settings,
        risks,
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
        let memory = record::Memory {
            settings: &settings,
            risks: &risks,
            left_out: &left_out,
        };
        let position = restored.replace(workload, Some(&memory), &mut changes)?;
        for object in generated.into_iter().rev() {
            changes
                .entry(restored.position_of_generated(&object).unwrap_or(position))
                .or_default()
                .insert(0, object);
        }
    }
    restored.shorten_left_out(&left_out, &mut changes)?;
    Ok(Output {
        result: stream.render(&changes),
        notes,
    })
}

pub fn inject_as_component(input: &[u8], options: &Options) -> Result<Output<Component>, Error> {
    let stream = Stream::parse(input)?;
    let (objects, repeats) = kustomize::without_repeats(&stream.objects());
    let restored = Restored::new(&objects)?;
    if restored.is_injected() {
        return Err(Error::AlreadyInjected);
    }
    let Output {
        result: Plan { injections, .. },
        mut notes,
    } = plan(&restored, options)?;
    notes.extend(repeats);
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

/// Adds one sidecar to `injection`. The choices do not depend on each other, so all that are open come back at once.
fn inject_one(
    target: &Target<'_>,
    objects: &[&Value],
    options: &Options,
    injection: &mut Injection,
    notes: &mut Notes,
) -> Result<(), Vec<WorkloadError>> {
    let unsupported = preflight::unsupported(target, objects);
    let mut problems: Vec<_> = unsupported.into_iter().map(WorkloadError::from).collect();
    let aggregation =
        Aggregation::plan(target, objects).map_err(|error| problems.push(error.into()));
    let capture = TrafficCapture::choose(target, objects, &options.image)
        .map_err(|error| problems.push(error.into()));
    let certificate =
        certificate::find(target, objects, notes).map_err(|error| problems.push(error.into()));
    if let (Err(error), Ok(_)) = (target.origins(), &aggregation) {
        problems.push(configuration::ConfigurationError::from(error).into());
    }
    match (aggregation, capture, certificate) {
        (Ok(aggregation), Ok(capture), Ok(certificate)) if problems.is_empty() => {
            let choices = (aggregation, capture, certificate);
            carry_out(target, choices, objects, options, injection, notes)
                .map_err(|error| vec![error])
        }
        _ => Err(problems),
    }
}

fn carry_out(
    target: &Target<'_>,
    (aggregation, capture, certificate): (
        Option<Aggregation>,
        TrafficCapture,
        certificate::Certificate,
    ),
    objects: &[&Value],
    options: &Options,
    injection: &mut Injection,
    notes: &mut Notes,
) -> Result<(), WorkloadError> {
    injection
        .hooks
        .extend(target.hooks.iter().map(HookEntry::unchanged));
    let (file, config) = configuration::generate(
        target,
        objects,
        &capture,
        &certificate,
        aggregation.as_ref(),
        options.mode,
    )?;
    let listeners = config.listen.iter().chain(&config.admin_listen);
    injection
        .ports
        .extend(listeners.map(|listen| listen.port()));
    capture.apply(target, objects, &config, &options.image, injection, notes)?;
    sidecar::add(
        target,
        &certificate,
        (&file, &config),
        &options.image,
        injection,
        notes,
    )?;
    if let Some(aggregation) = aggregation {
        aggregation.apply(target, &config, injection, notes)?;
    }
    metrics::apply(target, objects, &config, injection, notes);
    sync_waves::join(target, injection, notes);
    mesh::extend_port_lists(target, &config, &mut injection.workload, notes);
    mesh::report(target, objects, &config, notes);
    risks::report(target, objects, &config, notes);
    Ok(())
}
