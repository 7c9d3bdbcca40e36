//! Sends a webhook's calls through the API server's aggregation layer, which gives them a credential on any cluster.

mod hooks;
mod objects;
mod policy;
mod service;
mod trust;
mod way_back;

use serde_json::{Value, json};
use webhook_auth_proxy_config::{Config, Mode};

pub(super) use self::{hooks::HookEntry, service::refuse_split_services, way_back::way_back};
use self::{service::Service, trust::Trust};
use super::{Injection, Notes, Stage, edit::EditError, target::Target};
use crate::manifest::Object;

/// Why a webhook cannot be called through the aggregator.
#[derive(Debug, thiserror::Error)]
pub enum AggregatorError {
    #[error(
        "nothing in the input tells its namespace, which is part of its API group. Add -n NAMESPACE"
    )]
    NoNamespace,
    #[error(
        "{hook} has a url, and --aggregator moves only hooks that name a Service. Write its clientConfig.service instead"
    )]
    UrlHook { hook: String },
    #[error(
        "it registers {origin}, and an APIService checks the certificate for {host}. Have it register that host"
    )]
    OtherOrigin { origin: String, host: String },
    #[error(
        "no Service in the input leads to its port {port}, and an APIService needs one. Add it to the input"
    )]
    NoService { port: u16 },
    #[error(
        "it is called through the Services {names}, and its APIService can name only one. Give all its hooks the same Service, or use --aggregator off"
    )]
    SeveralServices { names: String },
    #[error(
        "{other} gets calls from the same Service, so the two need the same --aggregator. Inject them in one run"
    )]
    SplitService { other: String },
    #[error(
        "it writes its own hooks, and its APIService must trust what they do. Name one that always exists in the profile, as `registersItself.configuration: validating/NAME`"
    )]
    NoBundleSource,
    #[error("the caBundle of {hook} is not base64")]
    BundleNotBase64 { hook: String },
    #[error("--config-patch removes `aggregator`. Leave it in, or use --aggregator off")]
    PatchedAway,
    #[error(transparent)]
    Edit(#[from] EditError),
}

/// What is known before the sidecar's file is written. `--config-patch` has the last word, so the objects follow that file.
pub(super) struct Aggregation {
    service: Service,
    trust: Trust,
}

impl Aggregation {
    /// `None` for `--aggregator off`.
    pub(super) fn plan(
        target: &Target<'_>,
        objects: &[&Value],
    ) -> Result<Option<Self>, AggregatorError> {
        if target.settings.stage() == Stage::Off {
            return Ok(None);
        }
        Ok(Some(Self {
            service: Service::of(target)?,
            trust: Trust::of(target, objects)?,
        }))
    }

    /// The `aggregator` section. It is the same for `prepare` and `on`, so hooks and file may arrive in any order.
    pub(super) fn section(&self) -> Value {
        let Service {
            name, namespace, ..
        } = &self.service;
        let mut section =
            json!({"group": format!("{name}.{namespace}.webhook-auth-proxy.internal")});
        if let Some(source) = &self.trust.source_to_follow {
            section["caBundleFrom"] = source.as_str().into();
        }
        section
    }

    pub(super) fn apply(
        &self,
        target: &Target<'_>,
        config: &Config,
        injection: &mut Injection,
        notes: &mut Notes,
    ) -> Result<(), AggregatorError> {
        let aggregator = config
            .aggregator
            .as_ref()
            .ok_or(AggregatorError::PatchedAway)?;
        let is_trust_unknown = target.hooks.is_empty() && aggregator.ca_bundle_from.is_none();
        if is_trust_unknown {
            return Err(AggregatorError::NoBundleSource);
        }
        let owner = objects::Owner {
            workload: target.pod,
            namespace: &self.service.namespace,
        };
        injection.generated.extend(owner.rights(aggregator, notes));
        injection
            .generated
            .push(owner.api_service(aggregator, &self.service, &self.trust, notes));
        notes.risk(cost(target, &aggregator.group));

        if target.settings.stage() == Stage::Prepare {
            notes.change(
                "leaves the hooks where they are; go on to --aggregator on once `doctor` says so",
            );
            return Ok(());
        }
        injection.hooks = hooks::moved(target, &aggregator.group, notes)?;
        if target.profile.registers_itself.is_some() {
            let version = target.settings.policy_version.unwrap_or_default();
            injection.generated.extend(policy::generate(
                target,
                &owner,
                &self.service,
                &aggregator.group,
                version,
                notes,
            ));
        } else if !target.profile.routes.is_empty() {
            notes.risk(format_args!(
                "hooks that are not in the input stay without a credential until you give them the Service default/kubernetes, and /apis/{}/v1 before their path",
                aggregator.group
            ));
        }
        notes.passing_risk(match config.mode {
            Mode::Enforce => "on a running webhook, calls fail unless `--aggregator prepare` and then `--aggregator on` were each rolled out in observe first",
            _ => "on a running webhook, calls fail unless `--aggregator prepare` was rolled out first",
        });
        Ok(())
    }
}

fn cost(target: &Target<'_>, group: &str) -> String {
    let workload = target.pod.owner;
    let has_one_replica =
        workload.kind() != "DaemonSet" && workload["spec"]["replicas"].as_u64().unwrap_or(1) == 1;
    let replicas = if has_one_replica {
        "it has one replica, and wants two"
    } else {
        "keep two replicas or more"
    };
    format!(
        "while no pod answers for APIService v1.{group}, no namespace in the cluster finishes deleting, so {replicas}; \
        an APIService that outlives its sidecar does this for good, so delete it first"
    )
}
