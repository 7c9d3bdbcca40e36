//! Whether the sidecar has its files and its keys.

use webhook_auth_proxy_config::{Issuer, Mode, TlsSource};

use crate::{
    doctor::{
        Facts,
        report::{Finding, Kind, State},
        sidecar::Sidecar,
    },
    manifest::{Hook, Object, mounted_file},
    named_files::named_files,
};

const USUAL_ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub(super) fn configuration(sidecar: &Sidecar<'_>, facts: &Facts) -> Option<Finding> {
    let (message, fix) = match (&sidecar.config, &sidecar.config_file) {
        (Some(Err(error)), _) => {
            let error = error.to_string();
            let first_line = error.lines().next().unwrap_or_default();
            (
                format!("its configuration is not valid, so no new pod can start: {first_line}"),
                "Run `webhook-auth-proxy check` on the file.",
            )
        }
        (None, Some(file)) if facts.could_list("configmaps", sidecar.namespace()) => (
            format!("ConfigMap {} with {} was not found", file.name, file.key),
            "Apply it together with the workload.",
        ),
        _ => return None,
    };
    Some(
        Finding::new(Kind::InvalidConfiguration, sidecar.title(), message, fix)
            .making(State::Broken),
    )
}

pub(super) fn sub_paths(sidecar: &Sidecar<'_>) -> Vec<Finding> {
    let others = sidecar.config().map(named_files).unwrap_or_default();
    let others: Vec<_> = others
        .into_iter()
        .filter_map(|path| mounted_file(&sidecar.pod, sidecar.container, path))
        .collect();
    let frozen = sidecar
        .config_file
        .iter()
        .chain(&others)
        .filter(|file| file.is_sub_path)
        .map(|file| {
            let message = format!(
                "{} of {} {} is mounted by subPath, so a change never reaches a running pod",
                file.key, file.kind, file.name
            );
            Finding::new(
                Kind::SubPath,
                sidecar.title(),
                message,
                "Mount the whole volume as a directory.",
            )
        });
    frozen.collect()
}

fn as_its_account(sidecar: &Sidecar<'_>) -> String {
    let name = sidecar.pod.spec["serviceAccountName"]
        .as_str()
        .unwrap_or("default");
    format!(
        "--as system:serviceaccount:{}:{name}",
        sidecar.namespace().unwrap_or("NAMESPACE")
    )
}

pub(super) fn keys(sidecar: &Sidecar<'_>, hooks: &[&Hook<'_>]) -> Option<Finding> {
    let can_i = format!(
        "`kubectl auth can-i get /openid/v1/jwks {}`",
        as_its_account(sidecar)
    );
    let all_are_aggregated = !hooks.is_empty() && hooks.iter().all(|hook| hook.is_aggregated());
    let depends_on_keys = sidecar.mode() == Some(Mode::Enforce)
        && !all_are_aggregated
        && sidecar
            .config()
            .is_some_and(|config| config.client_certificates.is_none());
    let sources = sidecar
        .statuses()
        .flat_map(|(pod, status)| status.keys.iter().map(move |keys| (pod, status, keys)));
    if let Some((pod, status, keys)) = sources
        .filter(|(_, _, keys)| keys.error.is_some())
        .min_by_key(|(_, _, keys)| keys.usable)
    {
        let message = format!(
            "{pod} cannot fetch the keys of {}, and has {} to use: {}",
            keys.source,
            keys.usable,
            keys.error.as_deref()?
        );
        let fix = match keys.source.as_str() {
            "cluster" => format!(
                "{can_i} must say yes; if not, bind the ClusterRole system:service-account-issuer-discovery. Then check egress."
            ),
            _ => "Check the issuer's address, its caFile and the pod's egress.".into(),
        };
        let has_none = status.keys.iter().all(|keys| keys.usable == 0);
        return Some(
            Finding::new(Kind::KeysUnreachable, sidecar.title(), message, fix)
                .breaking_if(depends_on_keys && has_none),
        );
    }
    let directory = &sidecar
        .config()
        .filter(|config| config.issuers.contains(&Issuer::Cluster))?
        .service_account_dir;
    let is_mounted = sidecar.container["volumeMounts"]
        .items()
        .iter()
        .any(|mount| directory.starts_with(mount["mountPath"].text()));
    let is_automatic =
        directory == USUAL_ACCOUNT_DIR && sidecar.pod.spec["automountServiceAccountToken"] != false;
    let message =
        "the sidecar has no service account token, which it needs to fetch the cluster's keys";
    let fix = format!(
        "Project a token and kube-root-ca.crt at {}, as `inject` does. Then {can_i} must say yes.",
        directory.display()
    );
    let aggregator = sidecar.config()?.aggregator.as_ref();
    let reads_front_proxy_ca =
        aggregator.is_some_and(|aggregator| aggregator.front_proxy.is_none());
    (!is_mounted && !is_automatic).then(|| {
        Finding::new(Kind::KeysUnreachable, sidecar.title(), message, fix).breaking_if(
            depends_on_keys || (reads_front_proxy_ca && sidecar.mode() == Some(Mode::Enforce)),
        )
    })
}

fn reload_fix(sidecar: &Sidecar<'_>, component: &str) -> String {
    let config = sidecar.config();
    let aggregator = config.and_then(|config| config.aggregator.as_ref());
    let account = as_its_account(sidecar);
    match (
        component,
        config.map(|config| &config.tls.source),
        aggregator,
    ) {
        ("certificate", Some(TlsSource::Secret(name)), _) => format!(
            "`kubectl auth can-i get secret/{name} -n {} {account}` must say yes, and the Secret must be filled.",
            sidecar.namespace().unwrap_or_default()
        ),
        ("front_proxy", _, Some(aggregator)) if aggregator.front_proxy.is_none() => format!(
            "`kubectl auth can-i get configmap/extension-apiserver-authentication -n kube-system {account}` must say yes. If that ConfigMap has no front-proxy CA, set aggregator.caFile."
        ),
        ("ca_bundle", _, Some(aggregator)) => format!(
            "`kubectl auth can-i patch apiservice/v1.{} {account}` must say yes, and the object in aggregator.caBundleFrom must be readable and have a caBundle.",
            aggregator.group
        ),
        _ => "Correct the file. The last good one, if any, stays in force until the pod restarts."
            .into(),
    }
}

pub(super) fn reloads(sidecar: &Sidecar<'_>, hooks: &[&Hook<'_>]) -> Vec<Finding> {
    let depends_on_front_proxy =
        sidecar.mode() == Some(Mode::Enforce) && hooks.iter().any(|hook| hook.is_aggregated());
    let mut findings = Vec::new();
    for (pod, status) in sidecar.statuses() {
        for (component, error) in &status.reload_errors {
            let fails_calls = match component.as_str() {
                "certificate" => status.certificate.is_none(),
                "front_proxy" => {
                    depends_on_front_proxy
                        && status
                            .aggregator
                            .as_ref()
                            .is_some_and(|aggregator| !aggregator.has_ca)
                }
                _ => false,
            };
            let finding = Finding::new(
                Kind::ReloadFailing,
                sidecar.title(),
                format!("{pod} cannot load its {component}: {error}"),
                reload_fix(sidecar, component),
            );
            findings.push(finding.breaking_if(fails_calls));
        }
        if !status.restart_required.is_empty() {
            let message = format!(
                "{pod} still runs with the old {}",
                status.restart_required.join(" and ")
            );
            findings.push(Finding::new(
                Kind::ReloadFailing,
                sidecar.title(),
                message,
                "Run `kubectl rollout restart`.",
            ));
        }
    }
    findings
}

pub(super) fn changing_mode(sidecar: &Sidecar<'_>) -> Option<Finding> {
    let wanted = sidecar.config()?.mode;
    let behind: Vec<_> = sidecar
        .statuses()
        .filter(|(_, status)| {
            status.mode != wanted.to_string() && !status.reload_errors.contains_key("config")
        })
        .map(|(pod, _)| pod)
        .collect();
    let message = format!(
        "its ConfigMap says {wanted}, which has not reached {} yet",
        behind.join(", ")
    );
    let fix = "Wait a minute or two for the kubelet to update the file. `kubectl delete pod` skips the wait.";
    (!behind.is_empty()).then(|| Finding::new(Kind::ModeChanging, sidecar.title(), message, fix))
}
