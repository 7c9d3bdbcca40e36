//! Finds the setting that moves a webhook to loopback.

use std::fmt;

use serde_json::{Value, json};
use webhook_auth_proxy_config::is_loopback;

use super::{
    edit::{EditError, push},
    target::Target,
};
use crate::manifest::{Flag, Object, Place, is_wildcard, split_image};

const LOOPBACK: &str = "127.0.0.1";

/// Why a setting cannot move the webhook to loopback.
#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("{argument} has no value. Write --bind-arg=--FLAG={LOOPBACK}")]
    NoValue { argument: String },
    #[error(
        "{argument} must leave the webhook at {LOOPBACK} or {LOOPBACK}:{port}, where the sidecar calls it"
    )]
    NotLoopback { argument: String, port: u16 },
    #[error(
        "its variable {name} has no plain value to replace. Give it one, or add --bind-arg none"
    )]
    IndirectVariable { name: String },
    #[error(
        "{name} cannot be added to its command line, which a shell or `--` hides. Choose with --close-bypass"
    )]
    OpaqueCommandLine { name: String },
    #[error(
        "it has {name} several times, and each is a way around the sidecar. Keep one, or bind the others to {LOOPBACK}"
    )]
    Repeated { name: String },
}

pub(super) enum Rebind {
    /// Appending instead could leave the old address open, since some such flags are lists.
    Replace {
        name: String,
        pointer: String,
        text: String,
    },
    Append(String),
}

/// `None` when the webhook has no such setting, as far as can be told.
pub(super) fn find(target: &Target<'_>) -> Result<Option<Rebind>, BindError> {
    let from_profile = target
        .profile
        .bind_arg
        .as_ref()
        .filter(|_| !is_too_old(target));
    let Some(argument) = target.settings.bind_arg.as_ref().or(from_profile) else {
        return Ok(recognised(target));
    };
    if argument == "none"
        || (target.command_line.is_opaque && target.settings.close_bypass.is_some())
    {
        return Ok(None);
    }
    let rebind = match stated(
        target,
        &argument.replace("{port}", &target.port.to_string()),
    ) {
        // Only the profile asked for it, and there are other ways.
        Err(BindError::OpaqueCommandLine { .. }) if target.settings.bind_arg.is_none() => {
            return Ok(None);
        }
        result => result?,
    };
    // The profile's flag may be there under another name, as OPA's --addr is in -a.
    if matches!(rebind, Rebind::Append(_)) && target.settings.bind_arg.is_none() {
        return Ok(recognised(target).or(Some(rebind)));
    }
    Ok(Some(rebind))
}

fn is_too_old(target: &Target<'_>) -> bool {
    let version = |text: &str| {
        let mut numbers = text
            .trim_start_matches('v')
            .split(['.', '-'])
            .map(|number| number.parse::<u32>().ok());
        numbers.next()?.zip(numbers.next()?)
    };
    let tagged = split_image(target.container["image"].text())
        .1
        .and_then(version)
        .filter(|&tag| tag != (0, 0));
    tagged
        .zip(target.profile.bind_arg_since.as_deref().and_then(version))
        .is_some_and(|(tag, since)| tag < since)
}

fn stated(target: &Target<'_>, argument: &str) -> Result<Rebind, BindError> {
    let (name, value) = argument.split_once('=').ok_or(BindError::NoValue {
        argument: argument.to_owned(),
    })?;
    let (port, address) = (target.port, value.rsplit("://").next().unwrap_or(value));
    let host = address
        .trim_end_matches('/')
        .strip_suffix(&format!(":{port}"));
    if ![LOOPBACK, "localhost"].contains(&host.unwrap_or(address)) {
        return Err(BindError::NotLoopback {
            argument: argument.to_owned(),
            port,
        });
    }
    let is_indirect = |entry: &Value| entry["name"] == name && !entry["value"].is_string();
    if target.container["env"].items().iter().any(is_indirect) {
        return Err(BindError::IndirectVariable {
            name: name.to_owned(),
        });
    }
    let is_private = |flag: &&Flag<'_>| {
        flag.value.starts_with("unix:")
            || (flag.port() != Some(target.port) && flag.host().is_some_and(is_loopback))
    };
    match target
        .command_line
        .all(name)
        .filter(|flag| !is_private(flag))
        .collect::<Vec<_>>()[..]
    {
        [] if name.starts_with('-') && target.command_line.is_opaque => {
            Err(BindError::OpaqueCommandLine {
                name: name.to_owned(),
            })
        }
        [] => Ok(Rebind::Append(argument.to_owned())),
        [flag] if host.is_none() && flag.host().is_some() => {
            Ok(replace(flag, &format!("{value}:{port}")))
        }
        [flag] => Ok(replace(flag, value)),
        _ => Err(BindError::Repeated {
            name: name.to_owned(),
        }),
    }
}

/// Two shapes leave no doubt: `--x=:PORT`, and `--x-host=0.0.0.0` beside `--x-port=PORT`.
fn recognised(target: &Target<'_>) -> Option<Rebind> {
    let flags = &target.command_line.flags;
    let on_port = || flags.iter().filter(|flag| flag.port() == Some(target.port));
    let addresses = on_port()
        .filter(|flag| flag.is_wildcard_on(target.port))
        .map(|flag| replace(flag, &format!("{LOOPBACK}:{}", target.port)));
    let stems: Vec<_> = on_port()
        .filter_map(|flag| flag.words().strip_suffix("port").map(str::to_owned))
        .collect();
    let names_the_host = |flag: &&Flag<'_>| {
        let endings = [
            "host",
            "addr",
            "address",
            "bind address",
            "bind host",
            "listen address",
        ];
        stems.iter().any(|stem| {
            flag.words()
                .strip_prefix(stem)
                .is_some_and(|ending| endings.contains(&ending))
        })
    };
    let hosts = flags
        .iter()
        .filter(names_the_host)
        .filter(|flag| !flag.value.is_empty() && is_wildcard(&flag.value));
    let mut found = addresses.chain(hosts.map(|flag| replace(flag, LOOPBACK)));
    found.next().filter(|_| found.next().is_none())
}

fn replace(flag: &Flag<'_>, value: &str) -> Rebind {
    let Place { pointer, prefix } = &flag.place;
    let scheme = flag
        .value
        .split_once("://")
        .filter(|_| !value.contains("://"))
        .map(|(scheme, _)| format!("{scheme}://"));
    Rebind::Replace {
        name: flag.name.to_owned(),
        pointer: pointer.clone(),
        text: format!("{prefix}{}{value}", scheme.unwrap_or_default()),
    }
}

impl Rebind {
    pub(super) fn apply(&self, container: &mut Value) -> Result<(), EditError> {
        match self {
            Self::Replace { pointer, text, .. } => {
                let slot = container
                    .pointer_mut(pointer)
                    .ok_or(EditError::NoArgument)?;
                *slot = text.as_str().into();
                Ok(())
            }
            Self::Append(argument) => match argument
                .split_once('=')
                .filter(|_| !argument.starts_with('-'))
            {
                Some((name, value)) => {
                    push(container, &["env"], json!({"name": name, "value": value}))
                }
                None => push(container, &["args"], argument.as_str().into()),
            },
        }
    }

    /// What else the setting may do, where no profile vouches for it.
    pub(super) fn risk(&self, target: &Target<'_>) -> Option<String> {
        let (setting, container) = (self.to_string(), target.container);
        let has_no_words =
            container["command"].items().is_empty() && container["args"].items().is_empty();
        if has_no_words && setting.starts_with('-') {
            return Some(format!(
                "{setting} becomes its only argument, in place of any that the image has"
            ));
        }
        let is_for_any_port = target.profile.bind_arg.is_none()
            && !setting.ends_with(&target.port.to_string())
            && !setting.to_lowercase().contains("webhook");
        let mut probes = target.pod.probes().into_iter();
        let other = probes.find(|probe| {
            is_for_any_port && container["name"] == probe.container && probe.port != target.port
        })?;
        Some(format!(
            "if {setting} also moves port {}, its probe will fail; then add --bind-arg none",
            other.port
        ))
    }
}

impl fmt::Display for Rebind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replace { name, text, .. } if !text.starts_with('-') => {
                write!(f, "{name} {text}")
            }
            Self::Replace { text, .. } | Self::Append(text) => f.write_str(text),
        }
    }
}
