//! How calls come to the sidecar, and what keeps them from going around it.

use serde_json::{Value, json};
use webhook_auth_proxy_config::{Config, Guard, Listen};

use super::{
    CloseBypass, Injection, Notes,
    bind::{self, BindError, Rebind},
    edit::{EditError, at, container, pod_spec, push},
    network_policy::{self, PolicyError},
    plain_port,
    ports::{self, FIRST_PORT},
    redirect::{self, RedirectError},
    target::Target,
};
use crate::manifest::{Object, Pod, admits_port, policies_for};

/// Beside 443, the only port that a private GKE control plane can reach.
const GKE_PORT: u16 = 10250;

/// Why calls cannot be brought to the sidecar, or kept from going around it.
#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error("it has no free port")]
    NoFreePort,
    #[error(
        "--config-patch moves the sidecar off port {to}, where calls arrive. Remove `listen` from it"
    )]
    ListenMoved { to: u16 },
    #[error("the kubelet cannot probe an admin.listen on loopback. Remove it from --config-patch")]
    AdminOnLoopback,
    #[error(
        "{service} also selects {other}, which would get calls once it leads to the sidecar's port. Narrow its selector, or use --close-bypass redirect"
    )]
    SharedService { service: String, other: String },
    #[error(
        "it is on hostNetwork, where packet rules would be the node's and no NetworkPolicy applies. \
        Name a flag that moves it to loopback (--bind-arg=--FLAG=127.0.0.1), turn hostNetwork off, or accept the open port with --close-bypass none"
    )]
    HostNetwork,
    #[error(
        "its Namespace enforces the {level} Pod Security level, which forbids the NET_ADMIN that redirect needs. Use --close-bypass network-policy"
    )]
    PodSecurity { level: String },
    #[error(
        "on hostNetwork the sidecar cannot bind port {port}. Move the webhook to a port from 1024 up"
    )]
    LowPortOnHost { port: u16 },
    #[error(
        "--close-port needs packet rules or a NetworkPolicy, and --close-bypass none rules out both. Remove one of the two"
    )]
    NothingToCloseWith,
    #[error(
        "container {container} is probed on port {port}, which packet rules would drop. Move that probe, or use --close-bypass network-policy"
    )]
    ProbeOnClosedPort { container: String, port: u16 },
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Redirect(#[from] RedirectError),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Edit(#[from] EditError),
}

pub(super) struct TrafficCapture {
    strategy: Strategy,
    /// The ports of `--close-port`, and how they are closed.
    closing: Option<(Vec<u16>, CloseBypass)>,
    /// The sidecar's.
    port: u16,
    pub admin_port: u16,
}

enum Strategy {
    /// The webhook moves to loopback and the sidecar takes its port, so nothing outside the pod changes.
    Takeover(Rebind),
    /// The webhook keeps its address, so something else has to close it.
    KeepBind(CloseBypass),
}

impl TrafficCapture {
    pub(super) fn choose(
        target: &Target<'_>,
        objects: &[&Value],
        image: &str,
    ) -> Result<Self, CaptureError> {
        let way = || match way_to_close(target, objects)? {
            CloseBypass::Redirect => {
                Ok(redirect::image(target, image).map(|_| CloseBypass::Redirect)?)
            }
            other => Ok::<_, CaptureError>(other),
        };
        let strategy = match bind::find(target)? {
            Some(rebind) => Strategy::Takeover(rebind),
            None => Strategy::KeepBind(way()?),
        };
        let closing = match plain_port::to_close(target) {
            ports if ports.is_empty() => None,
            ports => Some((ports, way()?)),
        };
        let used = ports::taken(target, objects);
        let mut free = (FIRST_PORT..=u16::MAX).filter(|port| !used.contains(port));
        let mut next_free = || free.next().ok_or(CaptureError::NoFreePort);
        let admin_port = next_free()?;
        let port = match strategy {
            Strategy::Takeover(_) => target.port,
            Strategy::KeepBind(CloseBypass::Redirect) => next_free()?,
            Strategy::KeepBind(_)
                if used.contains(&GKE_PORT) || target.pod.is_on_host_network() =>
            {
                next_free()?
            }
            Strategy::KeepBind(_) => GKE_PORT,
        };
        Ok(Self {
            strategy,
            closing,
            port,
            admin_port,
        })
    }

    pub(super) fn listen(&self) -> String {
        let host = if matches!(self.strategy, Strategy::Takeover(_)) {
            "pod"
        } else {
            ""
        };
        format!("{host}:{}", self.port)
    }

    pub(super) fn guard(&self) -> Option<Guard> {
        match self.strategy {
            Strategy::KeepBind(CloseBypass::Redirect) => Some(Guard::Redirect),
            Strategy::KeepBind(CloseBypass::NetworkPolicy) => Some(Guard::NetworkPolicy),
            _ => None,
        }
    }

    /// Whether the kubelet's probes of this port arrive at the sidecar.
    pub(super) fn takes_probes_of(&self, port: u16, target: &Target<'_>) -> bool {
        let is_moved =
            matches!(&self.closing, Some((ports, CloseBypass::Redirect)) if ports.contains(&port));
        (port == target.port || is_moved)
            && matches!(
                self.strategy,
                Strategy::Takeover(_) | Strategy::KeepBind(CloseBypass::Redirect)
            )
    }

    pub(super) fn apply(
        &self,
        target: &Target<'_>,
        objects: &[&Value],
        config: &Config,
        image: &str,
        injection: &mut Injection,
        notes: &mut Notes,
    ) -> Result<(), CaptureError> {
        let (from, to) = (target.port, self.port);
        if !config.listen.iter().any(|listen| listen.port() == to) {
            return Err(CaptureError::ListenMoved { to });
        }
        if matches!(config.admin_listen[..], [Listen::Address(first), ..] if first.ip().is_loopback())
        {
            return Err(CaptureError::AdminOnLoopback);
        }
        if let (Strategy::KeepBind(way), None) = (&self.strategy, target.settings.close_bypass) {
            notes.change(explain(*way));
        }
        match &self.strategy {
            Strategy::Takeover(rebind) => {
                rebind.apply(container(&mut injection.workload, target.container_index)?)?;
                notes.change(format_args!("the webhook moves to loopback with {rebind}, and the sidecar takes port {from} on the pod's addresses"));
                if target.settings.close_bypass.is_some() && self.closing.is_none() {
                    notes.change(
                        "--close-bypass is not needed here; --bind-arg none would make it apply",
                    );
                }
                if let Some(risk) = rebind.risk(target) {
                    notes.passing_risk(risk);
                }
                allow_low_port(target, &mut injection.workload, notes)?;
            }
            Strategy::KeepBind(CloseBypass::Redirect) => {
                let image = redirect::image(target, image)?;
                notes.change(format_args!("an init container with NET_ADMIN, from {image}, redirects port {from} to the sidecar's {to} and drops direct input"));
                push(
                    pod_spec(&mut injection.workload)?,
                    &["initContainers"],
                    redirect::container(target, &image, to),
                )?;
            }
            Strategy::KeepBind(CloseBypass::NetworkPolicy) => {
                self.repoint_services(target, objects, injection, notes)?;
                network_policy::add(target, objects, &[from], injection, notes)?;
            }
            Strategy::KeepBind(CloseBypass::None) => {
                self.repoint_services(target, objects, injection, notes)?;
                notes.passing_risk(format_args!("any pod can still call the webhook on port {from} and forge the identity headers, so this protects nothing"));
                let policies = policies_for(objects, &target.pod, "Ingress");
                if let [first, ..] = policies[..]
                    && !policies
                        .iter()
                        .any(|policy| admits_port(policy, &target.pod, to))
                {
                    notes.risk(format_args!(
                        "{} does not admit the sidecar's port {to}",
                        first.title()
                    ));
                }
            }
        }
        let has_rules = matches!(self.strategy, Strategy::KeepBind(CloseBypass::Redirect))
            || matches!(self.closing, Some((_, CloseBypass::Redirect)));
        if has_rules && target.settings.close_bypass.is_none() {
            notes.passing_risk(format_args!(
                "its pods start only if {} is published, and the namespace lets an init container run as root with NET_ADMIN; where it does not, as under the baseline level or on OpenShift, add --close-bypass network-policy",
                redirect::image(target, image)?
            ));
        }
        self.close_ports(target, objects, image, injection, notes)
    }

    fn close_ports(
        &self,
        target: &Target<'_>,
        objects: &[&Value],
        image: &str,
        injection: &mut Injection,
        notes: &mut Notes,
    ) -> Result<(), CaptureError> {
        match &self.closing {
            None => Ok(()),
            Some((_, CloseBypass::None)) => Err(CaptureError::NothingToCloseWith),
            Some((ports, CloseBypass::NetworkPolicy)) => Ok(network_policy::add(
                target, objects, ports, injection, notes,
            )?),
            Some((ports, CloseBypass::Redirect)) => {
                plain_port::move_probes(target, &mut injection.workload, notes)?;
                let probes = Pod::of(&injection.workload).probes();
                if let Some(probe) = probes.iter().find(|probe| ports.contains(&probe.port)) {
                    return Err(CaptureError::ProbeOnClosedPort {
                        container: probe.container.to_owned(),
                        port: probe.port,
                    });
                }
                let image = redirect::image(target, image)?;
                notes.change(format_args!("an init container with NET_ADMIN, from {image}, closes the ports {ports:?} to all but the pod itself"));
                let closing = redirect::closing(&image, ports);
                Ok(push(
                    pod_spec(&mut injection.workload)?,
                    &["initContainers"],
                    closing,
                )?)
            }
        }
    }

    fn repoint_services(
        &self,
        target: &Target<'_>,
        objects: &[&Value],
        injection: &mut Injection,
        notes: &mut Notes,
    ) -> Result<(), CaptureError> {
        // A port's name keeps out the pods that lack it, and a number does not.
        for (service, entry) in target.service_ports() {
            let is_kept_out =
                |pod: &&Pod<'_>| pod.is_behind(service) && pod.target_of(entry).is_none();
            if let Some(other) = Pod::templates(objects).iter().find(is_kept_out) {
                return Err(CaptureError::SharedService {
                    service: service.title(),
                    other: other.owner.title(),
                });
            }
        }
        for service in &mut injection.services {
            let title = service.title();
            let entries = at(service, &["spec"])?
                .get_mut("ports")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            for entry in entries.filter(|entry| target.pod.target_of(entry) == Some(target.port)) {
                *at(entry, &["targetPort"])? = self.port.into();
                notes.change(format_args!(
                    "{title} now leads to the sidecar's port {}",
                    self.port
                ));
                notes.passing_risk(format_args!("pods without the sidecar stop answering {title} at once; on a live cluster, roll the pods first and apply the Service and any policy after"));
            }
        }
        Ok(())
    }
}

/// The flag's choice if it can work, and else the strongest that the input does not forbid.
fn way_to_close(target: &Target<'_>, objects: &[&Value]) -> Result<CloseBypass, CaptureError> {
    let choice = target.settings.close_bypass;
    if choice != Some(CloseBypass::None) && target.pod.is_on_host_network() {
        return Err(CaptureError::HostNetwork);
    }
    let level = target.namespace_metadata(objects)["labels"]["pod-security.kubernetes.io/enforce"]
        .as_str()
        .filter(|level| ["baseline", "restricted"].contains(level));
    match (choice, level) {
        (Some(CloseBypass::Redirect), Some(level)) => Err(CaptureError::PodSecurity {
            level: level.to_owned(),
        }),
        (Some(choice), _) => Ok(choice),
        (None, Some(_)) => Ok(CloseBypass::NetworkPolicy),
        (None, None) => Ok(CloseBypass::Redirect),
    }
}

fn explain(way: CloseBypass) -> String {
    let choice = match way {
        CloseBypass::NetworkPolicy => "network-policy, since its Namespace forbids NET_ADMIN and",
        _ => "redirect, since",
    };
    format!(
        "chooses --close-bypass {choice} no flag is known that moves the webhook to loopback; --bind-arg=--FLAG=127.0.0.1 names one"
    )
}

/// The sidecar has no privilege to bind below 1024. This sysctl is one that even `restricted` allows.
fn allow_low_port(
    target: &Target<'_>,
    workload: &mut Value,
    notes: &mut Notes,
) -> Result<(), CaptureError> {
    const SYSCTL: &str = "net.ipv4.ip_unprivileged_port_start";
    if target.port >= 1024
        || Pod::of(workload).spec["securityContext"]["sysctls"]
            .items()
            .iter()
            .any(|sysctl| sysctl["name"] == SYSCTL)
    {
        return Ok(());
    }
    if target.pod.is_on_host_network() {
        return Err(CaptureError::LowPortOnHost { port: target.port });
    }
    notes.change(format_args!(
        "sets {SYSCTL}, so that the sidecar can bind port {} without privilege",
        target.port
    ));
    push(
        pod_spec(workload)?,
        &["securityContext", "sysctls"],
        json!({"name": SYSCTL, "value": target.port.to_string()}),
    )?;
    Ok(())
}
