//! The one Service that the APIService names.

use std::collections::BTreeSet;

use serde_json::Value;

use super::error::AggregatorError;
use crate::{cluster::ServiceRef, manifest::Object, plan::target::Target, settings::Stage};

pub(super) struct Service {
    pub called: ServiceRef,
    /// All that lead to the webhook.
    pub ports: BTreeSet<u16>,
}

impl Service {
    pub(super) fn of(target: &Target<'_>) -> Result<Self, AggregatorError> {
        if let Some(hook) = target
            .hooks
            .iter()
            .find(|hook| !hook.spec["clientConfig"]["service"].is_object())
        {
            return Err(AggregatorError::UrlHook { hook: hook.title() });
        }
        let called: Vec<_> = target
            .hooks
            .iter()
            .filter_map(|hook| hook.service.as_ref())
            .collect();
        let mut names: BTreeSet<_> = called.iter().map(|service| service.name.as_str()).collect();
        if names.is_empty() {
            names.extend(target.service_ports().map(|(service, _)| service.name()));
        }
        if names.len() > 1 {
            return Err(AggregatorError::SeveralServices {
                names: Vec::from_iter(names).join(" and "),
            });
        }
        let entries: Vec<_> = target
            .service_ports()
            .filter(|(service, _)| names.contains(service.name()))
            .collect();
        let ports: BTreeSet<_> = entries
            .iter()
            .filter_map(|(_, entry)| entry["port"].port())
            .collect();
        let port = called
            .first()
            .map(|service| &service.port)
            .or(ports.first());
        let (Some((service, _)), Some(&port)) = (entries.first(), port) else {
            return Err(AggregatorError::NoService { port: target.port });
        };
        let namespace = service.namespace().or(target.namespace.as_deref());
        let namespace = namespace.ok_or(AggregatorError::NoNamespace)?.to_owned();
        let service = Self {
            called: ServiceRef {
                name: service.name().to_owned(),
                namespace,
                port,
            },
            ports,
        };

        let own = service.origins();
        match target
            .registered_origins()
            .iter()
            .find(|origin| !own.iter().any(|own| own == origin.trim_end_matches('/')))
        {
            Some(origin) => Err(AggregatorError::OtherOrigin {
                origin: origin.clone(),
                host: service.called.host(),
            }),
            None => Ok(service),
        }
    }

    /// Each way in which a `url` can name it.
    pub(super) fn origins(&self) -> Vec<String> {
        let plain = format!("https://{}", self.called.host());
        let mut origins: Vec<_> = self
            .ports
            .iter()
            .map(|port| format!("{plain}:{port}"))
            .collect();
        origins.extend(self.ports.contains(&443).then_some(plain));
        origins
    }
}

/// The aggregator may pick any pod behind the Service, so all must expect it.
pub(in crate::plan) fn split_service(
    target: &Target<'_>,
    stage_of: impl Fn(&Value) -> Stage,
) -> Option<AggregatorError> {
    let other = target.service_ports().find_map(|(service, entry)| {
        target.cluster.behind(service).find(|other| {
            other
                .pod
                .target_of(entry)
                .is_some_and(|port| other.pod.mentions_port(port))
                && stage_of(other.object()) != target.settings.stage()
        })
    })?;
    Some(AggregatorError::SplitService {
        other: other.title(),
    })
}
