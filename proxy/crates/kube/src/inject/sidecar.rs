//! The container, its volumes and its ConfigMap.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use webhook_auth_proxy_config::Config;

use super::{
    Injection, Notes,
    certificate::{Certificate, Keys},
    edit::{EditError, at, container, merge, pod_spec, push},
    target::Target,
};
use crate::{manifest::Object, named_files::named_files, names::GENERATED_FOR};

pub(super) const CONFIG_DIRECTORY: &str = "/etc/webhook-auth-proxy";
pub(super) const TLS_DIRECTORY: &str = "/var/run/webhook-auth-proxy/tls";
const BINARY: &str = "/webhook-auth-proxy";
const IMAGE_USER: u32 = 65532;
/// docs/performance.md derives these from the measured figures.
const CPU_REQUEST: &str = "25m";
const MEMORY_REQUEST: &str = "16Mi";
/// The webhook outlives the sidecar's delay by this much, so that the last calls find it there.
const SLEEP_MARGIN_SECONDS: u64 = 2;
const DEFAULT_GRACE_SECONDS: u64 = 30;

/// Why the container cannot be added.
#[derive(Debug, thiserror::Error)]
pub enum SidecarError {
    #[error("admin.listen is empty")]
    NoAdminPort,
    #[error("two volumes would be mounted at {directory}. Choose another directory")]
    MountedTwice { directory: PathBuf },
    #[error(
        "nothing provides {file}. Add --mount-secret NAME={directory} or --mount-configmap NAME={directory}"
    )]
    NotMounted { file: PathBuf, directory: PathBuf },
    #[error(transparent)]
    Edit(#[from] EditError),
}

/// An object that exists only for this workload's sidecar.
pub(super) fn generated(
    api_version: &str,
    kind: &str,
    target: &Target<'_>,
    field: &str,
    content: Value,
) -> Value {
    let workload = target.pod.owner;
    let mut metadata = json!({"name": generated_name(target)});
    merge(
        &mut metadata,
        &json!({"namespace": workload.namespace(), "annotations": {GENERATED_FOR: workload.name()}}),
    );
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, field: content})
}

fn generated_name(target: &Target<'_>) -> String {
    format!("{}-{}", target.pod.owner.name(), target.sidecar_name())
}

pub(super) fn add(
    target: &Target<'_>,
    certificate: &Certificate,
    (file, config): (&str, &Config),
    image: &str,
    injection: &mut Injection,
    notes: &mut Notes,
) -> Result<(), SidecarError> {
    let config_map = generated(
        "v1",
        "ConfigMap",
        target,
        "data",
        json!({"config.yaml": file}),
    );
    let routes: Vec<_> = config.routes.iter().map(ToString::to_string).collect();
    notes.change(format_args!(
        "adds {} in {} mode, with routes for {}",
        config_map.title(),
        config.mode,
        routes.join(" ")
    ));
    injection.generated.insert(0, config_map);

    let mut sidecar = sidecar(target, config, image)?;
    let spec = pod_spec(&mut injection.workload)?;
    for (suffix, path, source) in volumes(target, certificate, config) {
        let name = format!("{}-{suffix}", target.sidecar_name());
        push(
            &mut sidecar,
            &["volumeMounts"],
            json!({"name": name, "mountPath": path, "readOnly": true}),
        )?;
        let mut volume = json!({"name": name});
        merge(&mut volume, &source);
        push(spec, &["volumes"], volume)?;
    }
    if let Some(patch) = &target.settings.sidecar_patch {
        merge(&mut sidecar, patch);
    }
    require_mounted(config, &sidecar)?;

    let kind = if target.settings.plain_container {
        "container"
    } else {
        "native sidecar"
    };
    let known_as = if target.profile.name.is_empty() {
        String::new()
    } else {
        format!(" (profile {})", target.profile.name)
    };
    notes.change(format_args!(
        "adds the {kind} {} in front of container {}{known_as}",
        target.sidecar_name(),
        target.container["name"].text()
    ));
    notes.change(match certificate {
        Certificate::Mounted { secret, keys } => format!("the sidecar serves {keys} from Secret {secret}"),
        Certificate::Followed { secret, is_ca } => {
            let what = if *is_ca { "issues its own leaf from the CA in" } else { "serves the certificate in" };
            format!("the sidecar {what} Secret {secret}, which the pod's service account must be able to get and watch")
        }
    });
    if sidecar["readinessProbe"].is_null() {
        notes.change(
            "the sidecar has no readiness probe, because the pod also carries other traffic",
        );
    }
    push(
        spec,
        &[if target.settings.plain_container {
            "containers"
        } else {
            "initContainers"
        }],
        sidecar,
    )?;
    order_shutdown(target, config, &mut injection.workload, notes)
}

fn sidecar(target: &Target<'_>, config: &Config, image: &str) -> Result<Value, SidecarError> {
    let admin_port = config
        .admin_listen
        .first()
        .map(|listen| listen.port())
        .ok_or(SidecarError::NoAdminPort)?;
    let probe = |path: &str, period: u32, failures: u32| json!({"httpGet": {"path": path, "port": admin_port}, "periodSeconds": period, "timeoutSeconds": 3, "failureThreshold": failures});
    let mut sidecar = json!({
        "name": target.sidecar_name(),
        "image": image,
        "command": [BINARY, "serve", "--config", format!("{CONFIG_DIRECTORY}/config.yaml")],
        "env": [{"name": "POD_IPS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIPs"}}}],
        "ports": [{"name": target.numbered("auth-admin"), "containerPort": admin_port}],
        // Not /readyz: the webhook starts only after this probe, and may be the one that makes the certificate.
        "startupProbe": probe("/livez", 1, 60),
        "livenessProbe": probe("/livez", 10, 6),
        "lifecycle": {"preStop": {"exec": {"command": [BINARY, "drain"]}}},
        "resources": {"requests": {"cpu": CPU_REQUEST, "memory": MEMORY_REQUEST}},
        "securityContext": {
            "runAsNonRoot": true,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    let conditional = json!({
        "restartPolicy": (!target.settings.plain_container).then_some("Always"),
        "readinessProbe": (!carries_traffic(target)).then(|| probe("/readyz", 2, 3)),
        // OpenShift assigns the user, so one is set only to undo a pod that runs as root.
        "securityContext": {"runAsUser": (target.pod.spec["securityContext"]["runAsUser"] == 0).then_some(IMAGE_USER)},
    });
    merge(&mut sidecar, &conditional);
    Ok(sidecar)
}

/// Whether an unready sidecar would take more than the webhook out of a Service.
fn carries_traffic(target: &Target<'_>) -> bool {
    let is_for_monitoring = |service: &Value, entry: &Value| {
        let names = format!(
            "{} {} {}",
            service.name(),
            entry["name"],
            entry["targetPort"]
        );
        ["metric", "monitor", "prometheus", "health", "pprof"]
            .iter()
            .any(|word| names.contains(word))
    };
    let mut entries = target.services.iter().flat_map(|service| {
        service["spec"]["ports"]
            .items()
            .iter()
            .map(move |entry| (service, entry))
    });
    target.profile.carries_traffic
        || entries.any(|(service, entry)| {
            target.pod.target_of(entry) != Some(target.port) && !is_for_monitoring(service, entry)
        })
}

/// Each is a name, a directory and a source. None is a `subPath`, which would never be updated.
fn volumes(
    target: &Target<'_>,
    certificate: &Certificate,
    config: &Config,
) -> Vec<(String, String, Value)> {
    // Its own, because charts can turn off the automatic one.
    let identity = json!({"projected": {"sources": [
        {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]}});
    let mut volumes = vec![
        (
            "config".into(),
            CONFIG_DIRECTORY.into(),
            json!({"configMap": {"name": generated_name(target)}}),
        ),
        (
            "token".into(),
            config.service_account_dir.display().to_string(),
            identity,
        ),
    ];
    if let Certificate::Mounted { secret, keys } = certificate {
        // Optional, since some webhooks make it themselves.
        let mut source = json!({"secretName": secret, "optional": true});
        if let Keys::Named { cert, key } = keys {
            source["items"] =
                json!([{"key": cert, "path": "tls.crt"}, {"key": key, "path": "tls.key"}]);
        }
        volumes.push((
            "tls".into(),
            TLS_DIRECTORY.into(),
            json!({"secret": source}),
        ));
    }
    for (index, mount) in target.settings.secret_mounts.iter().enumerate() {
        volumes.push((
            format!("secret-{index}"),
            mount.path.clone(),
            json!({"secret": {"secretName": mount.name}}),
        ));
    }
    for (index, mount) in target.settings.config_map_mounts.iter().enumerate() {
        volumes.push((
            format!("configmap-{index}"),
            mount.path.clone(),
            json!({"configMap": {"name": mount.name}}),
        ));
    }
    volumes
}

fn require_mounted(config: &Config, sidecar: &Value) -> Result<(), SidecarError> {
    let directories: Vec<_> = sidecar["volumeMounts"]
        .items()
        .iter()
        .map(|mount| Path::new(mount["mountPath"].text()))
        .collect();
    if let Some(twice) = directories
        .iter()
        .enumerate()
        .find_map(|(index, path)| directories[..index].contains(path).then_some(path))
    {
        return Err(SidecarError::MountedTwice {
            directory: twice.to_path_buf(),
        });
    }
    let is_mounted = |file: &Path| {
        directories.iter().any(|directory| {
            *directory != Path::new(CONFIG_DIRECTORY) && file.starts_with(directory)
        })
    };
    match named_files(config)
        .into_iter()
        .find(|file| !is_mounted(file))
    {
        Some(file) => {
            let directory = file.parent().unwrap_or(file).to_owned();
            Err(SidecarError::NotMounted {
                file: file.to_owned(),
                directory,
            })
        }
        None => Ok(()),
    }
}

/// A sidecar cannot finish calls for a webhook that has already quit, so the webhook waits for it.
fn order_shutdown(
    target: &Target<'_>,
    config: &Config,
    workload: &mut Value,
    notes: &mut Notes,
) -> Result<(), SidecarError> {
    let seconds = config.shutdown_delay.as_secs() + SLEEP_MARGIN_SECONDS;
    if !target.container["lifecycle"]["preStop"].is_null() {
        notes.risk(format_args!("the webhook keeps its own preStop hook; calls can be delayed during a rollout unless that takes {seconds} s or more"));
        return Ok(());
    }
    if target.settings.plain_container {
        notes.risk(format_args!("a cluster without native sidecars has no preStop sleep either; calls can be delayed during a rollout unless the webhook serves for {seconds} s after SIGTERM"));
        return Ok(());
    }
    let grace = target.pod.spec["terminationGracePeriodSeconds"]
        .as_u64()
        .unwrap_or(DEFAULT_GRACE_SECONDS)
        .saturating_add(seconds);
    *at(
        container(workload, target.container_index)?,
        &["lifecycle", "preStop"],
    )? = json!({"sleep": {"seconds": seconds}});
    *at(pod_spec(workload)?, &["terminationGracePeriodSeconds"])? = grace.into();
    notes.change(format_args!("the webhook sleeps {seconds} s before it stops, so that calls can finish, and the grace period grows to {grace} s"));
    Ok(())
}
