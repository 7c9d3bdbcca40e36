//! Ports that seem to serve admission although no hook in the manifests leads there: a product may register its own.

use serde_json::Value;

use super::{model::Cluster, pod::Pod, rights::Rights, workload::Workload};
use crate::manifest::{CommandLine, Object};

const ADMISSION_WORDS: [&str; 5] = ["webhook", "admission", "validat", "mutat", "injector"];
const OTHER_WORDS: [&str; 7] = [
    "metric", "monitor", "health", "prof", "probe", "grpc", "conver",
];
const TLS_PORTS: [u16; 4] = [443, 8443, 9443, 10250];

pub(crate) struct Suspect {
    pub port: u16,
    /// Its rights, its names and its port all agree, which is enough to inject it.
    pub is_likely: bool,
    /// The title of the Service that leads there, if there is one.
    pub service: Option<String>,
}

pub(crate) fn suspects(workload: &Workload<'_>, cluster: &Cluster<'_>) -> Vec<Suspect> {
    let (pod, rights) = (
        &workload.pod,
        cluster.rights(&workload.pod, workload.namespace()),
    );
    let (mut found, mut called) = (Vec::new(), Vec::new());
    for (service, entry, port) in workload.service_ports() {
        let mut admitting = cluster
            .hooks_of(service)
            .filter(|hook| hook.binding.is_some());
        if admitting
            .any(|hook| hook.service.as_ref().map(|called| called.port) == entry["port"].port())
        {
            called.push(port);
        } else {
            found.extend(behind(service, entry, port, pod, &rights, cluster));
        }
    }
    // It may make its Service at run time too.
    if found.is_empty() && called.is_empty() && rights.is_meant_to_create_hooks() {
        let declared = pod.containers().flat_map(|one| one["ports"].items());
        let ports = declared.filter_map(|entry| entry["containerPort"].port());
        let ports = ports.chain(flagged_ports(pod).into_iter().map(|(port, _)| port));
        let named = ports.filter(|&port| is_about_admission(&names_in(pod, port)));
        found.extend(named.map(|port| Suspect {
            port,
            is_likely: false,
            service: None,
        }));
    }
    found.retain(|suspect| !called.contains(&suspect.port));
    found.sort_by_key(|suspect| (suspect.port, !suspect.is_likely));
    found.dedup_by_key(|suspect| suspect.port);
    found
}

fn behind(
    service: &Value,
    entry: &Value,
    port: u16,
    pod: &Pod<'_>,
    rights: &Rights<'_>,
    cluster: &Cluster<'_>,
) -> Option<Suspect> {
    let own_names = format!("{} {}", entry["name"].text(), names_in(pod, port));
    // A Service's name starts with its release's, which may hold any word.
    let last_word = service
        .name()
        .trim_end_matches("-service")
        .rsplit('-')
        .next();
    if has_any(&own_names, &OTHER_WORDS) || has_any(last_word?, &OTHER_WORDS) {
        return None;
    }
    let is_named =
        has_any(&own_names, &ADMISSION_WORDS) || has_any(service.name(), &ADMISSION_WORDS);
    let service_port = entry["port"].port()?;
    let is_tls = TLS_PORTS.contains(&service_port)
        || TLS_PORTS.contains(&port)
        || has_any(&own_names, &["https", "tls", "admission"]);
    let is_suspect = (is_named && is_tls)
        || (rights.is_meant_to_create_hooks()
            && service_port != 80
            && (is_named || service_port == 443));
    let is_alone = cluster.behind(service).nth(1).is_none();
    let may_register = rights.may_write_hooks();
    is_suspect.then(|| Suspect {
        port,
        is_likely: is_named && is_tls && may_register && (is_alone || pod.mentions_port(port)),
        service: Some(service.title()),
    })
}

/// The names of the declarations and flags that have this port.
fn names_in(pod: &Pod<'_>, port: u16) -> String {
    let declared = pod.containers().flat_map(|one| one["ports"].items());
    let declared = declared.filter_map(|entry| {
        Some((
            entry["containerPort"].port()?,
            entry["name"].text().to_owned(),
        ))
    });
    let all = declared.chain(flagged_ports(pod));
    let names: Vec<_> = all
        .filter(|(own, _)| *own == port)
        .map(|(_, name)| name)
        .collect();
    names.join(" ")
}

fn flagged_ports(pod: &Pod<'_>) -> Vec<(u16, String)> {
    let flags = pod.containers().flat_map(|one| CommandLine::of(one).flags);
    flags
        .filter(|flag| flag.host().is_some() || flag.words().ends_with("port"))
        .filter_map(|flag| Some((flag.port()?, flag.words())))
        .collect()
}

fn is_about_admission(names: &str) -> bool {
    has_any(names, &ADMISSION_WORDS) && !has_any(names, &OTHER_WORDS)
}

fn has_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}
