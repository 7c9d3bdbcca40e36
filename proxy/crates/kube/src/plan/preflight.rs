//! What stops `inject` before it changes anything.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;

use super::target::Target;
use crate::{
    cluster::{ServiceRef, config_maps_of, declares},
    manifest::{CommandLine, Flag, Object, split_image},
    names::CONTAINER,
    settings::{Options, Stage},
};

/// Two workloads that cannot be injected in one run.
#[derive(Debug, thiserror::Error)]
pub enum Conflict {
    #[error("{both} would share a ConfigMap. Rename one of them")]
    SharedConfigMap { both: String },
    #[error(
        "{flag} would apply to both {both}. Say which with --workload, and pipe the result through `inject` again for the rest"
    )]
    SharedFlag { flag: &'static str, both: String },
}

/// A workload that a sidecar cannot front as it is.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unsupported {
    #[error(
        "it has a container named {CONTAINER} that `inject` did not add. Remove it, or leave this workload out with --workload"
    )]
    ForeignSidecar,
    #[error("it has no metadata.name, from which its ConfigMap takes its own")]
    NoName,
    #[error(
        "its init container {name} has the webhook's port, and only an ordinary one can be fronted. If the webhook is another, name it with --container"
    )]
    InitContainer { name: String },
    #[error(
        "{api_service} uses the same port, and needs the API server's client certificate, which the sidecar cannot present. Give the webhook a port of its own"
    )]
    SharedWithApiService { api_service: String },
    #[error(
        "its setting {name} demands client certificates, and the sidecar cannot present the API server's. \
        Remove it and set clientCertificates in --config-patch; or, if it is about something else, add --ignore-flag {name}"
    )]
    ClientCertificates { name: String },
    #[error("several of its containers serve hooks. Say which one {flag} is for with --container")]
    FlagForWhichContainer { flag: &'static str },
    #[error(
        "its pods run on Windows, and the sidecar runs only on Linux. Leave this workload out with --workload"
    )]
    Windows,
    #[error(
        "--aggregator cannot move hooks that are not in the input. Describe the product with --profile FILE, with `registersItself`"
    )]
    GuessAggregated,
}

/// About several workloads at once.
pub(super) fn refuse_ambiguous(targets: &[Target<'_>], options: &Options) -> Result<(), Conflict> {
    let for_one_product = options
        .settings
        .flag_for_one_product()
        .filter(|_| options.workloads.is_empty());
    let product = |target: &Target<'_>| split_image(target.container["image"].text()).0.to_owned();
    let mut by_name = HashMap::new();
    for one in targets {
        let both = |other: &Target<'_>| {
            (!std::ptr::eq(other.pod.owner, one.pod.owner))
                .then(|| format!("{} and {}", other.pod.owner.title(), one.pod.owner.title()))
        };
        if let Some(both) = both(
            by_name
                .entry((one.pod.owner.name(), &one.namespace))
                .or_insert(one),
        ) {
            return Err(Conflict::SharedConfigMap { both });
        }
        if let Some((flag, both)) = for_one_product
            .filter(|_| product(one) != product(&targets[0]))
            .zip(both(&targets[0]))
        {
            return Err(Conflict::SharedFlag { flag, both });
        }
    }
    Ok(())
}

pub(super) fn unsupported(target: &Target<'_>) -> Vec<Unsupported> {
    let by_shape = refuse_shape(target).err();
    by_shape
        .into_iter()
        .chain(client_certificate_flags(target))
        .collect()
}

fn refuse_shape(target: &Target<'_>) -> Result<(), Unsupported> {
    if let Some(flag) = target.unassigned_flag {
        return Err(Unsupported::FlagForWhichContainer { flag });
    }
    let spec = target.pod.spec;
    if spec["os"]["name"] == "windows" || spec["nodeSelector"]["kubernetes.io/os"] == "windows" {
        return Err(Unsupported::Windows);
    }
    if target.settings.stage() != Stage::Off
        && target.hooks.is_empty()
        && target.profile.registers_itself.is_none()
    {
        return Err(Unsupported::GuessAggregated);
    }
    if target.pod.owner.name().is_empty() {
        return Err(Unsupported::NoName);
    }
    if target.settings.container.is_none()
        && let Some(early) = target.pod.spec["initContainers"]
            .items()
            .iter()
            .find(|one| declares(one, target.port))
    {
        return Err(Unsupported::InitContainer {
            name: early["name"].text().to_owned(),
        });
    }
    let shares_the_port = |called: &ServiceRef| {
        target.service_ports().any(|(service, entry)| {
            called.name == service.name()
                && service.may_be_in(Some(&called.namespace))
                && entry["port"].port() == Some(called.port)
        })
    };
    if let Some(api) = target
        .cluster
        .foreign_api_services
        .iter()
        .find(|api| shares_the_port(&api.service))
    {
        return Err(Unsupported::SharedWithApiService {
            api_service: api.title(),
        });
    }
    if target
        .pod
        .containers()
        .any(|container| container["name"] == CONTAINER)
    {
        return Err(Unsupported::ForeignSidecar);
    }
    Ok(())
}

fn client_certificate_flags(target: &Target<'_>) -> Vec<Unsupported> {
    let is_ignored = |flag: &Flag<'_>| {
        target
            .settings
            .ignored_flags
            .iter()
            .any(|name| name.trim_start_matches('-') == flag.name)
    };
    let hidden = json!({"args": hidden_settings(target)});
    let in_script = CommandLine::of(&hidden);
    let flags = target.command_line.flags.iter().chain(&in_script.flags);
    let names: BTreeSet<_> = flags
        .filter(|flag| demands_client_certificates(flag) && !is_ignored(flag))
        .map(|flag| flag.name.to_owned())
        .collect();
    names
        .into_iter()
        .map(|name| Unsupported::ClientCertificates { name })
        .collect()
}

/// As flags: the words of a script or of a variable such as `JAVA_OPTS`, and the lines of the ConfigMaps that it reads.
fn hidden_settings(target: &Target<'_>) -> Vec<String> {
    let container = target.container;
    let words = ["command", "args"]
        .into_iter()
        .flat_map(|list| container[list].items());
    let values = container["env"]
        .items()
        .iter()
        .map(|variable| &variable["value"]);
    let words = words
        .chain(values)
        .flat_map(|word| word.text().split_whitespace());
    let mut settings: Vec<_> = words.map(str::to_owned).collect();

    let config_maps = config_maps_of(&target.pod, container).into_iter();
    let config_maps = config_maps.filter_map(|name| {
        target
            .cluster
            .objects
            .find("ConfigMap", target.namespace.as_deref(), name)
    });
    for (key, text) in config_maps
        .filter_map(|one| one["data"].as_object())
        .flatten()
    {
        let whole = (!text.text().contains('\n')).then_some((key.as_str(), text.text()));
        let lines = text
            .text()
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        for (name, value) in lines
            .filter_map(|line| line.split_once([':', '=']))
            .chain(whole)
        {
            let [name, value] =
                [name, value].map(|part| part.trim_matches([' ', '"', '\'', ',', '-']));
            settings.extend((!name.contains(' ')).then(|| format!("--{name}={value}")));
        }
    }
    settings
}

fn demands_client_certificates(flag: &Flag<'_>) -> bool {
    let words = format!(" {} ", flag.words());
    let has_any = |phrases: &[&str]| {
        phrases
            .iter()
            .any(|phrase| words.contains(&format!(" {phrase} ")))
    };
    let is_on = !matches!(
        flag.value.to_lowercase().as_str(),
        "" | "false"
            | "none"
            | "off"
            | "0"
            | "no"
            | "want"
            | "request"
            | "optional"
            | "noclientcert"
    );
    let is_about_clients = has_any(&[
        "client ca",
        "client cn",
        "client verification",
        "client auth",
        "verify client",
        "require client",
        "mtls",
        "mutual tls",
        "cert reqs",
        "client certificate required",
        "client cert required",
    ]);
    (is_about_clients && is_on && !has_any(&["metrics", "requestheader"]))
        || (flag.name == "authentication" && flag.value == "tls")
}
